#include "agents/translator.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <stdexcept>
#include <utility>

#include "agents/alignment.h"
#include "agents/briefing.h"
#include "base/hash.h"
#include "base/log.h"
#include "rag/record.h"
#include "strategy/ir/binding.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/resolve.h"

namespace sce {
namespace {

constexpr size_t kCandidateIdDigits = 10;

}  // namespace

pb::RegionShape Cut::ShapeOf(size_t region) const {
  Program alone = RegionAlone(program, region).program;
  alone.sizes = program.sizes;
  return DescribeProblem("", "", "", Bind(alone), {}).regions(0);
}

Translator::Translator(const Task& task, CompileFunction compile, ThreadPool& pool,
                       CompileSourceFunction compile_source)
    : task_(task),
      compile_(std::move(compile)),
      compile_source_(std::move(compile_source)),
      pool_(pool) {}

const Cut& Translator::CutFor(const Genes& partition) {
  PartitionOptions options = PartitionOptionsOf(partition);
  const Graph& graph = *task_.problem.graph;
  options.channels_last_results &=
      !task_.problem.row_major_results &&
      std::ranges::any_of(graph.outputs, std::bind_front(IsChannelsLastResult, std::cref(graph)));
  for (const Cut& cut : cuts_) {
    if (cut.options == options) return cut;
  }
  Cut cut{options, Partition(graph, options), {}};
  cut.keys = RegionKeys(cut.program);
  for (size_t region = 0; region < cut.keys.size(); ++region)
    cut.catalogues.push_back(TechniquesFor(ContextOf(cut, region)));
  return cuts_.emplace_back(std::move(cut));
}

std::variant<Draft, Refusal> Translator::Plan(const ProgramGenes& genes) {
  try {
    ProgramResolution resolution =
        Resolve(CutFor(genes.partition).program, genes, task_.hardware.target, task_.precision);
    if (auto* refusal = std::get_if<Refusal>(&resolution)) return std::move(*refusal);
    Draft draft;
    draft.plan = std::make_shared<const ProgramPlan>(std::get<ProgramPlan>(std::move(resolution)));
    draft.id = Digest(draft.plan->hash).substr(0, kCandidateIdDigits);
    draft.profile = ProfileOf(draft.plan->program, draft.plan->regions);
    draft.repairs = draft.plan->repairs;
    return draft;
  } catch (const std::logic_error& fault) {
    LogWarning("{}: a fault in sce while planning [{}]: {}", task_.judged.name, ToString(genes),
               fault.what());
    return Refusal{RefusalReason::kUnsupported, fault.what()};
  }
}

std::optional<RegionProfile> Translator::PlanRegion(const Cut& cut, size_t region,
                                                    const Genes& genes) const {
  try {
    const Resolution resolution = ResolveRegion(ContextOf(cut, region), genes);
    const auto* plan = std::get_if<RegionPlan>(&resolution);
    return plan != nullptr ? std::optional(ProfileOf(cut.program, region, *plan)) : std::nullopt;
  } catch (const std::logic_error& fault) {
    LogWarning("{}: a fault in sce while planning region {} with [{}]: {}", task_.judged.name,
               region, ToString(genes), fault.what());
    return std::nullopt;
  }
}

Draft Translator::Adopt(Draft draft, Written written) {
  if (draft.claimed.regions.empty()) draft.claimed = GenesOfProposal({}, CutFor({}));
  auto nearest = Plan(draft.claimed);
  if (std::holds_alternative<Refusal>(nearest)) nearest = Plan({});
  draft.plan = std::get<Draft>(nearest).plan;
  draft.profile = std::get<Draft>(nearest).profile;
  draft.id = Digest(written.source).substr(0, kCandidateIdDigits);
  draft.written = std::make_shared<const Written>(std::move(written));
  return draft;
}

Compilation Translator::Compile(const Draft& draft) const {
  if (!draft.written) return Compile(*draft.plan, Backend::kCuda);
  return CompileWritten(draft.written->source, draft.plan->program.buffers, task_.hardware.target,
                        compile_source_);
}

Compilation Translator::Compile(const ProgramPlan& plan, Backend backend) const {
  try {
    return compile_(plan, backend);
  } catch (const std::logic_error& fault) {
    return CompileFailure{fmt::format("error: a fault in sce while emitting: {}", fault.what())};
  }
}

std::vector<Application> Translator::Apply(std::span<const Draft> drafts) {
  std::vector<std::future<Application>> pending;
  for (const Draft& draft : drafts) {
    const Cut& cut = CutFor(draft.genes().partition);
    pending.push_back(pool_.Submit([this, &draft, &cut] {
      const auto start = std::chrono::steady_clock::now();
      Application application{Compile(draft), {}, 0};
      application.compile_s =
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      const auto* compiled = std::get_if<CompiledProgram>(&application.compilation);
      if (compiled != nullptr && !draft.written) {
        application.unconfirmed = UnconfirmedTechniques(draft.genes(), cut.catalogues, *compiled);
      }
      return application;
    }));
  }
  // All must end before any exception leaves, since they refer to `drafts`.
  for (const auto& each : pending) each.wait();
  std::vector<Application> applications;
  applications.reserve(pending.size());
  for (auto& each : pending) applications.push_back(each.get());
  return applications;
}

}  // namespace sce
