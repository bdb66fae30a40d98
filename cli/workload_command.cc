// `sce workload`: evolves whole MPI and NCCL programs.
#include <memory>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/run_options.h"
#include "workload/check.h"
#include "workload/search.h"
#include "workload/transform.h"

namespace sce {
namespace {

struct WorkloadArguments {
  std::filesystem::path name;
  std::filesystem::path site;
  std::filesystem::path file;  // The seed, the program to check, or the site to read.
  std::filesystem::path evaluator;
  std::vector<std::string> settings;
  std::optional<int> ranks;
  std::optional<int> generations;
  std::optional<int> seed;
  std::string transport = "auto";
  workload::SessionPlace place;
  ConfigFlags llm;
  bool fresh = false;
  bool no_check = false;
  bool json = false;

  std::vector<workload::Assignment> Overrides() const {
    std::vector<workload::Assignment> all;
    for (const std::string& text : settings)
      all.push_back(workload::ParseAssignment(text, "--set"));
    const auto add = [&](const char* flag, const char* setting, const std::optional<int>& value) {
      if (value) all.push_back({setting, {std::to_string(*value)}, false, flag});
    };
    add("--np", "ranks", ranks);
    add("--generations", "search.generations", generations);
    add("--seed", "search.seed", seed);
    return all;
  }

  workload::Workload Load() const {
    workload::Workload loaded = workload::LoadWorkload(name, workload::LoadSite(site), Overrides());
    llm.ApplyTo(loaded.config);
    return loaded;
  }
};

workload::Printed InitWorkload(const WorkloadArguments& arguments) {
  const std::filesystem::path name =
      arguments.name.empty() ? arguments.file.stem() : arguments.name;
  const std::filesystem::path folder =
      arguments.place.out.empty() ? "workloads" / name : arguments.place.out;
  const workload::Site site = workload::LoadSite(arguments.site);
  workload::CreateWorkload(folder, arguments.file, arguments.evaluator, site,
                           arguments.Overrides());
  LogInfo("made {0}; after an edit there, `sce workload check {0}` checks the seed",
          folder.string());
  const workload::Workload made = workload::LoadWorkload(folder, site, {});
  if (!arguments.no_check) return workload::CheckProgram(made, {});
  return {made.folder.string() + "\n",
          FormatRunJson({{"format", 1}, {"workload", made.folder.string()}})};
}

}  // namespace

void DeclareWorkloadCommand(Command& sce) {
  using Action = workload::Printed (*)(const WorkloadArguments&);
  auto arguments = std::make_shared<WorkloadArguments>();
  Command& parent = sce.Subcommand("workload", "Evolve a whole MPI or NCCL program",
                                   "sce workload setup\nsce workload init seed.cu --np 2\nsce "
                                   "workload run seed --generations 20");
  const auto declare = [&](const char* name, const char* summary, const char* example,
                           Action action) -> Command& {
    return parent.Subcommand(name, summary, example)
        .Option("--site", &arguments->site, "The site file, in place of the user's; or CUCo's")
        .Option("--json", &arguments->json, "Print one JSON document")
        .Run([arguments, action] {
          const workload::Printed printed = action(*arguments);
          fmt::print("{}", arguments->json ? printed.json : Printable(printed.text));
          return ExitCode::kDone;
        });
  };
  const auto with_settings = [&](Command& command) -> Command& {
    return command.Option("--np", &arguments->ranks, "Ranks")
        .Option("--set", &arguments->settings, "NAME=VALUE: a setting of workload.yaml");
  };
  const auto on_workload = [&](Command& command) -> Command& {
    return with_settings(
        command.RequiredOption("NAME", &arguments->name, "The workload, or its folder"));
  };
  const auto with_session = [&](Command& command) -> Command& {
    ConfigFlags& llm = arguments->llm;
    llm.AddOption<std::string>(command, "--llm", "llm.model", "PROVIDER/MODEL of a language model");
    llm.AddOption<std::string>(command, "--llm-url", "llm.url", "Where that provider listens");
    llm.AddOption<uint64_t>(command, "--max-tokens", "llm.max_tokens", "A limit on tokens");
    llm.AddOption<double>(command, "--max-dollars", "llm.max_dollars", "A limit; needs llm.prices");
    return on_workload(command)
        .Option("--out", &arguments->place.out,
                "Its folder, in place of one in the workload's runs")
        .Option("--resume", &arguments->place.resume, "Go on with the one in --out, or the latest");
  };

  declare("setup", "Detect CUDA, NCCL, MPI and the GPUs into a site file",
          "sce workload setup\nsce workload setup --from ~/.cuco/site.yaml",
          [](const WorkloadArguments& given) {
            return workload::SetUpSite(
                given.site.empty() ? workload::DefaultSiteFile() : given.site, given.file,
                given.fresh);
          })
      .Option("--from", &arguments->file, "A site.yaml of CUCo or sce, whose values win")
      .Option("--fresh", &arguments->fresh, "Keep no earlier value");
  with_settings(declare("init", "Make a workload of a program, and check it",
                        "sce workload init seed.cu --np 2\n"
                        "sce workload init seed.cu --evaluator evaluate.py",
                        InitWorkload))
      .RequiredOption("SEED", &arguments->file, "A whole program in CUDA, C++ or C, of up to 1 MiB")
      .Option("--name", &arguments->name, "Its name, in place of the seed's")
      .Option("--out", &arguments->place.out, "Its folder, in place of workloads/NAME")
      .Option("--evaluator", &arguments->evaluator, "Your own evaluate.py")
      .Option("--no-check", &arguments->no_check, "Do not build or run the seed");
  on_workload(declare("check", "Build, run and score the seed", "sce workload check seed",
                      [](const WorkloadArguments& given) {
                        return workload::CheckProgram(given.Load(), given.file);
                      }))
      .Option("--program", &arguments->file, "Another program, in place of the seed");
  with_session(declare("run", "Evolve a workload",
                       "sce workload run seed --generations 20\n"
                       "sce workload run seed --generations 20 --llm deepseek/deepseek-v4-pro",
                       [](const WorkloadArguments& given) {
                         return workload::Evolve(given.Load(), given.place);
                       }))
      .Option("--generations", &arguments->generations, "In each, every island has a child")
      .Option("--seed", &arguments->seed, "Seed of the search's choices");
  with_session(declare("transform", "Turn host-side NCCL calls into device-initiated code",
                       "sce workload transform seed --to lsa --llm deepseek/deepseek-v4-pro",
                       [](const WorkloadArguments& given) {
                         return workload::Transform(given.Load(), given.transport, given.place);
                       }))
      .Option("--to", &arguments->transport, "lsa, gin, or auto: GIN across nodes, else LSA");
}

}  // namespace sce
