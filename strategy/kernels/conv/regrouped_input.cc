#include "strategy/kernels/conv/regrouped_input.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/arithmetic.h"
#include "strategy/ir/fusion/coordinates.h"
#include "strategy/kernels/conv/conv_rewrite.h"
#include "strategy/kernels/conv/two_steps.h"
#include "strategy/kernels/matmul/contraction.h"
#include "strategy/kernels/matmul/index_arithmetic.h"
#include "strategy/kernels/matmul/matmul_kernels.h"

namespace sce::tensor {
namespace {

Expr Below(const Expr& value, int64_t end) { return Binary(Op::kLt, value, IndexConst(end)); }

class Regrouping {
 public:
  explicit Regrouping(const ScheduleContext& context)
      : context_(context),
        conv_(std::get<ConvRegion>(context.region)),
        height_(conv_.axes[1]),
        width_(conv_.axes[2]),
        used_(height_.stride * width_.stride * conv_.in_channels),
        pixel_(RoundUp(used_, 8)),
        row_taps_(CeilDiv(height_.kernel, height_.stride)),
        column_taps_(CeilDiv(width_.kernel, width_.stride)),
        is_patchwise_(row_taps_ * column_taps_ == 1),
        channels_(is_patchwise_ ? pixel_ : RoundUp(column_taps_ * pixel_, kPanelSide)),
        rows_(height_.output + row_taps_ - 1),
        columns_(width_.output + (is_patchwise_ ? 0 : CeilDiv(channels_, pixel_))),
        builder_(context),
        regrouped_(builder_.AddBuffer("regrouped", BufferRole::kScratch, conv_.operand_type,
                                      conv_.batch * rows_ * columns_ * pixel_)) {
    if (ReadsBeyondWindows()) builder_.Flags();
    buffers_.assign(context.buffers.begin(), context.buffers.end());
    buffers_.insert(buffers_.end(), builder_.plan.new_buffers.begin(),
                    builder_.plan.new_buffers.end());
    remaining_ = Remaining();
  }

  ScheduleContext RemainingContext() const {
    return {remaining_, buffers_, context_.target, context_.precision};
  }

  Resolution Resolve(Genes asked) && {
    SwitchOff(asked, {kRegroupInput, kHaloTile});
    if (auto refusal = builder_.AddRegion(Copy())) return *refusal;
    if (auto refusal = builder_.AddRegion(remaining_, asked)) return *refusal;
    builder_.plan.realised = With(builder_.last_added().realised, {kRegroupInput});
    builder_.plan.repairs = builder_.last_added().repairs;
    if (ReadsBeyondWindows()) {
      const ContractRegion product = AsContraction(conv_);
      builder_.plan.kernels.push_back(ScalarMatmulKernel({context_, product, 1, product.stores, 0},
                                                         64, 64, true, builder_.Flags()));
    }
    return std::move(builder_.plan);
  }

 private:
  // There a weight of zero would spread a NaN or an infinity, so the copy raises a flag for those,
  // and a kernel that multiplies only real taps stands by.
  bool ReadsBeyondWindows() const {
    return height_.kernel % height_.stride != 0 || width_.kernel % width_.stride != 0 ||
           channels_ != column_taps_ * pixel_;
  }

  // For a place in a regrouped pixel: the channel, and the row and the column within the square.
  // An input that has its channels apart keeps its rows' neighbours together.
  std::array<Expr, 3> Within(const Expr& place) const {
    const int64_t square = height_.stride * width_.stride;
    const bool apart = !HasChannelsLast(conv_);
    const Expr position = apart ? place % square : place / conv_.in_channels;
    return {apart ? place / square : place % conv_.in_channels, position / width_.stride,
            position % width_.stride};
  }

  Expr OrZero(const std::vector<Expr>& conditions, const Expr& value) const {
    Expr all = IntConst(1, DType::kBool);
    for (const Expr& each : conditions) all = Binary(Op::kAnd, all, each);
    return Select(all, value, FloatConst(0));
  }

