// Pointwise kernels. Config::load reads the operands that every element needs, and Config::finish
// computes and stores. Keeping them apart puts all of a tile's loads in flight before the first
// use, whatever branches the arithmetic has.
#pragma once

#include "strategy/device/ptx/memory.cuh"
#include "strategy/kernels/map/parameters.cuh"

namespace sce::map {

template <class... T>
struct Types {};

// `kWidth` lanes of each operand.
template <int kWidth, class List>
struct Registers {
  // Calls use(lanes of operand 0, lanes of operand 1, ...).
  template <class Use, class... Earlier>
  SCE_DEVICE void apply(const Use& use, Earlier&... earlier) {
    use(earlier...);
  }
  // Calls use(lanes, the operand's tile) for each, where tiles of `kCells` follow one another.
  template <int kCells, class Use>
  SCE_DEVICE void with_tiles(unsigned char*, const Use&) {}
};

template <int kWidth, class First, class... Rest>
struct Registers<kWidth, Types<First, Rest...>> {
  First lanes[kWidth];
  Registers<kWidth, Types<Rest...>> rest;

  template <class Use, class... Earlier>
  SCE_DEVICE void apply(const Use& use, Earlier&... earlier) {
    rest.apply(use, earlier..., lanes);
  }
  template <int kCells, class Use>
  SCE_DEVICE void with_tiles(unsigned char* tiles, const Use& use) {
    use(lanes, reinterpret_cast<First*>(tiles));
    rest.template with_tiles<kCells>(tiles + round_up(kCells * sizeof(First), 16), use);
  }
};

template <class Config, class Body>
SCE_DEVICE void for_each_tile(const typename Config::Args& args, const Body& body) {
  using Index = typename Config::Index;
  const auto visit = [&](Index turn) {
    body(Config::kBackwards ? value_of(args, Config::kTiles) - 1 - turn : turn);
  };
  if constexpr (Config::kPersistent) {
    SCE_NO_UNROLL
    for (Index turn = block_index(); turn < value_of(args, Config::kTiles); turn += block_count())
      visit(turn);
  } else {
    visit(block_index());
  }
}

// A tile is `kUnroll` steps, in each of which the block takes `kThreads` neighbouring vectors.
template <class Config>
SCE_DEVICE void flat(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, TileParameters, FlatParameters>);
  using Index = typename Config::Index;
  using Operands = Registers<Config::kWidth, typename Config::Operands>;
  constexpr int kStep = Config::kThreads * Config::kWidth;
  constexpr int kTile = kStep * Config::kUnroll;
  const int left_over = value_of(args, Config::kElements) % Config::kWidth;
  const Index vectors_end = value_of(args, Config::kElements) - left_over;

  const auto load = [&](Index at, Operands& operands) {
    operands.apply([&](auto&... lanes) { Config::load(args, at, lanes...); });
  };
  const auto finish = [&](Index at, Operands& operands) {
    operands.apply([&](auto&... lanes) { Config::finish(args, at, lanes...); });
  };
  for_each_tile<Config>(args, [&](Index tile) {
    const Index first = tile * kTile + thread_index() * Config::kWidth;
    if (is_multiple(Config::kElements, kTile) || tile < value_of(args, Config::kTiles) - 1) {
      Operands operands[Config::kUnroll];
      SCE_UNROLL
      for (int step = 0; step < Config::kUnroll; ++step) load(first + step * kStep, operands[step]);
      SCE_UNROLL
      for (int step = 0; step < Config::kUnroll; ++step)
        finish(first + step * kStep, operands[step]);
      return;
    }
    SCE_NO_UNROLL
    for (Index at = first; at < vectors_end; at += kStep) {
      Operands operands;
      load(at, operands);
      finish(at, operands);
    }
    if constexpr (!is_multiple(Config::kElements, Config::kWidth)) {
      if (thread_index() < left_over) Config::single(args, vectors_end + thread_index());
    }
  });
}

