// Repairs a choice until the sliding kernel can run it.
#include <algorithm>

#include "base/arithmetic.h"
#include "strategy/kernels/window/sliding.h"

namespace sce::window {
namespace {

constexpr int kRegistersPerThread = 232;
// The kernel names the slices and rows that it reads by the bits of one word.
constexpr int kMaxPositions = 64;
// Longer kernels overflow the instruction cache, and take seconds to compile.
constexpr int kMaxInstructions = 3000;
// Leaves room for a second block of whole planes, whose loads overlap the first one's arithmetic.
constexpr int64_t kWholePlanesBytes = int64_t{32} * 1024;

class Fitter {
 public:
  Fitter(const View& view, const Target& target, Choice& choice, GeneReader& genes)
      : view_(view), target_(target), choice_(choice), genes_(genes) {}

  bool Fit() {
    DropConflicts();
    for (;;) {
      Choice laid_out = choice_;
      if (!LayOutThreads(laid_out)) {
        Drop(choice_.whole_planes, kWholePlanes, "a plane needs more threads than a block has");
        continue;
      }
      const SlidingLayout layout(view_, laid_out);
      if (layout.block_columns == 0) {
        Drop(choice_.separable, kSeparableWindow, "the window is wider than the block");
        continue;
      }
      const Verdict verdict = Shrink(layout, laid_out.threads);
      if (verdict == Verdict::kImpossible) return false;
      if (verdict == Verdict::kFits) {
        choice_ = laid_out;
        DropIdle(layout);
        return true;
      }
    }
  }

 private:
  enum class Verdict : uint8_t { kFits, kShrunk, kImpossible };

  bool Drop(bool& on, const Technique& technique, const char* cause) {
    if (!on) return false;
    on = false;
    genes_.Explain(technique, cause);
    return true;
  }

  bool Halve(int& value, const TechniqueParameter& parameter, const char* cause) {
    if (value == 1) return false;
    value /= 2;
    genes_.Explain(parameter, cause);
    return true;
  }

  void DropConflicts() {
    Choice& c = choice_;
    while (!view_.is_volume && Halve(c.rows, kRegisterTile.rows, "only volumes have rows")) {
    }
    if (c.whole_planes) Drop(c.separable, kSeparableWindow, "whole_planes stages the block");
    if (c.whole_planes || c.separable) {
      Drop(c.shared_halo, kSharedHalo, "the block is staged already");
      Drop(c.aligned_stores, kAlignedStores, "the stores are aligned already");
    }
    if (c.whole_planes || c.shared_halo) Drop(c.prefetch, kPrefetch, "the inputs are staged");
    if (c.whole_planes || c.shared_halo || c.separable) {
      Drop(c.shuffle, kShuffleHalo, "the halo comes from shared memory");
    }
    if (c.lanes == 0) {
      const int64_t width = c.separable ? view_.columns.input : view_.columns.output;
      c.lanes = LanesFor(CeilDiv(width, c.columns), c.threads);
    }
    if (c.lanes % kWarp != 0) Drop(c.shuffle, kShuffleHalo, "a warp spans several rows");
  }

  // Makes the threads a whole number of groups for each plane, rounded up to whole warps.
  bool LayOutThreads(Choice& c) const {
    int64_t groups = 1;
    if (c.whole_planes) {
      const int64_t lanes = CeilDiv(view_.columns.output, c.columns);
      if (view_.is_volume) c.steps = static_cast<int>(CeilDiv(view_.slices.output, c.unroll));
      groups = view_.is_volume ? CeilDiv(view_.rows.output, c.rows)
                               : CeilDiv(view_.slices.output, int64_t{c.unroll} * c.steps);
      if (lanes * groups > c.threads) return false;
      c.lanes = static_cast<int>(lanes);
      const int64_t plane_bytes = (view_.InputPlane() + view_.OutputPlane()) * view_.ValueBytes();
      const int64_t planes =
          std::min(c.threads / (lanes * groups), kWholePlanesBytes / plane_bytes);
      // A multiple of the vector width keeps each block's run aligned.
      c.planes = static_cast<int>(planes >= 8 ? planes / 8 * 8 : planes >= 4 ? 4 : planes);
    } else {
      c.threads = std::max(c.threads, static_cast<int>(RoundUp(c.lanes, kWarp)));
      c.planes = std::min(c.planes, c.threads / c.lanes);
      groups = c.threads / (c.lanes * c.planes);
    }
    c.threads = static_cast<int>(RoundUp(groups * c.lanes * c.planes, kWarp));
    return true;
  }

  bool ShrinkTile(const char* cause) {
    Choice& c = choice_;
    return Halve(c.unroll, kSlidingWindow.unroll, cause) ||
           Halve(c.rows, kRegisterTile.rows, cause) ||
           Halve(c.columns, kRegisterTile.columns, cause);
  }

  Verdict Shrink(const SlidingLayout& layout, int threads) {
    Choice& c = choice_;
    const char* const unrolled = "the unrolled window is too long";
    bool shrunk = false;
    if (SpanOf(layout.slices) > kMaxPositions) return Verdict::kImpossible;
    if (layout.segment.length > kMaxSegment) {
      shrunk = Halve(c.columns, kRegisterTile.columns, unrolled);
    } else if (ReachOf(view_.rows, c.rows) > kMaxPositions) {
      shrunk = Halve(c.rows, kRegisterTile.rows, unrolled);
    } else if (c.unroll * layout.slices.stride > kMaxPositions) {
      shrunk = Halve(c.unroll, kSlidingWindow.unroll, unrolled);
    } else if (layout.step_instructions + layout.overlap_instructions > kMaxInstructions) {
      shrunk = ShrinkTile(unrolled);
    } else if (layout.registers > std::min(kRegistersPerThread, kRegistersPerSm / threads)) {
      shrunk = ShrinkTile("the tile does not fit in registers");
    } else if (layout.shared_bytes > target_.shared_bytes_per_block) {
      const char* const cause = "the block does not fit in shared memory";
      shrunk = (c.shared_halo && Halve(c.steps, kSlidingWindow.steps, cause)) ||
               ShrinkTile(cause) || Drop(c.shared_halo, kSharedHalo, cause);
    } else {
      return Verdict::kFits;
    }
    return shrunk ? Verdict::kShrunk : Verdict::kImpossible;
  }

  // Techniques that would change nothing get no credit.
  void DropIdle(const SlidingLayout& layout) {
    Choice& c = choice_;
    if (c.steps == 1 || layout.source_values > 0 || view_.input->op != Op::kLoad) c.look_ahead = 0;
    if (c.steps == 1) Drop(c.prefetch, kPrefetch, "there is only one step");
    if (std::max({layout.input_width, layout.segment.width, layout.write_width,
                  layout.output_width}) == 1) {
      Drop(c.vectors, kVectorAccess, "no access covers an aligned vector");
    }
  }

  const View& view_;
  const Target& target_;
  Choice& choice_;
  GeneReader& genes_;
};

}  // namespace

bool FitSliding(const View& view, const Target& target, Choice& choice, GeneReader& genes) {
  return Fitter(view, target, choice, genes).Fit();
}

}  // namespace sce::window
