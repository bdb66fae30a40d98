// The settings of one evolution. configs/default.yaml has their defaults.
#pragma once

#include <cstdint>

namespace sce {

struct TeamOptions {
  int workers = 0;  // A team of this many runs every epoch. Zero waits for a plateau.
  int plateau = 0;  // Generations in a row with at most a small gain. Zero for no such team.
  int plateau_workers = 0;
  double small_gain = 0;  // As a share of the time.
};

struct SearchOptions {
  uint64_t seed = 0;
  int epochs = 0;
  int generations = 0;  // In each epoch.
  int population = 0;   // Children in each generation, and survivors that breed them.
  int seeds = 0;        // Size of the first population.
  int tournament = 0;
  double crossover_rate = 0;
  int repair_tries = 0;
  double noise = 0;            // A challenger must beat the elite by more than this share.
  double roofline_margin = 0;  // The search ends once the time is within this share of the floor.
  double stall_margin = 0;     // Within this share, it ends after a generation with no gain.
  bool roofline = false;
  bool rag = false;
  double cpu_compile_share = 0;  // Without a GPU, only this share of each generation is compiled.
  bool pytorch_regions = false;  // PyTorch may run the winner's regions that it is faster on.
  TeamOptions team;
};

}  // namespace sce
