// Which tile, and which part of k, each numbered job of a product is.
#pragma once

#include "strategy/kernels/matmul/accumulator.cuh"
#include "strategy/kernels/matmul/parameters.cuh"

namespace sce::tensor {

// One tile's share of k. A round is one term of one depth panel.
struct TileJob {
  int batch, split, panel_m, panel_n, first_round, end_round;
  // With stream-K: the piece that its sums are, or else the first of those that it must add.
  int gives = -1, takes = -1;
  bool exists = true;
  int batch_of_b = 0, first_row = 0;
};

// Of a tile. With a gate, the second half of its sums is the gate's.
template <class Config>
constexpr int kResultColumns = Config::kTileN / (SiblingParameters<Config>::kGated ? 2 : 1);

// The blocks of a cluster are a team, and take neighbouring tiles along m.
//
// With stream-K, each tile of the last wave has a team that owns it. The teams that would be idle
// take kPieces pieces off the start of each such tile's k. All pieces have the same length, so that
// running blocks still read the same part of k, and share operands in L2. Owners have the higher
// numbers, so a block only waits for blocks that started before it, and that wait for none.
template <class Config, class Operand>
class TileJobs {
  using Args = typename Config::Args;
  using StreamK = StreamKParameters<Config>;
  static constexpr int kCluster = Config::kClusterBlocks;
  static constexpr int kAllPieces = StreamK::kPieces * StreamK::kLastTiles;

 public:
  static SCE_DEVICE int count(const Args& args) {
    const int tiles = whole_tiles(args);
    if constexpr (kAllPieces > 0) {
      constexpr int kTeams = Config::kGridBlocks / kCluster;
      return tiles + ceil_div(kAllPieces, kTeams - StreamK::kLastTiles) * kTeams;
    }
    return tiles;
  }

  static SCE_DEVICE int rank() { return block_index() % kCluster; }

  static SCE_DEVICE TileJob at(const Args& args, uint32_t number) {
    TileJob job = whole_or_piece(args, number);
    job.batch_of_b = job.batch;
    if constexpr (IndirectParameters<Config>::kPickedAmong > 0) {
      typename Config::Index index[1], first_row[1];
      bool present[1];
      Config::pick(args, job.batch, index, present, first_row);
      job.first_row = first_row[0];
      job.batch_of_b = index[0];
      // The shuffle tells the compiler that the whole warp agrees.
      job.end_round = ptx::shuffle(present[0] ? job.end_round : job.first_round, 0);
    }
    return job;
  }

 private:
  static SCE_DEVICE int tiles_down(const Args& args) {
    return (value_of(args, Config::kM) - 1) / (Config::kTileM * kCluster) + 1;
  }
  static SCE_DEVICE int tiles_across(const Args& args) {
    return (value_of(args, Config::kN) - 1) / kResultColumns<Config> + 1;
  }
  static SCE_DEVICE int whole_tiles(const Args& args) {
    return tiles_down(args) * tiles_across(args) * Config::kSplits *
               value_of(args, Config::kBatch) -
           StreamK::kLastTiles;
  }

  // Only a product of constant sizes has a table of its tiles.
  static SCE_CONSTEXPR bool is_masked() {
    if constexpr (varies(Config::kLiveTiles) || varies(Config::kM) || varies(Config::kN)) {
      return false;
    } else {
      return Config::kLiveTiles < ceil_div(Config::kM, Config::kTileM * kCluster) *
                                      ceil_div(Config::kN, kResultColumns<Config>);
    }
  }

  static SCE_DEVICE TileJob whole_or_piece(const Args& args, uint32_t number) {
    if constexpr (kAllPieces > 0) {
      constexpr int kTeams = Config::kGridBlocks / kCluster;
      constexpr int kHelpers = kTeams - StreamK::kLastTiles;
      const int unshared = whole_tiles(args);
      constexpr int kPieceRounds = StreamK::kPiecePanels * Config::kTerms;
      const bool shared = number >= unshared;
      const uint32_t turn = (number - unshared) / kTeams;
      const uint32_t team = (number - unshared) % kTeams;
      const uint32_t piece = turn * kHelpers + team;
      const uint32_t tile = team < kHelpers ? piece % StreamK::kLastTiles : team - kHelpers;
      TileJob job = whole(args, shared ? unshared + tile : number);
      if (shared && team < kHelpers) {
        job.exists = piece < kAllPieces;
        job.gives = piece;
        job.first_round = piece / StreamK::kLastTiles * kPieceRounds;
        job.end_round = job.first_round + kPieceRounds;
      } else if (shared) {
        job.exists = turn == 0;
        job.takes = tile;
        job.first_round = StreamK::kPieces * kPieceRounds;
      }
      return job;
    } else {
      return whole(args, number);
    }
  }

