#include "roofline/roofline.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace sce {
namespace {

// How far to either side of the ridge the middle zone reaches, as a factor.
constexpr double kMiddleZoneWidth = 2;
// Below this part of both ceilings, neither explains the time.
constexpr double kLatencyBoundFraction = 0.25;
// Float32's error takes three 16-bit products of split operands.
constexpr double kSplitProducts = 3;

double FastestFlopsPerS(const Ceilings& ceilings, Precision precision) {
  if (precision == Precision::kStrict) {
    return std::max(ceilings.fp32_flops_per_s, ceilings.fp16_flops_per_s / kSplitProducts);
  }
  // Float16 keeps as many significant bits as TF32.
  return std::max(
      {ceilings.fp32_flops_per_s, ceilings.tf32_flops_per_s, ceilings.fp16_flops_per_s});
}

double QuotientOrZero(double dividend, double divisor) {
  return divisor > 0 ? dividend / divisor : 0;
}

}  // namespace

std::string_view NameOf(Zone zone) {
  constexpr std::array kNames = {"memory-bound", "middle-zone", "compute-bound", "latency-bound"};
  return kNames[static_cast<size_t>(zone)];
}

Placement Place(const Work& work, const Ceilings& ceilings, Precision precision,
                double latency_ms) {
  const double flops_per_s = FastestFlopsPerS(ceilings, precision);
  // Tensor cores multiply 8-bit operands twice as fast as 16-bit ones.
  const double narrow_s = QuotientOrZero(work.sixteen_bit_flops + work.eight_bit_flops / 2,
                                         FastestFlopsPerS(ceilings, Precision::kTf32));
  const double wide_flops = work.contraction_flops - work.sixteen_bit_flops - work.eight_bit_flops;
  Placement placement;
  placement.memory_ms =
      1e3 * (QuotientOrZero(static_cast<double>(work.read_bytes), ceilings.read_bytes_per_s) +
             QuotientOrZero(static_cast<double>(work.written_bytes), ceilings.write_bytes_per_s));
  placement.compute_ms = 1e3 * (narrow_s + QuotientOrZero(wide_flops, flops_per_s));
  placement.floor_ms = std::max(placement.memory_ms, placement.compute_ms);
  placement.flops_per_byte =
      QuotientOrZero(work.contraction_flops, static_cast<double>(work.LeastBytes()));
  placement.ridge_flops_per_byte = QuotientOrZero(flops_per_s, ceilings.read_bytes_per_s);
  placement.memory_fraction = QuotientOrZero(placement.memory_ms, latency_ms);
  placement.compute_fraction = QuotientOrZero(placement.compute_ms, latency_ms);

  if (placement.memory_ms < kMiddleZoneWidth * placement.compute_ms) {
    const bool near_ridge = placement.compute_ms < kMiddleZoneWidth * placement.memory_ms;
    placement.problem_zone = near_ridge ? Zone::kMiddle : Zone::kCompute;
  }
  const bool far_below = placement.floor_ms < kLatencyBoundFraction * latency_ms;
  placement.zone = far_below ? Zone::kLatency : placement.problem_zone;
  return placement;
}

std::string ToString(const Placement& placement) {
  std::string text = fmt::format("{}: {:.1f} FLOP/byte against a ridge of {:.0f}, floor {:.3g} ms",
                                 NameOf(placement.zone), placement.flops_per_byte,
                                 placement.ridge_flops_per_byte, placement.floor_ms);
  if (placement.memory_fraction > 0 || placement.compute_fraction > 0) {
    text += fmt::format(", at {:.0f}% of the memory ceiling and {:.0f}% of the compute ceiling",
                        100 * placement.memory_fraction, 100 * placement.compute_fraction);
  }
  return text;
}

}  // namespace sce
