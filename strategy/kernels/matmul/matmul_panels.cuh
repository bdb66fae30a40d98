// Reads a matmul operand 64x64 values at a time, and writes it as swizzled 16-bit panels: into
// shared memory for the product itself, or into global memory in a pass of its own.
#pragma once

#include "strategy/device/ptx/tensor_map.cuh"
#include "strategy/kernels/matmul/accumulator.cuh"
#include "strategy/kernels/matmul/operand_format.cuh"
#include "strategy/kernels/matmul/parameters.cuh"

namespace sce::tensor {

// Where the panels of a packed operand lie.
template <int kBatches, int64_t kRows, int64_t kDepth, int kTerms>
struct PackedLayout {
  static constexpr int kRowPanels = (kRows + kPanelSide - 1) / kPanelSide;
  static constexpr int kDepthPanels = (kDepth + kPanelSide - 1) / kPanelSide;
  static constexpr int kParts = kTerms == 1 ? 1 : kTerms == 3 ? 3 : 4;

  // A tile may hang over the edge by whole panels; they repeat the last one.
  static SCE_DEVICE int existing(int row_panel) {
    return row_panel < kRowPanels ? row_panel : kRowPanels - 1;
  }

  static SCE_DEVICE int64_t packed_offset(int batch, int row_panel, int depth_panel, int part) {
    const int64_t rows = int64_t{kBatches > 1 ? batch : 0} * kRowPanels + existing(row_panel);
    return ((rows * kDepthPanels + depth_panel) * kParts + part) * kPanelBytes;
  }
};

// The values in 16 bits of a panel. Depths here count such words.
template <class Config>
constexpr int kValuesInWord = PanelParameters<Config>::kBytesOfA == kNotBytes ? 1 : 2;

// The first (kIsA) or second operand. A panel's lines follow its contiguous dimension, so nothing
// is transposed here: the matrix instructions take either layout.
template <class Config, bool kIsA>
struct MatmulOperand
    : PackedLayout<kIsA ? Config::kABatches : Config::kBBatches, kIsA ? Config::kM : Config::kN,
                   Config::kK / kValuesInWord<Config>, Config::kTerms> {
  using Index = typename Config::Index;
  static constexpr Index kDepth = Config::kK / kValuesInWord<Config>;
  static constexpr bool kAlongK = kIsA ? Config::kAAlongK : Config::kBAlongK;
  static constexpr Layout kLayout = kAlongK ? Layout::kPanelsAlongK : Layout::kPanelsAcrossK;
  static constexpr int kWidth = kIsA ? Config::kAWidth : Config::kBWidth;
  static constexpr Index kRows = kIsA ? Config::kM : Config::kN;
  static constexpr int kPicked = IndirectParameters<Config>::kPickedAmong;
  static constexpr int kBatches = kIsA          ? Config::kABatches
                                  : kPicked > 0 ? kPicked
                                                : Config::kBBatches;
  static constexpr int kPickedRows = kIsA ? IndirectParameters<Config>::kRowsToPickFrom : 0;
  static constexpr bool kInPatches = kIsA && PatchParameters<Config>::kChannels > 0;

  // Rows and depth past the end are zero.
  static SCE_DEVICE void read(const typename Config::Args& args, Index batch, Index row, Index k,
                              float (&values)[4]) {
    SCE_UNROLL
    for (int i = 0; i < 4; i += kWidth) {
      const Index at_k = kAlongK ? k + i : k;
      const Index last_row = kRows - (kAlongK ? 1 : kWidth);
      const Index last_k = Config::kK - (kAlongK ? kWidth : 1);
      const bool inside = Config::kK % kPanelSide == 0 || at_k <= last_k;
      const Index at_row = kAlongK ? row : row + i;
      const bool has_row = kRows % kPanelSide == 0 || at_row <= last_row;
      const Index safe_row = has_row ? at_row : last_row;
      float loaded[kWidth];
      if constexpr (kIsA) {
        Config::read_a(args, batch, safe_row, inside ? at_k : last_k, loaded);
      } else {
        Config::read_b(args, batch, safe_row, inside ? at_k : last_k, loaded);
      }
      SCE_UNROLL
      for (int j = 0; j < kWidth; ++j) values[i + j] = inside && has_row ? loaded[j] : 0.0f;
    }
  }

  // Starts this thread's share of copying a panel whose source has its type already.
  template <int kThreads>
  static SCE_DEVICE void copy(const typename Config::Args& args, int batch, int row_panel,
                              int depth_panel, uint8_t* panel, int thread) {
    SCE_UNROLL
    for (int first = 0; first < kPanelSide; first += kThreads / 8) {
      const int line = first + thread / 8;
      const Index row = Index(row_panel) * kPanelSide + (kAlongK ? line : thread % 8 * 8);
      const Index k = Index(depth_panel) * kPanelSide + (kAlongK ? thread % 8 * 8 : line);
      const bool inside =
          (kRows % kPanelSide == 0 || row < kRows) && (kDepth % kPanelSide == 0 || k < kDepth);
      uint8_t* to = panel + swizzle(line * 128 + thread % 8 * 16);
      if constexpr (kIsA ? TiledProductParameters<Config>::kPaddedA
                         : TiledProductParameters<Config>::kPaddedB) {
        // The row and k stay apart, so that the work on a row is done once for all of k.
        copy_padded(args, batch, min_of(row, kRows - (kAlongK ? 1 : 8)),
                    min_of(k, Config::kK - (kAlongK ? 8 : 1)), inside, to);
      } else {
        ptx::cp_async<16>(to, source(args, batch, inside ? row : 0, inside ? k : 0),
                          inside ? 16 : 0);
      }
    }
  }

  // With no bytes to read, the address does not matter.
  static SCE_DEVICE void copy_padded(const typename Config::Args& args, int batch, Index row,
                                     Index k, bool exists, uint8_t* to) {
    bool inside[1];
    if constexpr (kIsA) {
      Config::inside_a(args, batch, row, k, inside);
    } else {
      Config::inside_b(args, batch, row, k, inside);
    }
    ptx::cp_async<16>(to, source(args, batch, row, k), exists && inside[0] ? 16 : 0);
  }

  // The same source for the tensor memory accelerator.
  static SCE_DEVICE auto shape(const typename Config::Args& args) {
    static_assert(kHasParameters<Config, TensorMapParameters>);
    if constexpr (kInPatches) {
      using Image = PatchParameters<Config>;
      return ptx::ImageShape{
          args.source_a + Image::kImageOffset,
          Image::kChannels,
          {{Config::image_extent(0), Image::kPixelBytes, Config::image_box(0),
            Config::image_step(0)},
           {Config::image_extent(1), Image::kRowBytes, Config::image_box(1), Config::image_step(1)},
           {Config::image_extent(2), Image::kImageBytes, Config::image_box(2), 1}}};
    } else {
      constexpr uint64_t kLineBytes = kIsA ? Config::kALineBytes : Config::kBLineBytes;
      constexpr uint64_t kBatchBytes = kIsA ? Config::kABatchBytes : Config::kBBatchBytes;
      return ptx::TensorShape{source(args, 0, 0, 0),
                              static_cast<uint32_t>(kAlongK ? kDepth : kRows),
                              static_cast<uint32_t>(kPickedRows > 0 ? kPickedRows
                                                    : kAlongK       ? kRows
                                                                    : kDepth),
                              kBatches,
                              kLineBytes,
                              kBatchBytes};
    }
  }

  template <int kPart>
  static SCE_DEVICE ptx::TensorShape shape_of_part(const typename Config::Args& args) {
    const uint32_t columns = Config::part_columns(kPart);
    return {(kPart == 0   ? args.part0
             : kPart == 1 ? args.part1
                          : args.part2) +
                Config::part_offset(kPart),
            kAlongK ? uint32_t{kDepth} : columns,
            kAlongK ? columns : uint32_t{kDepth},
            kBatches,
            static_cast<uint64_t>(Config::part_line_bytes(kPart)),
            static_cast<uint64_t>(Config::part_batch_bytes(kPart))};
  }

  // One thread starts the copy of a panel to kBlocks blocks of its cluster.
  template <int kBlocks>
  static SCE_DEVICE void copy_in_bulk(const typename Config::Args& args, const ptx::TensorMap* map,
                                      int batch, int row_panel, int depth_panel, uint8_t* panel,
                                      ptx::Barrier* full, int first_row = 0) {
    int row = first_row + MatmulOperand::existing(row_panel) * kPanelSide;
    const int k = depth_panel * kPanelSide;
    using Siblings = SiblingParameters<Config>;
    if constexpr (!kIsA && Siblings::kParts > 1 && !Siblings::kGated) {
      SCE_UNROLL
      for (int part = 0; part < Siblings::kParts - 1; ++part) {
        if (row < Config::part_columns(part)) break;
        row -= Config::part_columns(part);
        ++map;
      }
    }
    if constexpr (kInPatches) {
      Index channel[1], x[1], y[1], image[1];
      Config::patch_a(args, batch, MatmulOperand::existing(row_panel), depth_panel, channel, x, y,
                      image);
      ptx::copy_patch(panel, map, {int(channel[0]), {int(x[0]), int(y[0]), int(image[0])}}, full);
    } else {
      ptx::copy_tile<kBlocks>(
          panel, map, {kAlongK ? k : row, kAlongK ? row : k, kBatches > 1 ? batch : 0}, full);
    }
  }

  // Each of 128 threads asks L2 for half a line of a panel.
  static SCE_DEVICE void request(const typename Config::Args& args, int batch, int row_panel,
                                 int depth_panel, int thread) {
    const Index row = Index(row_panel) * kPanelSide + (kAlongK ? thread / 2 : thread % 2 * 32);
    const Index k = Index(depth_panel) * kPanelSide + (kAlongK ? thread % 2 * 32 : thread / 2);
    if constexpr (kIsA ? Config::kPrefetchA : Config::kPrefetchB) {
      if (row < kRows && k < Config::kK) ptx::prefetch_l2(source(args, batch, row, k));
    }
  }

  static SCE_DEVICE const void* source(const typename Config::Args& args, int batch, Index row,
                                       Index k) {
    Index offset[1];
    if constexpr (kIsA) {
      Config::offset_a(args, batch, row, k * kValuesInWord<Config>, offset);
      return args.source_a + offset[0];
    } else {
      Config::offset_b(args, batch, row, k * kValuesInWord<Config>, offset);
      return args.source_b + offset[0];
    }
  }
};

// One warp's lines of a panel, on their way through registers.
template <int kWarps>
struct PanelShare {
  static constexpr int kLines = kPanelSide / kWarps;
  static constexpr int kBytes = kLines * 128;