  static SCE_DEVICE TileJob whole(const Args& args, uint32_t number) {
    const int tiles_m = tiles_down(args), tiles_n = tiles_across(args);
    constexpr bool kOnePlane = Config::kSplits == 1 && most_of(Config::kBatch) == 1;
    const uint32_t plane = kOnePlane ? 0 : number / (tiles_m * tiles_n);
    uint32_t tile = number - plane * (tiles_m * tiles_n);
    const int split = plane % Config::kSplits;
    const int batch = plane / Config::kSplits;
    const bool live = !is_masked() || tile < value_of(args, Config::kLiveTiles);
    uint32_t m, n;
    if constexpr (is_masked()) {
      tile = Config::tile_order(tile);
      m = tile / tiles_n;
      n = tile % tiles_n;
    } else {
      // Down a band of kBandTiles rows of tiles first, so that running blocks share operands in L2.
      constexpr uint32_t kBand = Config::kBandTiles;
      const uint32_t top = tile / (kBand * tiles_n) * kBand;
      const uint32_t within = tile % (kBand * tiles_n);
      const uint32_t last_band = (tiles_m - 1) % kBand + 1;
      const bool last = top + kBand > tiles_m;
      m = top + (last ? within % last_band : within % kBand);
      n = last ? within / last_band : within / kBand;
    }
    const auto start = [&](int64_t part) {
      return static_cast<int>(part * Operand::depth_panels(args) / Config::kSplits) *
             Config::kTerms;
    };
    return {batch,
            split,
            static_cast<int>(m * kCluster + rank()) * (Config::kTileM / kPanelSide),
            static_cast<int>(n) * (kResultColumns<Config> / kPanelSide),
            start(split),
            start(live ? split + 1 : split)};
  }
};

// Stream-K's partial sums. They go from a warp to the warp that has the same place in the owner's
// block, in the order of its registers, with a flag for each warp.
template <class Config, class Sums, int kWarps>
class PartialSums {
  using Args = typename Config::Args;
  using StreamK = StreamKParameters<Config>;
  using Four = Vector<typename Sums::Sum, 4>;
  static constexpr int kFours = sizeof(Sums) / sizeof(Four);

 public:
  static SCE_DEVICE void give(const Args& args, Sums& sums, int piece, int warp) {
    Four* to = reinterpret_cast<Four*>(args.partial_sums) + start(piece, warp);
    SCE_UNROLL
    for (int i = 0; i < kFours; ++i) {
      ptx::store_global(to + i * kWarpSize, Four{{sums.at(4 * i), sums.at(4 * i + 1),
                                                  sums.at(4 * i + 2), sums.at(4 * i + 3)}});
    }
    ptx::sync_warp();
    if (lane_index() == 0) ptx::store_release(args.partial_flags + place(piece, warp), 1);
  }

  static SCE_DEVICE void take(const Args& args, Sums& sums, int first_piece, int warp) {
    SCE_NO_UNROLL
    for (int taken = 0; taken < StreamK::kPieces; ++taken) {
      const int piece = first_piece + taken * StreamK::kLastTiles;
      while (ptx::load_acquire(args.partial_flags + place(piece, warp)) == 0) {
      }
      ptx::sync_warp();
      const Four* from = reinterpret_cast<const Four*>(args.partial_sums) + start(piece, warp);
      SCE_UNROLL
      for (int i = 0; i < kFours; ++i) {
        const Four part = ptx::load_coherent(from + i * kWarpSize);
        SCE_UNROLL
        for (int j = 0; j < 4; ++j) sums.at(4 * i + j) += part[j];
      }
    }
  }

 private:
  static SCE_DEVICE int place(int piece, int warp) {
    constexpr int kCluster = Config::kClusterBlocks;
    return (piece * kCluster + block_index() % kCluster) * kWarps + warp;
  }
  static SCE_DEVICE int start(int piece, int warp) {
    return place(piece, warp) * kFours * kWarpSize + lane_index();
  }
};

}  // namespace sce::tensor