  Region Copy() {
    const Shape shape = {conv_.batch, rows_, columns_, pixel_};
    const std::vector<Expr> at = lowering::ExprsOf(lowering::CoordsOf(shape));
    const auto [channel, down, across] = Within(at[3]);
    const Expr row = at[1] * height_.stride + down + -height_.padding;
    const Expr column = at[2] * width_.stride + across + -width_.padding;
    const Expr value =
        OrZero({Below(at[3], used_), Not(Below(row, 0)), Below(row, height_.input),
                Not(Below(column, 0)), Below(column, width_.input)},
               SubstituteVars(conv_.input, std::array{at[0], channel, IndexConst(0), row, column}));
    MapRegion copy{
        shape, {{regrouped_, lowering::Flatten(lowering::CoordsOf(shape), shape).expr(), value}}};
    if (ReadsBeyondWindows()) {
      const Expr finite = Binary(Op::kLt, Call("abs", DType::kF32, {value}),
                                 FloatConst(std::numeric_limits<double>::infinity()));
      copy.stores.push_back(
          {builder_.Flags(), IndexConst(0), IntConst(1, DType::kI32), Not(finite)});
    }
    Region region = copy;
    lowering::SimplifyCoordinates(region);
    return region;
  }

  ConvRegion Remaining() const {
    ConvRegion conv = conv_;
    conv.in_channels = channels_;
    conv.axes[1] = {.input = rows_, .output = height_.output, .kernel = row_taps_};
    // One more than it needs, so that it is not taken for a matrix, whose rows follow each other.
    conv.axes[2] = {.input = width_.output + !is_patchwise_, .output = width_.output};
    const Expr channel = Var(1, channels_);
    const Expr pixel =
        (Var(0, conv.batch) * rows_ + Var(3, rows_)) * columns_ + Var(4, conv.axes[2].input);
    conv.input = Load(regrouped_, conv.operand_type, pixel * pixel_ + channel);
    const auto [own, down, across] = Within(channel % pixel_);
    const Expr row = Var(3, row_taps_) * height_.stride + down;
    const Expr column = channel / pixel_ * width_.stride + across;
    conv.weight = OrZero(
        {Below(channel % pixel_, used_), Below(row, height_.kernel), Below(column, width_.kernel)},
        SubstituteVars(conv_.weight,
                       std::array{Var(0, conv.out_channels), own, IndexConst(0), row, column}));
    return conv;
  }

  const ScheduleContext& context_;
  const ConvRegion& conv_;
  const WindowAxis height_;
  const WindowAxis width_;
  const int64_t used_;   // Of a regrouped pixel's values.
  const int64_t pixel_;  // With their padding.
  const int64_t row_taps_;
  const int64_t column_taps_;
  const bool is_patchwise_;  // Its windows do not overlap.
  const int64_t channels_;
  const int64_t rows_;
  const int64_t columns_;
  PlanBuilder builder_;
  const int regrouped_;
  std::vector<Buffer> buffers_;
  Region remaining_;
};

}  // namespace

bool RegroupingApplies(const ScheduleContext& context) {
  const auto& conv = std::get<ConvRegion>(context.region);
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.dilation == 1 && axis.stride <= axis.kernel;
  };
  return SizeOf(conv.operand_type) == 2 && TensorCoresTake(context.target, conv.operand_type) &&
         !conv.transposed && conv.groups == 1 && conv.axes[0].input == 1 &&
         conv.axes[0].output == 1 && conv.axes[0].kernel == 1 &&
         std::ranges::all_of(conv.axes, is_plain) &&
         !(HasChannelsLast(conv) && conv.in_channels % 8 == 0) &&
         StrideAlong(conv.stores[0].offset, 1) == 1 && CombiningStore(conv.stores) == nullptr &&
         !TwoSteps::AreNeeded(conv) && !conv.depthwise;
}

std::vector<TechniqueSpec> RegroupedTechniques(const ScheduleContext& context) {
  return ConvTechniques(Regrouping(context).RemainingContext());
}

std::vector<Genes> RegroupedSeeds(const ScheduleContext& context) {
  std::vector<Genes> seeds = ImplicitSeeds(Regrouping(context).RemainingContext());
  std::erase_if(seeds, [](const Genes& genes) { return !IsOn(genes, kDirectCopy); });
  seeds.resize(std::min<size_t>(seeds.size(), 4));
  for (Genes& genes : seeds) SwitchOn(genes, {kRegroupInput});
  return seeds;
}

Resolution ResolveRegrouped(const ScheduleContext& context, const Genes& asked) {
  return Regrouping(context).Resolve(asked);
}

}  // namespace sce::tensor
