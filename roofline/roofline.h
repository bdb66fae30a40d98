// Where a problem, and a kernel for it, lie under a device's ceilings. Pure functions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "roofline/ceilings.h"
#include "strategy/ir/work.h"
#include "strategy/schedule/scheduler.h"

namespace sce {

enum class Zone : uint8_t {
  kMemory,   // Moving the bytes takes at least twice as long as the arithmetic.
  kMiddle,   // Near the ridge: both matter.
  kCompute,  // The arithmetic takes at least twice as long.
  kLatency,  // The kernel is far below both ceilings, wherever its problem lies.
};

// "memory-bound", "middle-zone", "compute-bound" or "latency-bound". Results store these.
std::string_view NameOf(Zone zone);

struct Placement {
  double memory_ms = 0;   // For the least bytes.
  double compute_ms = 0;  // For the contractions, on the fastest unit that the precision allows.
  double floor_ms = 0;    // The larger of the two.
  double flops_per_byte = 0;
  double ridge_flops_per_byte = 0;
  // The parts of each ceiling that the kernel reaches; zero with no latency.
  double memory_fraction = 0;
  double compute_fraction = 0;
  Zone problem_zone = Zone::kMemory;  // Never kLatency.
  Zone zone = Zone::kMemory;          // The kernel's.
};

// `latency_ms` is zero before there is a kernel. Pass kTf32 for a problem in a 16-bit type.
Placement Place(const Work& work, const Ceilings& ceilings, Precision precision,
                double latency_ms = 0);

// One sentence with the zone and its figures, for a log or a prompt.
std::string ToString(const Placement& placement);

}  // namespace sce
