// Reads a matmul operand 64x64 values at a time, and writes it as swizzled 16-bit panels: into
// shared memory for the product itself, or into global memory in a pass of its own.
#pragma once

#include "strategy/device/ptx/tensor_map.cuh"
#include "strategy/kernels/matmul/accumulator.cuh"
#include "strategy/kernels/matmul/operand_format.cuh"
#include "strategy/kernels/matmul/parameters.cuh"

namespace sce::tensor {

// Where the panels of a packed operand lie. The first three are extents. A panel's line has 64
// words of 16 bits, however many bytes a value has.
template <auto kBatches, auto kRows, auto kDepth, int kTerms, int kValueBytes = 2>
struct PackedLayout {
  // At most.
  static constexpr int kRowPanels = static_cast<int>(ceil_div(most_of(kRows), kPanelSide));
  static constexpr int kDepthPanels =
      static_cast<int>(ceil_div(most_of(kDepth) * kValueBytes / 2, kPanelSide));
  static constexpr int kParts = kTerms == 1 ? 1 : kTerms == 3 ? 3 : 4;

  template <class Args>
  static SCE_DEVICE int row_panels(const Args& args) {
    return (value_of(args, kRows) - 1) / kPanelSide + 1;
  }
  template <class Args>
  static SCE_DEVICE int depth_panels(const Args& args) {
    return (value_of(args, kDepth) - 1) / (2 * kPanelSide / kValueBytes) + 1;
  }

  // A tile may hang over the edge by whole panels; they repeat the last one.
  template <class Args>
  static SCE_DEVICE int existing(const Args& args, int row_panel) {
    return min_of(row_panel, row_panels(args) - 1);
  }

  template <class Args>
  static SCE_DEVICE int64_t packed_offset(const Args& args, int batch, int row_panel,
                                          int depth_panel, int part) {
    const int64_t rows =
        int64_t{most_of(kBatches) > 1 ? batch : 0} * row_panels(args) + existing(args, row_panel);
    return ((rows * depth_panels(args) + depth_panel) * kParts + part) * kPanelBytes;
  }
};

// Of a value in a panel. Depths here count words of 16 bits.
template <class Config>
constexpr int kBytesOfAValue = PanelParameters<Config>::kBytesOfA == kNotBytes ? 2
                               : PanelParameters<Config>::kBytesOfA == kTf32   ? 4
                                                                               : 1;

// The first (kIsA) or second operand. A panel's lines follow its contiguous dimension, so nothing
// is transposed here: the matrix instructions take either layout.
template <class Config, bool kIsA>
struct MatmulOperand : PackedLayout<either<kIsA>(Config::kABatches, Config::kBBatches),
                                    either<kIsA>(Config::kM, Config::kN), Config::kK,
                                    Config::kTerms, kBytesOfAValue<Config>> {
  using Index = typename Config::Index;

  static constexpr int kBytes = kBytesOfAValue<Config>;
  static constexpr int kWordsOfAnElement = kBytes == 4 ? 2 : 1;  // Of a tensor map.
  static constexpr bool kAlongK = kIsA ? Config::kAAlongK : Config::kBAlongK;
  static constexpr Layout kLayout = kAlongK ? Layout::kPanelsAlongK : Layout::kPanelsAcrossK;
  static constexpr int kWidth = kIsA ? Config::kAWidth : Config::kBWidth;
  static constexpr auto kRows = either<kIsA>(Config::kM, Config::kN);
  static constexpr int kPicked = IndirectParameters<Config>::kPickedAmong;
  static constexpr auto kBatches =
      either<kIsA>(Config::kABatches, either<(kPicked > 0)>(kPicked, Config::kBBatches));
  static constexpr bool kPicksRows = kIsA && IndirectParameters<Config>::kPicksRows;
  static constexpr bool kInPatches = kIsA && PatchParameters<Config>::kChannels > 0;

  static SCE_DEVICE Index rows(const typename Config::Args& args) { return value_of(args, kRows); }
  // In words.
  static SCE_DEVICE Index depth(const typename Config::Args& args) {
    return kBytes == 4 ? value_of(args, Config::kK) * 2
                       : value_of(args, Config::kK) / (kBytes == 1 ? 2 : 1);
  }

  // Rows and depth past the end are zero.
  static SCE_DEVICE void read(const typename Config::Args& args, Index batch, Index row, Index k,
                              float (&values)[4]) {
    SCE_UNROLL
    for (int i = 0; i < 4; i += kWidth) {
      const Index at_k = kAlongK ? k + i : k;
      const Index last_row = rows(args) - (kAlongK ? 1 : kWidth);
      const Index last_k = value_of(args, Config::kK) - (kAlongK ? kWidth : 1);
      const bool inside = is_multiple(Config::kK, kPanelSide) || at_k <= last_k;
      const Index at_row = kAlongK ? row : row + i;
      const bool has_row = is_multiple(kRows, kPanelSide) || at_row <= last_row;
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
      const bool inside = (is_multiple(kRows, kPanelSide) || row < rows(args)) &&
                          (is_multiple(Config::kK, 2 * kPanelSide / kBytes) || k < depth(args));
      uint8_t* to = panel + swizzle(line * 128 + thread % 8 * 16);
      if constexpr (kIsA ? TiledProductParameters<Config>::kPaddedA
                         : TiledProductParameters<Config>::kPaddedB) {
        // The row and k stay apart, so that the work on a row is done once for all of k.
        copy_padded(args, batch, min_of(row, rows(args) - (kAlongK ? 1 : 8)),
                    min_of(k, value_of(args, Config::kK) - (kAlongK ? 8 : 1)), inside, to);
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
           {static_cast<int>(value_of(args, Config::kLines)), Image::kImageBytes,
            Config::image_box(2), 1}}};
    } else {
      auto lines = static_cast<uint32_t>(kAlongK ? rows(args) : depth(args));
      if constexpr (kPicksRows) lines = value_of(args, Config::kLines);
      return ptx::TensorShape{
          source(args, 0, 0, 0),
          static_cast<uint32_t>(kAlongK ? depth(args) / kWordsOfAnElement : rows(args)),
          lines,
          static_cast<uint32_t>(value_of(args, kBatches)),
          static_cast<uint64_t>(
              value_of(args, either<kIsA>(Config::kALineBytes, Config::kBLineBytes))),
          static_cast<uint64_t>(
              value_of(args, either<kIsA>(Config::kABatchBytes, Config::kBBatchBytes))),
          kBytes == 4};
    }
  }

