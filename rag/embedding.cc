#include "rag/embedding.h"

#include <algorithm>
#include <cmath>
#include <string_view>

namespace sce {
namespace {

// In the order of Trait. The loop structure says more than the functions inside it.
constexpr std::array<float, static_cast<size_t>(Trait::kCount)> kTraitWeights = {
    1.0F, 0.4F, 0.4F, 1.0F, 1.2F, 1.5F, 0.8F, 0.8F, 0.3F, 0.5F, 0.4F, 0.6F, 0.25F, 0.25F};

// Within one kind of region, sizes matter more than traits.
constexpr float kTraitScaleInRegion = 0.6F;
constexpr float kShortfallWeight = 0.3F;
constexpr float kStrictContractionWeight = 1.5F;

struct SizeWeight {
  const char* name;
  float per_doubling;
};

// A region has only those of its kind. A size of 0 or 1 is a switch.
constexpr auto kSizeWeights = std::to_array<SizeWeight>({
    {"points", 0.04F},
    {"element_bytes", 1.0F},
    {"alignment", 0.3F},
    {"rank", 0.7F},
    {"contiguous", 2.0F},
    {"rows", 0.1F},
    {"length", 0.25F},
    {"reductions", 0.4F},
    {"element_stores", 1.0F},
    {"head", 0.6F},
    {"masked", 0.5F},
    {"batch", 0.06F},
    {"m", 0.12F},
    {"n", 0.12F},
    {"k", 0.25F},
    {"a_along_k", 0.25F},
    {"b_along_k", 0.25F},
    {"taps", 0.3F},
    {"taps_in_row", 0.2F},
    {"stride", 0.6F},
    {"dilation", 0.2F},
    {"width", 0.08F},
    {"weighted", 0.5F},
    {"in_channels", 0.35F},
    {"out_channels", 0.3F},
    {"groups", 0.2F},
    {"transposed", 0.4F},
});

int64_t SizeOrZero(const pb::RegionShape& region, const std::string& name) {
  const auto size = region.sizes().find(name);
  return size == region.sizes().end() ? 0 : std::max<int64_t>(size->second, 0);
}

// How many doublings a contraction's results are short of giving each multiprocessor a few large
// tiles. That, more than its other sizes, decides between small tiles, split sums and large tiles.
float Shortfall(const pb::RegionShape& region) {
  constexpr float kDoublingsToFill = 24;
  const int64_t terms = region.kind() == "conv"
                            ? SizeOrZero(region, "in_channels") * SizeOrZero(region, "taps")
                            : SizeOrZero(region, "k");
  if (terms == 0) return 0;
  const auto results = static_cast<float>(SizeOrZero(region, "points")) / static_cast<float>(terms);
  return std::max(kDoublingsToFill - std::log2(1 + results), 0.0F);
}

void AddRegionTraits(const pb::RegionShape& region, Traits& traits) {
  for (const auto& [operation, count] : region.operations()) {
    if (operation.starts_with("reduce_")) traits[Trait::kReduces] = 1;
    if (operation == "reduce_sum") traits[Trait::kSums] = 1;
    if (operation == "reduce_extreme") traits[Trait::kTakesExtreme] = 1;
    if (operation == "reduce_tensors") traits[Trait::kComparesTensors] = 1;
    if (operation == "contract") traits[Trait::kContracts] = 1;
    if (operation == "square") traits[Trait::kSquares] = 1;
    if (operation == "choose") traits[Trait::kClamps] = 1;
    if (const auto trait = TraitOfFunction(operation)) traits[*trait] = 1;
  }
  // A window of one tap is nearly a matrix product, but a real one should be nearer still.
  if (region.kind() == "conv")
    traits[Trait::kSlidesWindow] = std::max(traits[Trait::kSlidesWindow], 0.25F);
  if (SizeOrZero(region, "taps") > 1) traits[Trait::kSlidesWindow] = 1;
  if (SizeOrZero(region, "element_stores") > 0 || region.kind() == "attention")
    traits[Trait::kRescales] = 1;
  if (region.kind() == "scan") traits[Trait::kScans] = 1;
}

}  // namespace

std::optional<Trait> TraitOfFunction(std::string_view name) {
  const auto among = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
  };
  if (among({"exp", "exp2", "expm1", "fast_exp", "sigmoid", "silu", "softplus"})) {
    return Trait::kExponential;
  }
  if (among({"log", "log2", "log10", "log1p", "xlogy"})) return Trait::kLogarithm;
  if (among({"sqrt", "rsqrt"})) return Trait::kSquareRoot;
  if (among({"abs", "fabs"})) return Trait::kClamps;
  if (among({"tanh", "erf", "erfc", "pow", "sin", "cos", "gelu", "gelu_tanh", "mish"})) {
    return Trait::kOtherFunction;
  }
  return std::nullopt;
}

Traits TraitsOf(const pb::ProblemShape& problem) {
  Traits traits;
  int64_t row_points = 0;
  for (const pb::RegionShape& region : problem.regions()) {
    AddRegionTraits(region, traits);
    // A statistic and its use may be two regions.
    const int64_t points = SizeOrZero(region, "points");
    if (region.kind() == "map" && row_points > 0 && points >= row_points) {
      traits[Trait::kRescales] = 1;
    }
    if (region.kind() == "row") row_points = std::max(row_points, points);
  }
  return traits;
}

std::vector<float> Embed(const Traits& traits) {
  std::vector<float> point(traits.values.size());
  std::ranges::transform(traits.values, kTraitWeights, point.begin(), std::multiplies<>());
  return point;
}

std::vector<float> Embed(const pb::RegionShape& region, const std::string& precision) {
  Traits traits;
  AddRegionTraits(region, traits);
  std::vector<float> point = Embed(traits);
  for (float& value : point) value *= kTraitScaleInRegion;
  for (const auto& [name, weight] : kSizeWeights) {
    point.push_back(weight * std::log2(1 + static_cast<float>(SizeOrZero(region, name))));
  }
  const bool on_tensor_cores =
      region.kind() == "contract" || region.kind() == "conv" || region.kind() == "attention";
  point.push_back(on_tensor_cores && precision == "strict" ? kStrictContractionWeight : 0);
  point.push_back(kShortfallWeight * Shortfall(region));
  return point;
}

}  // namespace sce