// Coordinates are (batch, row, column). The operands are contiguous along rows and the results
// along columns, so a tile turns round in shared memory, with one cell of padding after each row.
template <class Config>
SCE_DEVICE void transposing(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, TileParameters, TransposeParameters>);
  using Index = typename Config::Index;
  constexpr int kPitch = Config::kTileColumns + 1;
  constexpr int kCells = Config::kTileRows * kPitch;
  constexpr int kTile = Config::kTileRows * Config::kTileColumns;
  constexpr int kLoadSteps = ceil_div(kTile, Config::kThreads * Config::kLoadWidth);
  constexpr int kStoreSteps = ceil_div(kTile, Config::kThreads * Config::kStoreWidth);
  const Index row_tiles = ceil_div(value_of(args, Config::kRows), Config::kTileRows);
  const Index column_tiles = ceil_div(value_of(args, Config::kColumns), Config::kTileColumns);

  for_each_tile<Config>(args, [&](Index tile) {
    const Index batch = tile / column_tiles / row_tiles;
    const Index top = tile / column_tiles % row_tiles * Config::kTileRows;
    const Index left = tile % column_tiles * Config::kTileColumns;
    const auto inside = [&](int row, int column) {
      return (is_multiple(Config::kRows, Config::kTileRows) ||
              top + row < value_of(args, Config::kRows)) &&
             (is_multiple(Config::kColumns, Config::kTileColumns) ||
              left + column < value_of(args, Config::kColumns));
    };
    const auto cell_of = [](int step, int width) -> uint32_t {
      return (step * Config::kThreads + thread_index()) * width;
    };

    Registers<Config::kLoadWidth, typename Config::Operands> loaded[kLoadSteps];
    SCE_UNROLL
    for (int step = 0; step < kLoadSteps; ++step) {
      const int row = cell_of(step, Config::kLoadWidth) % Config::kTileRows;
      const int column = cell_of(step, Config::kLoadWidth) / Config::kTileRows;
      // Beyond an edge it loads the edge again: a branch here would serialize the loads.
      const Index at_row =
          min_of(top + row, Index(value_of(args, Config::kRows) - Config::kLoadWidth));
      const Index at_column = min_of(left + column, Index(value_of(args, Config::kColumns) - 1));
      loaded[step].apply(
          [&](auto&... lanes) { Config::load(args, batch, at_row, at_column, lanes...); });
    }
    if constexpr (Config::kPersistent) sync_block();
    SCE_UNROLL
    for (int step = 0; step < kLoadSteps; ++step) {
      const int row = cell_of(step, Config::kLoadWidth) % Config::kTileRows;
      const int column = cell_of(step, Config::kLoadWidth) / Config::kTileRows;
      if (kTile < Config::kThreads * Config::kLoadWidth && column >= Config::kTileColumns) break;
      loaded[step].template with_tiles<kCells>(shared_memory(), [&](auto& lanes, auto* cells) {
        SCE_UNROLL
        for (int lane = 0; lane < Config::kLoadWidth; ++lane)
          cells[(row + lane) * kPitch + column] = lanes[lane];
      });
    }
    sync_block();
    SCE_UNROLL
    for (int step = 0; step < kStoreSteps; ++step) {
      const int row = cell_of(step, Config::kStoreWidth) / Config::kTileColumns;
      const int column = cell_of(step, Config::kStoreWidth) % Config::kTileColumns;
      if (kTile < Config::kThreads * Config::kStoreWidth && row >= Config::kTileRows) break;
      if (!inside(row, column)) continue;
      Registers<Config::kStoreWidth, typename Config::Operands> turned;
      turned.template with_tiles<kCells>(shared_memory(), [&](auto& lanes, auto* cells) {
        SCE_UNROLL
        for (int lane = 0; lane < Config::kStoreWidth; ++lane)
          lanes[lane] = cells[row * kPitch + column + lane];
      });
      turned.apply(
          [&](auto&... lanes) { Config::finish(args, batch, top + row, left + column, lanes...); });
    }
  });
}

}  // namespace sce::map
