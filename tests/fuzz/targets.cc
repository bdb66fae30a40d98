#include "tests/fuzz/targets.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "agents/llm/replies.h"
#include "agents/llm/responses.h"
#include "agents/written_kernel.h"
#include "base/error.h"
#include "base/text.h"
#include "rag/kernel_reading.h"
#include "roofline/ncu_report.h"
#include "workload/tunables.h"

namespace sce::fuzz {
namespace {

void Promise(bool kept, const char* promise) {
  if (!kept) throw std::logic_error(std::string("broken promise: ") + promise);
}

// An input of two texts has a line of %% between them.
std::pair<std::string, std::string> Halves(const std::string& input) {
  const size_t at = input.find("%%\n");
  if (at == std::string::npos) return {input, input};
  return {input.substr(0, at), input.substr(at + 3)};
}

bool Ncu(const std::string& input) {
  const std::vector<NcuKernel> kernels = ParseNcuReport(input);
  for (const NcuKernel& kernel : kernels) {
    for (const NcuMetric& metric : kernel.metrics) {
      Promise(std::isfinite(metric.value.value_or(0)), "a metric is finite");
    }
    for (const auto& [reason, share] : kernel.Stalls()) {
      Promise(share >= 0 && share <= 1, "a stall's share is from 0 to 1");
    }
  }
  return !kernels.empty();
}

bool Reply(const std::string& input) {
  const auto read = llm::ReadProposal(input);
  const auto* proposal = std::get_if<pb::Proposal>(&read);
  if (proposal == nullptr) return false;
  Promise(proposal->techniques_size() + proposal->ideas_size() > 0, "a proposal holds something");
  return true;
}

bool Service(const std::string& input) {
  using llm::Dialect;
  bool answered = false;
  for (const Dialect dialect :
       {Dialect::kOpenAi, Dialect::kAnthropic, Dialect::kBedrock, Dialect::kGemini}) {
    const llm::Reply reply = llm::ReadResponse(dialect, {.status = 200, .body = input}, "", 1);
    Promise(!reply.text.empty() || reply.refusal, "no reply is a failure");
    Promise(reply.input_tokens >= 0 && reply.output_tokens >= 0, "tokens are counts");
    answered |= !reply.refusal;
  }
  const double wait_s =
      llm::ReadResponse(Dialect::kGemini, {.status = 429, .body = input}, "", 1).refusal->wait_s;
  Promise(wait_s >= 0, "a wait is a number, and not negative");
  return answered || wait_s > 0;
}

bool Diff(const std::string& input) {
  const auto [parent, reply] = Halves(input);
  const auto read = llm::ReadSource(reply, parent, kLaunchMark);
  const auto* child = std::get_if<std::string>(&read);
  if (child == nullptr) return false;
  Promise(Trim(*child) != Trim(parent), "a child differs from its parent");
  return true;
}

void CheckGraft(const workload::MarkedProgram& parent, const std::string& child) {
  const auto grafted = workload::GraftBlocks(parent, child);
  const auto* program = std::get_if<workload::MarkedProgram>(&grafted);
  Promise(program != nullptr || child != parent.text, "a program fits its own frame");
  if (program == nullptr) return;
  const auto in_parent = [&](workload::Range range) { return range.In(parent.text); };
  const auto in_child = [&](workload::Range range) { return range.In(program->text); };
  Promise(std::ranges::equal(parent.Frame(), program->Frame(), {}, in_parent, in_child),
          "the frame stays byte for byte");
}

void CheckLastChoices(const workload::MarkedProgram& program,
                      const std::vector<Tunable>& tunables) {
  using namespace workload;  // NOLINT(google-build-using-namespace)
  std::vector<size_t> choices;
  for (const Tunable& tunable : tunables) {
    Promise(program.text.substr(tunable.offsets[0]).starts_with(tunable.value()),
            "a tunable's value is at its offset");
    choices.push_back(tunable.values.size() - 1);
  }
  const std::vector<Tunable> again = FindTunables(
      FindBlocks(TunableSource{program.text, tunables}.With(choices), "child"), "child");
  const auto last = [](const Tunable& tunable) { return tunable.values.back(); };
  Promise(std::ranges::equal(tunables, again, {}, last, &Tunable::value),
          "the chosen values are read back");
}

bool Blocks(const std::string& input) {
  const auto [parent, child] = Halves(input);
  for (const workload::Definition& function : workload::FunctionsOf(parent)) {
    Promise(workload::Holds(function.range.In(parent), function.name), "a function holds its name");
  }
  Promise(workload::FindBlocks(workload::WithoutMarkers(parent), "bare").blocks.empty(),
          "every marker can be taken out");
  workload::MarkedProgram program;
  std::vector<Tunable> tunables;
  try {
    program = workload::FindBlocks(parent, "parent");
    CheckGraft(program, child);
    tunables = workload::FindTunables(program, "parent");
  } catch (const InputError&) {
    return false;
  }
  CheckLastChoices(program, tunables);
  return !program.blocks.empty() || !tunables.empty();
}

bool Written(const std::string& input) {
  const std::vector<Buffer> buffers = {{"input0", BufferRole::kInput, DType::kF32, 64},
                                       {"output0", BufferRole::kOutput, DType::kF32, 64}};
  const auto parsed = ParseWritten(input, buffers, {.sm = 90, .shared_bytes_per_block = 1 << 16});
  const auto* program = std::get_if<ProgramSource>(&parsed);
  if (program == nullptr) return false;
  const Executable& executable = program->executable;
  for (const Buffer& buffer : executable.buffers) {
    Promise(std::ranges::count(executable.buffers, buffer.name, &Buffer::name) == 1,
            "a name means one buffer");
  }
  for (const Step& step : executable.steps) {
    const auto& launch = std::get<Launch>(step);
    Promise(launch.blocks > 0 && launch.threads > 0, "a launch has threads");
    for (const int id : launch.buffers) {
      Promise(id >= 0 && id < std::ssize(executable.buffers), "an argument is a buffer");
    }
  }
  return true;
}

bool Source(const std::string& input) {
  const std::optional<KernelReading> reading = ReadKernel(input);
  Promise(!reading || !DescribeTraits(reading->traits).empty(), "a reading can be put in words");
  return reading.has_value();
}

}  // namespace

const std::map<std::string, TargetFunction>& Targets() {
  static const std::map<std::string, TargetFunction> kTargets = {
      {"ncu", Ncu},       {"reply", Reply},     {"service", Service}, {"diff", Diff},
      {"blocks", Blocks}, {"written", Written}, {"source", Source}};
  return kTargets;
}

}  // namespace sce::fuzz
