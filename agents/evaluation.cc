#include "agents/evaluation.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "strategy/ir/frozen/constants.h"
#include "strategy/schedule/catalogue.h"

namespace sce {
namespace {

constexpr size_t kLongestDetail = 800;

// JSON and protobuf strings must be UTF-8, whatever a compiler or a crash printed.
std::string CleanDetail(std::string_view text) { return Printable(text.substr(0, kLongestDetail)); }

// In each call.
size_t StepsOf(const ProgramPlan& plan, size_t region) {
  if (plan.PyTorchStep(region) != nullptr)
    return IsConstant(plan.program.regions[region], plan.program.buffers) ? 0 : 1;
  return std::ranges::count(plan.regions[region].kernels, false, &KernelPlan::prepares);
}

void ReportLaunches(const Executable& executable, pb::Evaluation& evaluation) {
  for (const Step& step : executable.steps) {
    const auto& launch = std::get<Launch>(step);
    pb::KernelReport& report = *evaluation.add_kernels();
    report.set_skeleton(launch.entry);
    report.set_blocks(static_cast<uint32_t>(launch.blocks.hint()));
    report.set_threads(launch.threads);
    report.set_shared_bytes(static_cast<int>(launch.shared_bytes));
    report.set_registers(launch.resources.registers);
    report.set_spill_bytes(static_cast<int>(launch.resources.spill_bytes));
  }
}

}  // namespace

std::string StrategyText(ProgramGenes genes) {
  genes.partition = WithoutUsualFusion(genes.partition);
  return ToString(genes);
}

std::string FirstErrors(const CompileFailure& failure) {
  std::string errors;
  for (const std::string_view line : Split(failure.log, '\n')) {
    if (line.find("error") == std::string_view::npos) continue;
    errors += std::string(errors.empty() ? "" : " | ") + std::string(Trim(line));
  }
  return CleanDetail(errors.empty() ? Trim(failure.log) : errors);
}

void SetApplication(const Draft& draft, const Application& application,
                    pb::Evaluation& evaluation) {
  const auto* compiled = std::get_if<CompiledProgram>(&application.compilation);
  evaluation.set_outcome(std::string(compiled ? kCompiledOutcome : kCompileFailedOutcome));
  if (compiled == nullptr) {
    evaluation.set_detail(FirstErrors(std::get<CompileFailure>(application.compilation)));
  }
  evaluation.set_compile_s(std::round(application.compile_s * 1000) / 1000);
  evaluation.mutable_unconfirmed()->Assign(application.unconfirmed.begin(),
                                           application.unconfirmed.end());
  if (draft.written) {
    if (compiled != nullptr) ReportLaunches(compiled->executable, evaluation);
    return;
  }
  const ProgramPlan& plan = *draft.plan;
  for (size_t region = 0; region < plan.regions.size(); ++region) {
    for (size_t i = 0; i < plan.regions[region].kernels.size(); ++i) {
      const KernelPlan& kernel = plan.regions[region].kernels[i];
      if (kernel.prepares) continue;
      pb::KernelReport& report = *evaluation.add_kernels();
      report.set_region(static_cast<int>(region));
      report.set_skeleton(kernel.skeleton);
      report.set_blocks(static_cast<uint32_t>(kernel.blocks.hint()));
      report.set_threads(kernel.threads);
      report.set_shared_bytes(static_cast<int>(kernel.shared_bytes));
      if (compiled == nullptr) continue;
      const KernelResources& resources = compiled->kernels[region][i].resources;
      report.set_registers(resources.registers);
      report.set_spill_bytes(static_cast<int>(resources.spill_bytes));
    }
  }
}

void SetVerdict(const Verdict& verdict, pb::Evaluation& evaluation) {
  evaluation.set_outcome(std::string(NameOf(verdict.reason)));
  evaluation.set_detail(CleanDetail(verdict.detail));
  evaluation.set_relative_error(std::isfinite(verdict.relative_error)
                                    ? verdict.relative_error
                                    : std::numeric_limits<float>::max());
  evaluation.set_limit(verdict.limit);
  if (evaluation.stage() == kScreenStage) return;
  evaluation.mutable_draws()->Assign(verdict.draws.begin(), verdict.draws.end());
  evaluation.mutable_notes()->Assign(verdict.notes.begin(), verdict.notes.end());
}

void SetScreening(const Draft& draft, const Screening& screening, pb::Evaluation& evaluation) {
  SetVerdict(screening.verdict, evaluation);
  if (!screening.verdict.accepted()) return;
  evaluation.set_latency_ms(screening.latency_ms);
  evaluation.set_calls(screening.calls);

  if (draft.written) {
    for (int i = 0; i < std::min<int64_t>(evaluation.kernels_size(), std::ssize(screening.step_ms));
         ++i) {
      evaluation.mutable_kernels(i)->set_latency_ms(screening.step_ms[i]);
    }
    return;
  }
  const ProgramPlan& plan = *draft.plan;
  size_t steps = 0;
  for (size_t region = 0; region < plan.regions.size(); ++region) steps += StepsOf(plan, region);
  if (screening.step_ms.size() != steps) return;
  auto step_ms = screening.step_ms.begin();
  int kernel = 0;
  for (size_t region = 0; region < plan.regions.size(); ++region) {
    double region_ms = 0;
    for (size_t i = 0; i < StepsOf(plan, region); ++i, ++step_ms) {
      region_ms += *step_ms;
      if (plan.regions[region].kernels.empty()) continue;
      evaluation.mutable_kernels(kernel++)->set_latency_ms(*step_ms);
    }
    if (plan.regions.size() > 1) evaluation.add_region_ms(region_ms);
  }
}

void CopyResources(const pb::Evaluation& evaluation, CostProfile& profile) {
  std::vector<size_t> next(profile.regions.size());
  for (const pb::KernelReport& report : evaluation.kernels()) {
    LaunchProfile& launch =
        profile.regions.at(report.region()).launches.at(next[report.region()]++);
    launch.registers = report.registers();
    launch.spill_bytes = report.spill_bytes();
  }
}

}  // namespace sce