  template <class Source, class Args>
  SCE_DEVICE void read(const Args& args, int batch, int row_panel, int depth_panel, int warp) {
    using Index = typename Source::Index;
    const Index row = Index(row_panel) * kPanelSide;
    const Index k = Index(depth_panel) * kPanelSide;
    const int column = lane_index() % 16 * 4;
    SCE_UNROLL
    for (int i = 0; i < kLines / 2; ++i) {
      Source::read(args, batch, row + (Source::kAlongK ? line(warp, i) : column),
                   k + (Source::kAlongK ? column : line(warp, i)), values[i]);
    }
  }

  template <class Config, class Watch>
  SCE_DEVICE void write(uint8_t* panel, int warp, int part, Watch& watch) const {
    SCE_UNROLL
    for (int i = 0; i < kLines / 2; ++i) {
      watch.observe(values[i]);
      const uint32_t offset = swizzle(line(warp, i) * 128 + lane_index() % 16 * 8);
      *reinterpret_cast<uint64_t*>(panel + offset) =
          bit_cast<uint64_t>(pack<Config::kBFloat16, (Config::kTerms > 1)>(values[i], part));
    }
  }

  static SCE_DEVICE int line(int warp, int i) { return warp * kLines + 2 * i + lane_index() / 16; }

  float values[kLines / 2][4];
};

template <class Config, bool kIsA>
SCE_DEVICE void pack_panel(const typename Config::Args& args, void* packed, int panel) {
  using Source = MatmulOperand<Config, kIsA>;
  // Neighbouring blocks read neighbouring memory.
  constexpr int kInner = Source::kAlongK ? Source::kDepthPanels : Source::kRowPanels;
  constexpr int kOuter = Source::kAlongK ? Source::kRowPanels : Source::kDepthPanels;
  const int inner = panel % kInner;
  const int outer = panel / kInner % kOuter;
  const int batch = panel / kInner / kOuter;
  const int row_panel = Source::kAlongK ? outer : inner;
  const int depth_panel = Source::kAlongK ? inner : outer;
  const int warp = warp_index();

  PanelShare<2> share;
  share.template read<Source>(args, batch, row_panel, depth_panel, warp);
  constexpr bool kCheckFinite = PackParameters<Config>::kCheckFinite;
  RangeWatch<Config::kCheckRange, kCheckFinite> watch;
  SCE_NO_UNROLL
  for (int part = 0; part < Source::kParts; ++part) {
    const int64_t offset = Source::packed_offset(batch, row_panel, depth_panel, part);
    share.template write<Config>(static_cast<uint8_t*>(packed) + offset, warp, part, watch);
  }
  if constexpr (Config::kCheckRange || kCheckFinite) watch.conclude(args.out_of_range);
}

}  // namespace sce::tensor

namespace sce {

// A block of 64 threads takes a panel: first come the kAPanels of A, then those of B.
template <class Config>
SCE_DEVICE void pack_operands(const typename Config::Args& args) {
  static_assert(kHasParameters<Config, tensor::ProductParameters, tensor::PanelParameters,
                               tensor::PackParameters>);
  if constexpr (Config::kOnlyIfOutOfRange) {
    if (*args.out_of_range == 0) return;
  }
  int panel = block_index();
  SCE_NO_UNROLL
  do {
    if (panel < Config::kAPanels) {
      if constexpr (Config::kPackA) tensor::pack_panel<Config, true>(args, args.packed_a, panel);
    } else if constexpr (Config::kPackB) {
      tensor::pack_panel<Config, false>(args, args.packed_b, panel - Config::kAPanels);
    }
  } while (Config::kGridBlocks < Config::kPanels &&
           (panel += Config::kGridBlocks) < Config::kPanels);
}

}  // namespace sce
