// A scan along rows. A team takes a row tile by tile, or with look-back one tile of it. Within a
// tile each warp has a contiguous piece, which it loads as kBatch coalesced stripes of vectors.
#pragma once

#include "strategy/kernels/scan/element.cuh"
#include "strategy/kernels/scan/look_back.cuh"
#include "strategy/kernels/scan/parameters.cuh"

namespace sce {
namespace scan {

template <class Config>
class RowScanner {
  using Of = Elements<Config>;
  using Position = typename Config::Position;
  using Value = typename Of::Value;
  using Span = typename Of::Span;
  using Carry = typename Of::Carry;
  using SpanState = typename Of::SpanState;
  using CarryState = typename Of::CarryState;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kBatch = Config::kBatch;
  static constexpr int kLanes = min_of(Config::kTeam, kWarpSize);
  static constexpr int kWarps = Config::kTeam / kLanes;

  static_assert(sizeof(CarryState) <= Config::kStateBytes);

 public:
  struct Tile {
    typename Of::Element elements[kBatch][kWidth];
  };

  // A team without a row of its own repeats another's and stores nothing.
  SCE_DEVICE RowScanner(const typename Config::Args& args, typename Config::Index row, bool has_row)
      : args_(args),
        row_(row),
        has_row_(has_row),
        member_(static_cast<uint32_t>(thread_index()) % Config::kTeam) {
    if constexpr (Config::kMaxHead > 0) {
      int head[1];
      Config::head(args, row, 0, 0, head);
      head_ = head[0];
    }
    vectors_ = (length() - head_) / kWidth;
  }

  // Vectors past the row's end repeat its last one, so that the loads need no branches.
  SCE_DEVICE void load(int tile, Tile& into) const {
    SCE_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      const Position at = Config::kRagged ? min_of(vector(tile, i), vectors_ - 1) : vector(tile, i);
      Config::load(args_, row_, 0, head_ + at * kWidth, into.elements[i]);
    }
  }

  SCE_DEVICE void scan_head() { scan_edge<Config::kMaxHead>(0, head_); }
  SCE_DEVICE void scan_tail() { scan_edge<Config::kMaxTail>(head_ + vectors_ * kWidth, length()); }

  SCE_DEVICE void scan_tile(int tile, const Tile& loaded) {
    typename Of::ValueState values[kBatch][kWidth];
    SpanState before[kBatch];  // From the start of the warp's piece.
    SpanState piece = Span::identity();
    SCE_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      SCE_UNROLL
      for (int lane = 0; lane < kWidth; ++lane) {
        const auto value =
            Of::lift(loaded.elements[i][lane], head_ + vector(tile, i) * kWidth + lane);
        values[i][lane] = lane == 0 ? value : Value::merge(values[i][lane - 1], value);
      }
      const Scanned stripe = scan_lanes<kLanes>(inside(tile, i) ? Span::raise(values[i][kWidth - 1])
                                                                : Span::identity());
      before[i] = i == 0 ? stripe.before : Span::merge(piece, stripe.before);
      piece = i == 0 ? stripe.total : Span::merge(piece, stripe.total);
    }

    const Scanned pieces = scan_warps(tile, piece);
    if constexpr (Config::kLookBack) look_back(tile, Carry::raise(pieces.total));
    const SpanState start = Span::merge(Carry::lower(carry_), pieces.before);
    carry_ = Carry::merge(carry_, Carry::raise(pieces.total));