  template <int kPart>
  static SCE_DEVICE ptx::TensorShape shape_of_part(const typename Config::Args& args) {
    const uint32_t columns = Config::part_columns(kPart), words = depth(args);
    return {(kPart == 0   ? args.part0
             : kPart == 1 ? args.part1
                          : args.part2) +
                Config::part_offset(kPart),
            kAlongK ? words : columns,
            kAlongK ? columns : words,
            static_cast<uint32_t>(value_of(args, kBatches)),
            static_cast<uint64_t>(Config::part_line_bytes(kPart)),
            static_cast<uint64_t>(Config::part_batch_bytes(kPart))};
  }

  // One thread starts the copy of a panel to kBlocks blocks of its cluster.
  template <int kBlocks>
  static SCE_DEVICE void copy_in_bulk(const typename Config::Args& args, const ptx::TensorMap* map,
                                      int batch, int row_panel, int depth_panel, uint8_t* panel,
                                      ptx::Barrier* full, int first_row = 0) {
    int row = first_row + MatmulOperand::existing(args, row_panel) * kPanelSide;
    const int k = depth_panel * (kPanelSide / kWordsOfAnElement);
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
      Config::patch_a(args, batch, MatmulOperand::existing(args, row_panel), depth_panel, channel,
                      x, y, image);
      ptx::copy_patch(panel, map, {int(channel[0]), {int(x[0]), int(y[0]), int(image[0])}}, full);
    } else {
      ptx::copy_tile<kBlocks>(
          panel, map, {kAlongK ? k : row, kAlongK ? row : k, most_of(kBatches) > 1 ? batch : 0},
          full);
    }
  }

  // Each of 128 threads asks L2 for half a line of a panel.
  static SCE_DEVICE void request(const typename Config::Args& args, int batch, int row_panel,
                                 int depth_panel, int thread) {
    const Index row = Index(row_panel) * kPanelSide + (kAlongK ? thread / 2 : thread % 2 * 32);
    const Index k = Index(depth_panel) * kPanelSide + (kAlongK ? thread % 2 * 32 : thread / 2);
    if constexpr (kIsA ? Config::kPrefetchA : Config::kPrefetchB) {
      if (row < rows(args) && k < value_of(args, Config::kK))
        ptx::prefetch_l2(source(args, batch, row, k));
    }
  }

  static SCE_DEVICE const void* source(const typename Config::Args& args, int batch, Index row,
                                       Index k) {
    Index offset[1];
    if constexpr (kIsA) {
      Config::offset_a(args, batch, row, kBytes == 4 ? k / 2 : k * (2 / kBytes), offset);
      return args.source_a + offset[0];
    } else {
      Config::offset_b(args, batch, row, kBytes == 4 ? k / 2 : k * (2 / kBytes), offset);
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
  const int inners = Source::kAlongK ? Source::depth_panels(args) : Source::row_panels(args);
  const int outers = Source::kAlongK ? Source::row_panels(args) : Source::depth_panels(args);
  const int inner = panel % inners;
  const int outer = panel / inners % outers;
  const int batch = panel / inners / outers;
  const int row_panel = Source::kAlongK ? outer : inner;
  const int depth_panel = Source::kAlongK ? inner : outer;
  const int warp = warp_index();

  PanelShare<2> share;
  share.template read<Source>(args, batch, row_panel, depth_panel, warp);
  constexpr bool kCheckFinite = PackParameters<Config>::kCheckFinite;
  RangeWatch<Config::kCheckRange, kCheckFinite> watch;
  SCE_NO_UNROLL
  for (int part = 0; part < Source::kParts; ++part) {
    const int64_t offset = Source::packed_offset(args, batch, row_panel, depth_panel, part);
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
    if (panel < value_of(args, Config::kAPanels)) {
      if constexpr (Config::kPackA) tensor::pack_panel<Config, true>(args, args.packed_a, panel);
    } else if constexpr (Config::kPackB) {
      tensor::pack_panel<Config, false>(args, args.packed_b,
                                        panel - value_of(args, Config::kAPanels));
    }
  } while (Config::kOnlyIfOutOfRange &&
           (panel += value_of(args, Config::kGridBlocks)) < value_of(args, Config::kPanels));
}

}  // namespace sce
