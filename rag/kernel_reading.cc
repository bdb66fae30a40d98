#include "rag/kernel_reading.h"

#include <fmt/format.h>

#include <set>

#include "rag/source/dataflow.h"
#include "rag/source/triton.h"

namespace sce {
namespace {

// A technique shows as a token that contains one of its marks. Inline PTX is one token.
struct TechniqueMarks {
  const char* name;
  const char* covers;
  std::array<std::string_view, 6> marks;
};

constexpr auto kTechniqueMarks = std::to_array<TechniqueMarks>({
    {"shared memory", "shared", {"__shared__"}},
    {"vector accesses", "vector", {"float4", "float2", "half2", "int4", "double2", ".v4."}},
    {"warp shuffles", "shuffle", {"__shfl", "shfl.sync", "WarpReduce", "BlockReduce"}},
    {"atomics", "atomic", {"atomicAdd", "atomicMax", "atomicMin", "atomicCAS"}},
    {"tensor cores", "mma_sync", {"mma_sync", "mma.sync"}},
    {"warpgroup tensor cores", "mma", {"wgmma."}},
    {"asynchronous copies", "async_copy", {"cp.async", "memcpy_async"}},
    {"bulk copies (TMA)", "bulk", {"cp.async.bulk", "CUtensorMap"}},
    {"thread block clusters", "cluster", {"__cluster_dims__", "this_cluster"}},
    {"cache hints", "stream", {"__ldcs", "__stcs", "evict_first"}},
    {"read-only loads", "", {"__ldg", "__restrict__"}},
    {"fast math", "fast", {"__expf", "__logf", "__fdividef", ".approx"}},
    {"launch bounds", "", {"__launch_bounds__"}},
});

// These are whole tokens.
constexpr auto kTritonMarks = std::to_array<TechniqueMarks>({
    {"tensor cores", "mma", {"dot", "dot_scaled"}},
    {"atomics", "atomic", {"atomic_add", "atomic_max", "atomic_min", "atomic_cas"}},
    {"vector accesses", "vector", {"multiple_of", "max_contiguous"}},
    {"bulk copies (TMA)", "bulk", {"make_tensor_descriptor", "load_tensor_descriptor"}},
    {"cache hints", "stream", {"eviction_policy", "cache_modifier"}},
    {"grid-stride loop", "persistent", {"num_programs"}},
    {"unrolling", "unroll", {"static_range", "loop_unroll_factor"}},
});

KernelReading ReadTriton(std::span<const source::TritonFunction> functions) {
  KernelReading reading{.traits = source::TraitsOfTriton(functions)};
  std::set<source::Token> words;
  for (const source::TritonFunction& function : functions) {
    reading.kernels.emplace_back(function.name);
    for (const source::TritonLine& line : function.body) {
      words.insert(line.tokens.begin(), line.tokens.end());
    }
  }
  for (const auto& [name, covers, marks] : kTritonMarks) {
    if (std::ranges::any_of(marks, [&](std::string_view mark) { return words.contains(mark); })) {
      reading.techniques.push_back({name, covers});
    }
  }
  return reading;
}

bool HasMark(source::Tokens tokens, const TechniqueMarks& technique) {
  return std::ranges::any_of(tokens, [&](source::Token token) {
    return std::ranges::any_of(technique.marks, [&](std::string_view mark) {
      return !mark.empty() && token.find(mark) != std::string_view::npos;
    });
  });
}

// Those that show in the shape of a statement.
void AddStatementTechniques(const source::Statement& statement, std::vector<UsedTechnique>& used) {
  const auto add = [&](const char* name, const char* covers) {
    if (std::ranges::find(used, name, &UsedTechnique::name) == used.end()) {
      used.push_back({name, covers});
    }
  };
  if (source::Contains(statement.step, "gridDim")) add("grid-stride loop", "persistent");
  const source::Tokens tokens = statement.tokens;
  if (!source::Contains(tokens, "__shared__")) return;
  if (std::ranges::count(tokens, "[") < 2) return;
  const auto first = static_cast<size_t>(std::ranges::find(tokens, "[") - tokens.begin());
  if (const auto stages = source::Inside(tokens, first); stages.size() == 1 && stages[0] == "2") {
    add("double buffering", "double");
  }
  if (tokens.size() > 3 && tokens[tokens.size() - 3] == "+") add("padded shared memory", "pad");
}

}  // namespace

std::optional<KernelReading> ReadKernel(std::string_view text) {
  if (std::ssize(text) > kMaxKernelBytes) return std::nullopt;
  if (const auto triton = source::TritonFunctions(text); !triton.empty()) return ReadTriton(triton);
  const std::vector<source::Token> tokens = source::Tokenize(text);
  const std::vector<source::Function> functions = source::DeviceFunctions(tokens);
  if (functions.empty()) return std::nullopt;

  KernelReading reading{.traits = source::TraitsOfFunctions(functions)};
  for (const TechniqueMarks& technique : kTechniqueMarks) {
    if (HasMark(tokens, technique))
      reading.techniques.push_back({technique.name, technique.covers});
  }
  if (text.find("#pragma unroll") != std::string_view::npos) {
    reading.techniques.push_back({"unrolling", "unroll"});
  }
  for (const source::Function& function : functions) {
    if (function.is_kernel) reading.kernels.emplace_back(function.name);
    for (const auto& statement : function.statements) {
      AddStatementTechniques(statement, reading.techniques);
    }
  }
  return reading;
}

std::string DescribeTraits(const Traits& traits) {
  const auto has = [&](Trait trait) { return traits[trait] > 0.5F; };
  std::vector<std::string_view> steps;
  if (has(Trait::kScans)) steps.emplace_back("keeps running totals");
  if (has(Trait::kTakesExtreme)) steps.emplace_back("takes a maximum or minimum");
  if (has(Trait::kContracts)) {
    steps.emplace_back("sums products of two tensors");
  } else if (has(Trait::kSums)) {
    steps.emplace_back(has(Trait::kComparesTensors) ? "sums a function of two tensors" : "sums");
  }
  if (steps.empty()) steps.emplace_back("maps elements one by one");
  std::string text = fmt::format("{}", fmt::join(steps, " and "));
  if (has(Trait::kSlidesWindow)) text += " over a sliding window";
  if (has(Trait::kRescales)) text += ", then rescales each element";

  std::vector<std::string_view> functions;
  if (has(Trait::kSquares)) functions.emplace_back("squares");
  if (has(Trait::kExponential)) functions.emplace_back("exponentials");
  if (has(Trait::kLogarithm)) functions.emplace_back("logarithms");
  if (has(Trait::kSquareRoot)) functions.emplace_back("square roots");
  if (has(Trait::kOtherFunction)) functions.emplace_back("special functions");
  if (!functions.empty()) text += fmt::format(" (with {})", fmt::join(functions, ", "));
  return text;
}

}  // namespace sce