    SCE_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      const auto prefix = Span::lower(Span::merge(start, before[i]));
      typename Of::Result results[kWidth];
      SCE_UNROLL
      for (int lane = 0; lane < kWidth; ++lane) {
        results[lane] = Of::result(Value::merge(prefix, values[i][lane]));
      }
      if (has_row_ && inside(tile, i)) {
        Config::store(args_, row_, 0, head_ + vector(tile, i) * kWidth, results);
      }
    }
  }

 private:
  struct Scanned {
    SpanState before;
    SpanState total;
  };

  SCE_DEVICE Position length() const { return value_of(args_, Config::kLength); }

  SCE_DEVICE Position vector(int tile, int stripe) const {
    const Position warp = static_cast<Position>(tile) * kWarps + member_ / kLanes;
    return (warp * kBatch + stripe) * kLanes + member_ % kLanes;
  }
  SCE_DEVICE bool inside(int tile, int stripe) const {
    return !Config::kRagged || vector(tile, stripe) < vectors_;
  }

  // The inclusive scan of each aligned group of `kCount` lanes.
  template <class Op, int kCount, class State>
  static SCE_DEVICE State scan_inclusive(State state) {
    SCE_UNROLL
    for (int distance = 1; distance < kCount; distance *= 2) {
      const State merged = Op::merge(ptx::shuffle_up(state, distance), state);
      if (lane_index() % kCount >= distance) state = merged;
    }
    return state;
  }

  template <int kCount>
  static SCE_DEVICE Scanned scan_lanes(SpanState state) {
    if constexpr (kCount == 1) return {Span::identity(), state};
    bool done = false;
    if constexpr (kSameType<Span, OrderedProduct>) {
      // Plain multiplication is a third of the work, and right unless zero meets infinity.
      const double product = scan_inclusive<Value, kCount>(state.product);
      done = !ptx::vote_any((state.specials != 0) | math::isnan(product));
      if (done) state.product = product;
    }
    if (!done) state = scan_inclusive<Span, kCount>(state);
    const SpanState before = ptx::shuffle_up(state, 1);
    return {lane_index() % kCount == 0 ? Span::identity() : before,
            ptx::shuffle(state, lane_index() | (kCount - 1))};
  }

  // Tiles alternate between two sets of slots, which makes one barrier a tile enough.
  SCE_DEVICE Scanned scan_warps([[maybe_unused]] int tile, const SpanState& piece) const {
    if constexpr (kWarps == 1) {
      return {Span::identity(), piece};
    } else {
      const int warp = member_ / kLanes;
      SpanState* slots = shared_memory<SpanState>(Config::kSlotsOffset) +
                         (tile & 1) * (Config::kBlockThreads / kWarpSize) + warp_index() - warp;
      if (lane_index() == 0) slots[warp] = piece;
      sync_block();
      const Scanned scanned = scan_lanes<kWarps>(slots[lane_index() % kWarps]);
      return {ptx::shuffle(scanned.before, warp), scanned.total};
    }
  }

  SCE_DEVICE void look_back(int tile, const CarryState& total) {
    CarryState* found = shared_memory<CarryState>(Config::kCarryOffset);
    if (warp_index() == 0) {
      const LookBack<Carry> tiles(args_.board,
                                  static_cast<uint64_t>(row_) * value_of(args_, Config::kTiles));
      const CarryState before = tiles.exchange(tile, carry_, total);
      if (lane_index() == 0) *found = before;
    }
    sync_block();
    carry_ = *found;
  }

  // The few elements outside the vectors. Every member scans them, to keep its copy of the carry.
  template <int kMost>
  SCE_DEVICE void scan_edge([[maybe_unused]] Position first, [[maybe_unused]] Position end) {
    if constexpr (kMost > 0) {
      typename Of::Element elements[kMost][1];
      SCE_UNROLL
      for (int i = 0; i < kMost; ++i) {
        Config::load_edge(args_, row_, 0, min_of(first + i, length() - 1), elements[i]);
      }
      SCE_UNROLL
      for (int i = 0; i < kMost; ++i) {
        if (first + i >= end) break;
        carry_ = Of::extend(carry_, Of::lift(elements[i][0], first + i));
        const typename Of::Result result[1] = {Of::result(Of::lower(carry_))};
        if (has_row_ && member_ == 0) Config::store_edge(args_, row_, 0, first + i, result);
      }
    }
  }

  const typename Config::Args& args_;
  typename Config::Index row_;
  bool has_row_;
  uint32_t member_;
  Position head_ = 0;
  Position vectors_;
  CarryState carry_ = Carry::identity();
};

template <class Config>
SCE_DEVICE void scan_one_tile(const typename Config::Args& args) {
  const uint32_t rows = value_of(args, Config::kSlabs);
  const uint32_t tiles = value_of(args, Config::kTiles);
  const uint32_t ticket = take_ticket(args.board);
  const int tile = Config::kInterleaveRows ? ticket / rows : ticket % tiles;
  RowScanner<Config> scanner(args, Config::kInterleaveRows ? ticket % rows : ticket / tiles, true);
  typename RowScanner<Config>::Tile loaded;
  scanner.load(tile, loaded);
  if (tile == 0) scanner.scan_head();
  scanner.scan_tile(tile, loaded);
  if (tile == tiles - 1) scanner.scan_tail();
}

template <class Config>
SCE_DEVICE void scan_all_tiles(const typename Config::Args& args) {
  constexpr int kTeams = Config::kBlockThreads / Config::kTeam;
  const uint64_t rows = value_of(args, Config::kSlabs);
  const uint64_t row = static_cast<uint64_t>(block_index()) * kTeams +
                       (kTeams == 1 ? 0 : static_cast<uint32_t>(thread_index()) / Config::kTeam);
  const bool has_row = is_multiple(Config::kSlabs, kTeams) || row < rows;
  RowScanner<Config> scanner(args, has_row ? row : rows - 1, has_row);
  typename RowScanner<Config>::Tile next;
  if constexpr (Config::kPrefetch) scanner.load(0, next);
  scanner.scan_head();
  SCE_NO_UNROLL
  for (int tile = 0; tile < value_of(args, Config::kTiles); ++tile) {
    if constexpr (!Config::kPrefetch) scanner.load(tile, next);
    const auto current = next;
    if (Config::kPrefetch && tile + 1 < value_of(args, Config::kTiles))
      scanner.load(tile + 1, next);
    scanner.scan_tile(tile, current);
  }
  scanner.scan_tail();
}

}  // namespace scan

template <class Config>
SCE_DEVICE void scan_rows(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, scan::ScanParameters, scan::TeamParameters>);
  if constexpr (Config::kLookBack) {
    scan::scan_one_tile<Config>(args);
  } else {
    scan::scan_all_tiles<Config>(args);
  }
}

}  // namespace sce
