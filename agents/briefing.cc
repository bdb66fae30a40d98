#include "agents/briefing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "rag/project.h"
#include "strategy/schedule/catalogue.h"
#include "strategy/schedule/strategy_proto.h"

namespace sce {
namespace {

// The nearest records are shown, and as many more with ideas, which the catalogue does not have.
constexpr int kRecordsShown = 2;
constexpr int kRecordsSearched = 16;
constexpr size_t kLongestExcerpt = 2500;
constexpr size_t kMostIdeas = 8;
constexpr size_t kLongestIdea = 400;

std::string DescribeBuffers(const Graph& graph, const Program& program) {
  std::string text;
  const auto describe = [&](size_t buffer, int id, const std::string& role) {
    const TensorType& tensor = graph.tensors[id];
    text += fmt::format("- {}: {}, {}, shape {}", program.buffers[buffer].name, role,
                        NameOf(tensor.type), tensor.shape);
    if (buffer < graph.inputs.size())
      text += fmt::format(", strides {}, offset {}", tensor.strides, tensor.offset);
    text += "\n";
  };
  size_t buffer = 0;
  for (const GraphInput& input : graph.inputs) {
    describe(
        buffer++, input.tensor,
        input.kind == InputKind::kUser ? "an argument of forward()" : "the module's " + input.name);
  }
  for (const GraphOutput& output : graph.outputs) {
    describe(buffer++, output.tensor,
             output.updates < 0 ? "a result, dense and row-major"
                                : "the new value of " + graph.inputs[output.updates].name);
  }
  return text;
}

std::string DescribeCatalogue(const Cut& cut) {
  std::string text;
  for (size_t region = 0; region < cut.catalogues.size(); ++region) {
    text += fmt::format("Region {} ({}):\n", region, KindOf(cut.program.regions[region]));
    for (const TechniqueSpec& spec : cut.catalogues[region]) {
      if (!spec.applies) continue;
      std::vector<std::string> parameters;
      for (const auto& [name, values, snapping] : spec.parameters)
        parameters.push_back(fmt::format("{}={}", name, fmt::join(values, "|")));
      text += fmt::format("- {}({}) [{}]: {}\n", spec.name, fmt::join(parameters, ", "),
                          NameOf(spec.relieves), spec.summary);
    }
  }
  return text;
}

// A generated file starts with the headers that every such file has.
std::string Excerpt(const std::string& source) {
  const size_t generated = source.find("\n// Region 0.");
  const std::string own = source.substr(generated == std::string::npos ? 0 : generated + 1);
  if (own.size() <= kLongestExcerpt) return own;
  return own.substr(0, own.rfind('\n', kLongestExcerpt) + 1) + "// ...\n";
}

std::string DescribeDeviceLimits(const Task& task) {
  const auto& [target, ceilings] = task.hardware;
  return fmt::format(
      "{} (sm_{}): {} multiprocessors, each with {} threads, 65536 registers and up to {} bytes of "
      "shared memory for a block; {} MiB of L2; {:.0f} GB/s copying, {:.0f} TFLOP/s in float32 and "
      "{:.0f} in float16{}.",
      target.name, target.sm, target.multiprocessors, target.max_threads_per_sm,
      target.shared_bytes_per_block, target.l2_bytes >> 20, ceilings.copy_bytes_per_s / 1e9,
      ceilings.fp32_flops_per_s / 1e12, ceilings.fp16_flops_per_s / 1e12,
      task.measured() ? "" : " (estimated)");
}

}  // namespace

llm::Fields CommonFields(const Task& task, const Cut& cut, const pb::Guidance& guidance,
                         const llm::Prompts& prompts, const std::string& language) {
  std::string advice;
  if (!guidance.bound().empty()) {
    advice = prompts.Render("guidance", {{"placement", guidance.text()},
                                         {"metrics", prompts.Render(guidance.bound(), {})},
                                         {"limits", DescribeDeviceLimits(task)}});
  }
  const bool rounds = task.precision == Precision::kTf32 && task.work.has_contraction;
  return {
      {"problem",
       prompts.Render("problem", {{"source", task.problem.source},
                                  {"buffers", DescribeBuffers(*task.problem.graph, cut.program)},
                                  {"architecture", task.hardware.target.Architecture()},
                                  {"precision", prompts.Render(rounds ? "tf32" : "strict", {})}})},
      {"catalogue", DescribeCatalogue(cut)},
      {"guidance", advice},
      {"interface", prompts.Render(language, {})},
      {"format", prompts.Render("format", {})}};
}

std::string DescribeRecords(const Task& task, const Retriever* retriever, const History* history,
                            bool share) {
  if (retriever == nullptr || history == nullptr) return "None.";
  std::string text;
  int shown = 0;
  for (const RetrievedSeed& seed :
       retriever->Seeds(task.shape, task.hardware.target, kRecordsSearched)) {
    const bool whole = share || (!task.project.empty() && seed.record.project() == task.project);
    const bool has_ideas = whole && !seed.record.strategy().free_text().empty();
    if (shown >= kRecordsShown * (has_ideas ? 2 : 1)) continue;
    ++shown;
    const pb::Record record = whole ? history->WithSources(seed.record) : PublicPart(seed.record);
    const pb::Metrics& metrics = record.metrics();
    text += whole ? fmt::format("## {} ({})\n", record.problem().name(), record.problem().family())
                  : "## A problem of another project\n";
    if (metrics.latency_ms() > 0) {
      text += fmt::format("{:.4g} ms on {}, against a floor of {:.4g} ms", metrics.latency_ms(),
                          record.device().name(), metrics.floor_ms());
      text += metrics.best_torch_ms() > 0
                  ? fmt::format(" and PyTorch's {:.4g} ms.\n", metrics.best_torch_ms())
                  : ".\n";
    }
    text += DescribeStrategy(FromProto(record.strategy()));
    for (const auto& [label, source] :
         {std::pair{"Before", &record.initial_source()}, {"After", &record.optimized_source()}}) {
      if (!source->empty()) text += fmt::format("{}:\n```\n{}```\n", label, Excerpt(*source));
    }
  }
  return text.empty() ? "None." : text;
}

std::string DescribeStrategy(const ProgramGenes& genes) {
  std::string text;
  for (size_t region = 0; region < genes.regions.size(); ++region) {
    for (const auto& technique : genes.regions[region].genes) {
      const auto& [name, parameters] = technique;
      text += fmt::format("- region {}: {}\n", region, ToString(Genes{{name, parameters}}));
    }
  }
  for (const std::string& idea : genes.free_text) text += fmt::format("- idea: {}\n", idea);
  return text.empty() ? "- none\n" : text;
}

std::string DescribeCandidate(const Candidate& candidate) {
  const pb::Evaluation& screening = candidate.screening;
  std::string text = DescribeStrategy(candidate.genes());
  if (screening.latency_ms() > 0) text += fmt::format("Time: {:.4g} ms.\n", screening.latency_ms());
  for (const pb::KernelReport& kernel : screening.kernels()) text += DescribeLaunch(kernel);
  return text;
}

std::string DescribeLaunch(const pb::KernelReport& kernel) {
  std::string text =
      fmt::format("Launch {}: {} blocks of {} threads, {} bytes of dynamic shared memory",
                  kernel.skeleton(), kernel.blocks(), kernel.threads(), kernel.shared_bytes());
  if (kernel.has_registers())
    text +=
        fmt::format(", {} registers, {} bytes spilled", kernel.registers(), kernel.spill_bytes());
  return text +
         (kernel.latency_ms() > 0 ? fmt::format(", {:.4g} ms.\n", kernel.latency_ms()) : ".\n");
}

ProgramGenes GenesOfProposal(const pb::Proposal& proposal, const Cut& cut) {
  ProgramGenes genes{.partition = GenesOf(cut.options)};
  for (const Region& region : cut.program.regions)
    genes.regions.push_back({std::string(KindOf(region))});
  const auto add_idea = [&](const std::string& text) {
    std::string line = Printable(Trim(text).substr(0, kLongestIdea));
    std::ranges::replace(line, '\n', ' ');
    if (!line.empty() && genes.free_text.size() < kMostIdeas) genes.free_text.push_back(line);
  };
  for (const pb::Proposal::Idea& idea : proposal.ideas()) add_idea(idea.text());
  for (const pb::Proposal::Choice& choice : proposal.techniques()) {
    const auto region = static_cast<size_t>(choice.region());
    const std::string name = ToLower(choice.name());
    const std::span<const TechniqueSpec> specs = region < cut.catalogues.size()
                                                     ? std::span(cut.catalogues[region])
                                                     : std::span<const TechniqueSpec>();
    const auto spec = std::ranges::find(specs, name, &TechniqueSpec::name);
    if (spec == specs.end()) {
      add_idea(choice.name());
      continue;
    }
    Parameters& parameters = genes.regions[region].genes[name];
    for (const ParameterSpec& parameter : spec->parameters) {
      const auto given = choice.parameters().find(parameter.name);
      if (given != choice.parameters().end()) parameters[parameter.name] = given->second;
    }
  }
  return genes;
}

}  // namespace sce
