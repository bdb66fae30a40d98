// Pooling and depthwise convolution with a window that slides along the outermost axis.
//
// The axes are slices (depth, or the height of an image), rows (the height of a volume) and
// columns. A thread owns a tile of rows and columns. Each step reads the input slices that
// complete kUnroll output slices, and adds each to every output whose window covers it, so that
// an input is read once however much the windows overlap.
#pragma once

#include "strategy/kernels/window/parameters.cuh"
#include "strategy/kernels/window/sinks.cuh"
#include "strategy/kernels/window/sources.cuh"

namespace sce::window {

template <class Config>
class Slider {
 public:
  using Value = typename Config::Value;
  using Coord = typename Config::Coord;
  using Slices = typename Config::Slices;
  using Rows = typename Config::Rows;
  using Columns = typename Config::ThreadColumns;

  static constexpr int kUnroll = Config::kUnroll;
  static constexpr int kTileRows = Config::kTileRows;
  static constexpr int kTileColumns = Config::kTileColumns;
  static constexpr int kInputRows = (kTileRows - 1) * Rows::kStride + Rows::kSpan;
  // Outputs that a step starts and a later one completes.
  static constexpr int kOpen = (Slices::kSpan - 1) / Slices::kStride;
  // Input slices count from the first tap of a step's first output. These come before those that
  // the step reads itself; the number is negative where windows leave gaps.
  static constexpr int kOverlap = Slices::kSpan - Slices::kStride;
  static constexpr int kStepSlices = kUnroll * Slices::kStride;

  // Input slices kFirst to kFirst + kCount, in registers. Those that no tap reads are left out.
  template <int kFirst, int kCount>
  struct Batch {
    static constexpr auto kSliceMask = Slices::read_mask(kFirst, kCount, kUnroll + kOpen);
    Segment<Config> segments[kCount][kInputRows];
  };
  using Step = Batch<kOverlap, kStepSlices>;

  SCE_DEVICE Slider(const typename Config::Args& args, const Place<Config>& place)
      : first_row_(place.row * Rows::kStride - Rows::kPadding) {
    if constexpr (Config::kWeighted) {
      SCE_UNROLL
      for (int i = 0; i < kWeights; ++i) {
        Config::weight(args, place.plane, i / kSliceWeights, i % kSliceWeights / Columns::kTaps,
                       i % Columns::kTaps, weights_[i]);
      }
    }
  }

  // `slice` is the step's first output.
  template <class Source, int kFirst, int kCount>
  SCE_DEVICE void load(const Source& source, Coord slice, Batch<kFirst, kCount>& batch) const {
    const Coord first = slice * Slices::kStride - Slices::kPadding + kFirst;
    SCE_UNROLL
    for (int s = 0; s < kCount; ++s) {
      SCE_UNROLL
      for (int r = 0; r < kInputRows; ++r) {
        if ((Batch<kFirst, kCount>::kSliceMask >> s) & (kRowMask >> r) & 1) {
          source.load(first + s, first_row_ + r, batch.segments[s][r]);
        }
      }
    }
  }

  // Asks L2 for the inputs of the step whose first output is `slice`.
  template <class Source>
  SCE_DEVICE void request(const Source& source, Coord slice) const {
    const Coord first = slice * Slices::kStride - Slices::kPadding + kOverlap;
    SCE_UNROLL
    for (int s = 0; s < kStepSlices; ++s) {
      SCE_UNROLL
      for (int r = 0; r < kInputRows; ++r) {
        if ((Step::kSliceMask >> s) & (kRowMask >> r) & 1)
          source.request(first + s, first_row_ + r);
      }
    }
  }

  template <int kFirst, int kCount>
  SCE_DEVICE void add(Batch<kFirst, kCount>& batch) {
    SCE_UNROLL
    for (int s = 0; s < kCount; ++s) {
      if (!((Batch<kFirst, kCount>::kSliceMask >> s) & 1)) continue;
      if constexpr (Config::kShuffle) {
        SCE_UNROLL
        for (int r = 0; r < kInputRows; ++r) {
          if ((kRowMask >> r) & 1) batch.segments[s][r].shuffle_halo();
        }
      }
      Tile<Config> pooled;
      if constexpr (!Config::kWeighted) pool(batch.segments[s], pooled);
      SCE_UNROLL
      for (int tap = 0; tap < Slices::kTaps; ++tap) {
        const int rest = kFirst + s - tap * Slices::kDilation;
        if (rest < 0 || rest % Slices::kStride != 0) continue;
        if constexpr (Config::kWeighted) {
          convolve(batch.segments[s], tap, results_[rest / Slices::kStride]);
        } else {
          merge(pooled, tap, results_[rest / Slices::kStride]);
        }
      }
    }
  }

