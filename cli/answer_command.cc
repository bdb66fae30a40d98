#include <fmt/core.h>

#include <memory>

#include "agents/llm/mailbox.h"
#include "cli/command.h"
#include "cli/run_options.h"

namespace sce {
namespace {

struct AnswerArguments {
  std::filesystem::path mailbox;
  std::filesystem::path config_file;
  ConfigFlags flags;
};

ExitCode AnswerWith(const AnswerArguments& arguments) {
  Config config = DefaultConfig();
  if (!arguments.config_file.empty()) ApplyConfigFile(arguments.config_file, config);
  arguments.flags.ApplyTo(config);
  if (!config.llm.enabled()) throw InputError("no model is set; add --llm PROVIDER/MODEL");
  const auto [answered, failed] = llm::AnswerMailbox(arguments.mailbox, config.llm);
  fmt::print("{} answered, {} failed\n", answered, failed);
  return failed == 0 ? ExitCode::kDone : ExitCode::kFailed;
}

}  // namespace

void DeclareAnswerCommand(Command& sce) {
  auto arguments = std::make_shared<AnswerArguments>();
  Command& answer = sce.Subcommand("answer", "Answer the prompts in a paused run's mailbox",
                                   "sce answer runs/model/mailbox --llm deepseek/deepseek-v4-pro")
                        .RequiredOption("MAILBOX", &arguments->mailbox, "The folder of prompts")
                        .Option("--config", &arguments->config_file,
                                "A YAML file of settings; flags override it");
  arguments->flags.AddOption<std::string>(answer, "--llm", "llm.model", "PROVIDER/MODEL");
  arguments->flags.AddOption<std::string>(answer, "--llm-url", "llm.url",
                                          "Where that provider listens");
  answer.Run([arguments] { return AnswerWith(*arguments); });
}

}  // namespace sce
