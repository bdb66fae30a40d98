#include "roofline/ceilings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>
#include <tuple>

namespace sce {
namespace {

// Dense rates with float32 accumulation. A card with no TF32 unit repeats its float32 rate.
struct Datasheet {
  std::string_view card;
  int sm;
  int multiprocessors;
  double memory_gb_per_s;
  double fp32_tflops;
  double tf32_tflops;
  double fp16_tflops;
};

constexpr auto kDatasheets = std::to_array<Datasheet>({
    {"t4", 75, 40, 320, 8.1, 8.1, 65},
    {"a100", 80, 108, 2039, 19.5, 156, 312},
    {"a10", 86, 72, 600, 31.2, 62.5, 125},
    {"rtx3090", 86, 82, 936, 35.6, 35.6, 71},
    {"l4", 89, 58, 300, 30.3, 60, 121},
    {"rtx4090", 89, 128, 1008, 82.6, 82.6, 165},
    {"l40s", 89, 142, 864, 91.6, 183, 362},
    {"h100", 90, 132, 3350, 67, 495, 989},
    {"h200", 90, 132, 4800, 67, 495, 989},
    {"b200", 100, 148, 7700, 75, 1100, 2250},
    {"rtx5090", 120, 170, 1792, 104.8, 104.8, 209.5},
});

// The parts of its data sheet that an H200 sustains.
constexpr double kSustainedRead = 0.92;
constexpr double kSustainedWrite = 0.95;
constexpr double kSustainedCopy = 0.88;
constexpr double kSustainedMath = 0.77;

}  // namespace

bool Ceilings::IsComplete() const {
  return std::ranges::all_of(std::array{read_bytes_per_s, write_bytes_per_s, copy_bytes_per_s,
                                        fp32_flops_per_s, tf32_flops_per_s, fp16_flops_per_s},
                             [](double rate) { return rate > 0 && std::isfinite(rate); });
}

Ceilings DatasheetCeilings(const Target& target) {
  const Datasheet& sheet = *std::ranges::min_element(kDatasheets, {}, [&](const Datasheet& row) {
    return std::tuple(row.card != target.name, std::abs(row.sm - target.sm),
                      std::abs(row.multiprocessors - target.multiprocessors));
  });
  const double memory = sheet.memory_gb_per_s * 1e9;
  const double math = 1e12 * kSustainedMath * target.multiprocessors / sheet.multiprocessors;
  return {.read_bytes_per_s = memory * kSustainedRead,
          .write_bytes_per_s = memory * kSustainedWrite,
          .copy_bytes_per_s = memory * kSustainedCopy,
          .fp32_flops_per_s = sheet.fp32_tflops * math,
          .tf32_flops_per_s = sheet.tf32_tflops * math,
          .fp16_flops_per_s = sheet.fp16_tflops * math,
          .measured = false};
}

}  // namespace sce
