// How the teams that a product's last wave would leave idle share its tiles; see tile_jobs.cuh.
#pragma once

#include <cstdint>
#include <optional>

namespace sce::tensor {

struct StreamK {
  int64_t last_tiles;
  int64_t pieces;        // That helpers take off each of them.
  int64_t piece_panels;  // The depth of each.
  int64_t teams;         // That have work.
  double wave_panels;    // How long the last wave then takes, in the time of a depth panel.
};

// The division that ends soonest. Empty if the last wave is full, or k cannot be divided.
std::optional<StreamK> PlanStreamK(int64_t tiles, int64_t teams, int64_t depth_panels);

}  // namespace sce::tensor