  // Adds the slices before the first step one at a time, which needs few registers.
  template <int kSlice = 0, class Source>
  SCE_DEVICE void add_overlap(const Source& source, Coord slice) {
    if constexpr (kSlice < kOverlap) {
      Batch<kSlice, 1> batch;
      load(source, slice, batch);
      add(batch);
      add_overlap<kSlice + 1>(source, slice);
    }
  }

  // The first kUnroll are complete after a step.
  SCE_DEVICE const Tile<Config>* results() const { return results_; }

  SCE_DEVICE void advance() {
    SCE_UNROLL
    for (int i = 0; i < kOpen; ++i) merge(results_[kUnroll + i], 0, results_[i]);
  }

 private:
  static constexpr auto kRowMask = Rows::read_mask(0, kInputRows, kTileRows);
  static constexpr int kSliceWeights = Rows::kTaps * Columns::kTaps;
  static constexpr int kWeights = Config::kWeighted ? Slices::kTaps * kSliceWeights : 1;

  // Reduces one input slice along its columns, then along its rows.
  static SCE_DEVICE void pool(const Segment<Config>* rows, Tile<Config>& pooled) {
    SCE_UNROLL
    for (int c = 0; c < kTileColumns; ++c) {
      Value across[kInputRows];
      SCE_UNROLL
      for (int r = 0; r < kInputRows; ++r) {
        if ((kRowMask >> r) & 1) {
          across[r] = fold<Config, Columns::kTaps, Columns::kDilation>(rows[r].taps_of(c));
        }
      }
      SCE_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        pooled[r][c] = fold<Config, Rows::kTaps, Rows::kDilation>(across + r * Rows::kStride);
      }
    }
  }

  static SCE_DEVICE void merge(const Tile<Config>& pooled, int tap, Tile<Config>& result) {
    SCE_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      SCE_UNROLL
      for (int c = 0; c < kTileColumns; ++c) {
        result[r][c] = tap == 0 ? pooled[r][c] : combine<Config>(result[r][c], pooled[r][c]);
      }
    }
  }

  SCE_DEVICE void convolve(const Segment<Config>* rows, int tap, Tile<Config>& result) const {
    SCE_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      SCE_UNROLL
      for (int c = 0; c < kTileColumns; ++c) {
        Value sum = tap == 0 ? identity<Config>() : result[r][c];
        SCE_UNROLL
        for (int i = 0; i < kSliceWeights; ++i) {
          const Value* taps =
              rows[r * Rows::kStride + i / Columns::kTaps * Rows::kDilation].taps_of(c);
          sum +=
              weights_[tap * kSliceWeights + i][0] * taps[i % Columns::kTaps * Columns::kDilation];
        }
        result[r][c] = sum;
      }
    }
  }

  Coord first_row_;
  Value weights_[kWeights][1];
  Tile<Config> results_[kUnroll + kOpen];
};

template <class Config>
SCE_DEVICE void slide(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, WindowParameters, SegmentParameters, SlideParameters>);
  using Window = Slider<Config>;
  const Place<Config> place(args);
  Window window(args, place);
  const typename Config::Source source(args, place);
  const typename Config::Sink sink(args, place);

  auto slice = place.slice;
  typename Window::Step step;
  if constexpr (Config::kLoadOverlapWithStep) {
    typename Window::template Batch<0, Window::kOverlap> overlap;
    window.load(source, slice, overlap);
    window.load(source, slice, step);
    window.add(overlap);
  } else {
    window.add_overlap(source, slice);
    window.load(source, slice, step);
  }
  SCE_NO_UNROLL
  for (int done = 1;; ++done) {
    if constexpr (Config::kLookAhead > 0) {
      // The first pass also asks for the steps in between.
      SCE_NO_UNROLL
      for (int ahead = done == 1 ? 1 : Config::kLookAhead;
           ahead <= Config::kLookAhead && done + ahead <= Config::kSteps; ++ahead) {
        window.request(source, slice + ahead * Config::kUnroll);
      }
    }
    window.add(step);
    // The same for the whole block, since a sink may hold a barrier.
    const bool more = done < Config::kSteps &&
                      place.block_slice + done * Config::kUnroll < Config::Slices::kOutput;
    if constexpr (Config::kPrefetch) {
      // Skipping the last load would keep the old values alive, in a second set of registers.
      constexpr int kBeforeInput = -(Config::kUnroll + Window::kOpen);
      window.load(source, more ? slice + Config::kUnroll : kBeforeInput, step);
    }
    sink.write(slice, window.results());
    if (!more) break;
    window.advance();
    slice += Config::kUnroll;
    if (!Config::kPrefetch) window.load(source, slice, step);
  }
  sink.finish();
}

}  // namespace sce::window
