#include "agents/llm/client.h"

#include <chrono>
#include <memory>
#include <set>

#include "agents/json_lines.h"
#include "agents/llm/service.h"
#include "base/arithmetic.h"
#include "base/files.h"
#include "base/hash.h"

namespace sce::llm {
namespace {

constexpr std::string_view kTranscriptFile = "transcript.jsonl";

std::vector<Model> PoolOf(const Options& options, std::string_view agent) {
  const std::string& own = agent == "manager"      ? options.manager
                           : agent == "translator" ? options.translator
                                                   : options.revisor;
  return ParsePool(own == kNone ? options.model : own);
}

std::vector<Model> AllModels(const Options& options) {
  std::vector<Model> models;
  for (const char* agent : {"manager", "translator", "revisor"}) {
    std::ranges::move(PoolOf(options, agent), std::back_inserter(models));
  }
  return models;
}

std::map<std::string, pb::Exchange> ReadReplayed(const Options& options) {
  constexpr int64_t kMostTranscriptBytes = int64_t{1} << 30;
  std::set<std::filesystem::path> files;
  for (const Model& model : AllModels(options)) {
    const std::filesystem::path path = model.name;
    if (model.provider->dialect != Dialect::kReplay) continue;
    files.insert(is_directory(path) ? path / kTranscriptFile : path);
  }
  std::map<std::string, pb::Exchange> exchanges;
  for (const std::filesystem::path& file : files) {
    for (auto& exchange :
         ParseMessageLines<pb::Exchange>(ReadText(file, kMostTranscriptBytes), file)) {
      exchanges[exchange.key()] = exchange;
    }
  }
  return exchanges;
}

Answer AnswerOf(const pb::Exchange& exchange) {
  if (!exchange.failure().empty()) return {Answer::kFailed, exchange.failure()};
  return {Answer::kReplied, exchange.reply()};
}

}  // namespace

void CheckOptions(const Options& options) {
  const bool is_url = options.url.starts_with("http://") || options.url.starts_with("https://");
  if (options.url != kNone && (!is_url || options.url.find_first_of("@?# ") != std::string::npos)) {
    throw InputError(
        "llm.url must be http://HOST/PATH or https://HOST/PATH, with no user or query");
  }
  const Secrets secrets;
  const Ledger ledger(options);
  std::set<std::string_view> services;
  for (const Model& model : AllModels(options)) {
    CheckUsable(model, options, secrets);
    if (model.provider->UsesHttp()) services.insert(model.provider->name);
    if (options.max_dollars + options.max_dollars_per_problem > 0 && !ledger.HasPrice(model)) {
      throw InputError(fmt::format(
          "a limit in dollars needs a price; set llm.prices to {}=INPUT:OUTPUT", model.Label()));
    }
  }
  if (options.url != kNone && services.size() > 1) {
    throw InputError("llm.url would get the keys of several providers; use one provider with it");
  }
  ReadReplayed(options);
  const Prompts prompts(options);
}

Client::Client(const Options& options, const std::filesystem::path& folder)
    : options_(options),
      folder_(folder),
      prompts_(options),
      ledger_(options),
      transcript_(folder / kTranscriptFile),
      replayed_(ReadReplayed(options)),
      places_(options.concurrency) {
  for (auto& exchange :
       ParseMessageLines<pb::Exchange>(transcript_.TakeEarlier(), folder / kTranscriptFile)) {
    ledger_.Book(exchange);
    exchange.clear_prompt();
    earlier_[exchange.key()] = exchange;
  }
}

Answer Client::Ask(const Question& question) {
  if (const auto known = earlier_.find(question.key); known != earlier_.end()) {
    return AnswerOf(known->second);
  }
  places_.acquire();
  const std::unique_ptr<Client, void (*)(Client*)> place(
      this, [](Client* own) { own->places_.release(); });
  if (!ledger_.Allows(question.problem)) return {Answer::kOverLimit};

  const std::vector<Model> pool = PoolOf(options_, question.agent);
  const Model& model = pool[StableHash(question.key) % pool.size()];
  pb::Exchange exchange;
  exchange.set_key(question.key);
  exchange.set_problem(question.problem);
  exchange.set_agent(question.agent);
  exchange.set_model(model.Label());
  exchange.set_prompt(Printable(secrets_.Redact(question.prompt)));
  const auto start = std::chrono::steady_clock::now();
  if (!Obtain(model, question.temperature, exchange)) return {Answer::kInMailbox};
  exchange.set_wall_s(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  if (exchange.input_tokens() + exchange.output_tokens() == 0 && !exchange.reply().empty()) {
    exchange.set_input_tokens(CeilDiv(std::ssize(exchange.prompt()), kBytesPerToken));
    exchange.set_output_tokens(CeilDiv(std::ssize(exchange.reply()), kBytesPerToken));
    exchange.set_tokens_estimated(true);
  }
  transcript_.Append(MessageLine(exchange));
  ledger_.Book(exchange);
  return AnswerOf(exchange);
}

bool Client::Obtain(const Model& model, std::optional<double> temperature, pb::Exchange& exchange) {
  if (model.provider->dialect == Dialect::kMailbox) {
    const std::string stem = (mailbox() / exchange.key()).string();
    const std::filesystem::path reply = stem + std::string(kReplySuffix);
    WriteFileAtomically(stem + std::string(kPromptSuffix), exchange.prompt());
    if (!exists(reply)) return false;
    try {
      exchange.set_reply(secrets_.Redact(ReadText(reply, kMostReplyBytes)));
    } catch (const InputError& error) {
      exchange.set_failure(error.what());
    }
  } else if (model.provider->dialect != Dialect::kReplay) {
    Model warmed = model;
    if (!model.temperature) warmed.temperature = temperature;
    const auto refuses_temperature = [&](std::string_view why) {
      return warmed.temperature != model.temperature &&
             ToLower(why).find("temperature") != std::string::npos;
    };
    try {
      Consult(warmed, options_, secrets_, exchange);
    } catch (const EnvironmentError& error) {
      if (!refuses_temperature(error.what())) throw;
      exchange.set_failure(error.what());
    }
    if (refuses_temperature(exchange.failure())) {
      exchange.clear_failure();
      Consult(model, options_, secrets_, exchange);
    }
  } else if (const auto found = replayed_.find(exchange.key()); found != replayed_.end()) {
    const std::string prompt = exchange.prompt();
    exchange = found->second;
    exchange.set_prompt(prompt);
  } else {
    exchange.set_failure("the transcript has no such exchange");
  }
  return true;
}

}  // namespace sce::llm
