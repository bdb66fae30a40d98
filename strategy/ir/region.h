// A region is one anchor operator with the pointwise work before and after it fused in.
// Each kind says how it numbers the coordinates (kVar) and inputs (kInput) of its expressions.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "strategy/ir/expr.h"

namespace sce {

// How the values that share an offset are merged into a zeroed buffer, in any order.
enum class Combiner : uint8_t {
  kNone,
  kSum,
  kMax,      // As int32 keys, which the function from_ordered_bits turns back into floats.
  kMoments,  // The sum at twice the offset, and the sum of squares after it, in float64.
};

// buffer[offset] = value, narrowed to the buffer's type, wherever `guard` is null or true.
struct Store {
  int buffer;
  Expr offset;
  Expr value;
  Expr guard;
  // One store of a product or a convolution can have a combiner: a reduction in its epilogue.
  // A map's can have kSum or kMax: a scatter.
  Combiner combiner = Combiner::kNone;
  int ways = 1;  // A combiner's buffer is this many equal parts, and a value may go to any of them.
};

// Coordinates follow `extents`. Dimensions are merged where every access allows it, and the last
// is the one along which the first store is contiguous. There is at least one.
struct MapRegion {
  Shape extents;
  std::vector<Store> stores;
};

// kArgMax and kArgMin give the first such position, as an int64 over the flattened reduced range.
enum class ReduceOp : uint8_t { kSum, kProd, kMax, kMin, kArgMax, kArgMin };

struct Reduction {
  ReduceOp op;
  Expr value;  // May use Input(j), the result of an earlier reduction j.
};

// Reductions over the same rows, and what is made of them: a sum, a softmax, a norm, a loss.
// Coordinates follow `outer`, then `reduced`; each has at least one, merged and ordered by falling
// stride. Input(j) is the result of reduction j.
struct RowRegion {
  Shape outer;
  Shape reduced;
  std::vector<Reduction> reductions;
  std::vector<Store> row_stores;      // Once a row; outer coordinates only.
  std::vector<Store> element_stores;  // Once an element.
  // Sums down the columns, taken in the same pass, as a norm's backward needs for its weights. With
  // these there is one coordinate of each sort, and the reductions are sums that use no other.
  std::vector<Expr> column_terms;
  std::vector<Store> column_stores;  // Once a column, with Input(j) as the sum of term j.
};

// An inclusive scan. Coordinates follow `outer` (at least one), then the position in scan order.
// In `stores`, Input(0) is the scanned value at that position.
struct ScanRegion {
  Shape outer;
  Extent length;
  ReduceOp op;
  Expr value;
  std::vector<Store> stores;
};

// The sum, for each place, of the terms of the writers that name it, as in index_add. `value` is
// over (outer, writer, inner), and `stores` over (outer, place, inner), with the sum as Input(0).
struct SegmentRegion {
  int64_t outer;
  int64_t places;
  int64_t inner;
  int64_t writers;
  Expr place;     // Of a writer. It always lies among the places.
  Expr in_range;  // Whether the writer's index really does. It is an error if not.
  Expr value;
  std::vector<Store> stores;
};

// Output position o and tap k read input position o * stride + k * dilation - padding. In a
// transposed convolution that formula, with an input position for o, gives the output position.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;

  bool IsPointwise() const { return kernel == 1 && stride == 1 && padding == 0 && input == output; }
};
// Depth, height, width. Fewer dimensions leave the first axes at their defaults.
using WindowAxes = std::array<WindowAxis, 3>;

// Pooling and depthwise convolution: a window reduced within each plane. Taps outside the input
// are skipped. `input` is over (n, c, input d, h, w), where c is the output's channel; `weight`,
// null for pooling, over (c, tap d, h, w); `stores` over (n, c, output d, h, w), with the result as
// Input(0).
struct WindowRegion {
  Extent batch;
  int64_t channels;
  WindowAxes axes;
  ReduceOp op;  // kSum or kMax.
  Expr input;
  Expr weight;
  std::vector<Store> stores;
};

// Another product of a ContractRegion's first operand. One without stores is a gate: it is the only
// sibling, it has the region's own n, and the region's own stores take its sum as Input(1).
struct Sibling {
  Extent n;
  Expr b;
  std::vector<Store> stores;
};
inline constexpr size_t kMostSiblings = 2;
// The steps of k that share a scale in block-scaled FP8.
inline constexpr int64_t kScaleBlock = 128;

// Batched matrix product. `a` is over (batch, m, k), `b` over (batch, n, k), and `stores` over
// (batch, m, n), with the product as Input(0). The first store's offset moves least along n.
struct ContractRegion {
  Extent batch;
  Extent m;
  Extent n;
  Extent k;
  DType operand_type;  // The operator's own type. Operands fit a narrow one exactly, or are FP8
                       // values times the scales of their blocks.
  Expr a;
  Expr b;
  std::vector<Store> stores;
  std::vector<Sibling> siblings;

  bool IsGated() const { return !siblings.empty() && siblings[0].stores.empty(); }
  Extent AllColumns() const {
    Extent columns = n;
    for (const Sibling& sibling : siblings) columns += sibling.n;
    return columns;
  }
};

// Windows of a convolution's outputs that neither overlap nor pad, and leave no output over.
// `value` is over (n, output channel), with the convolution's sum as Input(0).
struct ConvPool {
  std::array<int64_t, 3> window;
  ReduceOp op;  // kSum or kMax.
  Expr value;
};

// Reductions over all the output channels of each position, as for a softmax. `value` is as in
// ConvPool. The reductions and the stores take it as Input(0), and result j as Input(1 + j).
struct ChannelRows {
  static constexpr size_t kMostReductions = 3;

  Expr value;
  std::vector<Reduction> reductions;  // kSum or kMax, over (n, output channel).
};

// The parts of a pointwise convolution's input, where that is a depthwise convolution with a stride
// of one. They are as in a WindowRegion, and `value` is what it would store.
struct ConvDepthwise {
  static constexpr int64_t kMostTaps = 3;  // Along the height, and along the width.

  WindowAxes axes;
  Expr input;
  Expr weight;
  Expr value;
};

// `input` is over (n, channel, d, h, w), `weight` over (output channel, channel within its group,
// tap d, h, w) whether transposed or not, and `stores` over (n, output channel, d, h, w), with the
// sum as Input(0). A bias is part of the stores. With a pool, d, h and w count its windows, and
// Input(0) is a window's result. It has at most one of a pool, rows and a store with a combiner.
struct ConvRegion {
  Extent batch;
  int64_t in_channels;
  int64_t out_channels;
  int64_t groups;
  bool transposed;
  WindowAxes axes;
  DType operand_type;
  Expr input;
  Expr weight;
  std::vector<Store> stores;
  std::optional<ConvPool> pool;
  std::optional<ChannelRows> rows;
  std::optional<ConvDepthwise> depthwise;  // `input` spells the same out, tap by tap.
  // Such values can lie any number of octaves apart, however tame the exponents are.
  bool input_is_exponential = false;

  // What the stores are over.
  Shape Written() const;
};

// Whether its input is 16-bit values in memory, with neighbouring channels side by side.
bool HasChannelsLast(const ConvRegion& conv);
// Whether `value`, of a convolution's stores, is a float32 that no position and no index check
// enters.
bool IsOfChannel(const Expr& value);

// softmax(score(query . key)) . values, with the softmax over the keys. `query` is over (batch,
// query, depth), `key` over (batch, key, depth) and `values` over (batch, value depth, key).
// `score` is over (batch, query, key) and `stores` over (batch, query, value depth), each with its
// product as Input(0).
struct AttentionRegion {
  Extent batch;
  Extent queries;
  Extent keys;
  int64_t depth;
  int64_t value_depth;
  DType operand_type;
  Expr query;
  Expr key;
  Expr score;
  bool zero_masked_rows;  // Whether a row of scores that are all minus infinity gives 0, or NaN.
  Expr values;
  std::vector<Store> stores;
  // Over (batch, query), with the logarithm of the sum of the scores' exponentials as Input(0).
  std::vector<Store> total_stores;
  bool has_softmax = true;  // Without one, the scores themselves are the weights.
};

// The gradients of attention. With the weights p = exp(score - log_total), and the slopes
// s = p * (incoming . values - expected), that of the queries is s times the keys, that of the keys
// s times the queries, and that of the values p times `incoming`, which is the result's gradient.
// The four operands and the stores are over (batch, row, depth), `score` is as in AttentionRegion,
// and `log_total` and `expected` are over (batch, query). A log_total of -inf gives weights of
// zero.
struct AttentionGradientRegion {
  enum class Of : uint8_t { kQueries, kKeys, kValues };
  struct Gradient {
    Of of;
    std::vector<Store> stores;
  };

  Extent batch;
  Extent queries;
  Extent keys;
  int64_t depth;
  int64_t value_depth;
  DType operand_type;
  Expr query;
  Expr key;
  Expr values;
  Expr incoming;
  Expr score;
  Expr log_total;
  Expr expected;
  std::vector<Gradient> gradients;  // At most one of each.

  Shape ShapeOf(Of of) const {
    return {batch, of == Of::kQueries ? queries : keys, of == Of::kValues ? value_depth : depth};
  }
  // The attention itself, as far as its sizes and its scores go.
  AttentionRegion Forward() const {
    return {batch, queries, keys, depth, value_depth, operand_type, query, key, score};
  }
};

// The deepest queries and values of which a warp can hold 16 rows.
inline constexpr int64_t kDeepestHeadInRegisters = 256;

enum class Cell : uint8_t { kTanh, kRelu, kGru, kLstm };

// The loop over time of one recurrent layer, whose second direction goes backwards. `gates`, the
// share of the layer's input, is over (step, batch, direction, gate, unit), `weights` over
// (direction, gate, unit, unit of the last state), `bias` over (direction, gate, unit), and
// `initial` over (state, direction, batch, unit). `stores` are over Written(), with the state as
// Input(0). An LSTM's second state is its cell, whose last value is written as one more step.
struct RecurrenceRegion {
  Cell cell;
  Extent steps;
  Extent batch;
  int64_t directions;
  int64_t units;
  Expr gates;
  Expr weights;
  Expr bias;
  Expr initial;
  std::vector<Store> stores;

  int64_t Gates() const { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }
  int64_t States() const { return cell == Cell::kLstm ? 2 : 1; }
  Shape Written() const { return {steps + States() - 1, batch, directions, units}; }
};

// An operator with no lowering. PyTorch runs it, and the result names it.
struct FallbackRegion {
  std::string op;
  std::string call_json;  // Its arguments and results, with tensors as views of buffers.
  std::vector<int> reads;
  std::vector<int> writes;
  Shape formulas;  // The sizes in the call that vary.
};

using Region = std::variant<MapRegion, RowRegion, ScanRegion, WindowRegion, ContractRegion,
                            ConvRegion, AttentionRegion, SegmentRegion, RecurrenceRegion,
                            AttentionGradientRegion, FallbackRegion>;

// "map", "row", "scan", "window", "contract", "conv", "attention", "segment", "recurrence",
// "attention_gradient" or "fallback".
std::string_view KindOf(const Region& region);
// Every expression in the region, the parts of its stores included.
std::vector<Expr> ExpressionsOf(const Region& region);
// The buffers that it reads and writes, ascending.
std::vector<int> BuffersRead(const Region& region);
std::vector<int> BuffersWritten(const Region& region);

std::vector<Store> SubstituteVarsInStores(std::vector<Store> stores, std::span<const Expr> values);

// Null if none of `stores` has a combiner.
const Store* CombiningStore(const std::vector<Store>& stores);

// The logarithm of a row's sum of exponentials, from its largest score and its sum relative to
// that.
Expr LogTotal(const Expr& top, const Expr& sum);

// The softmax of `score` over rows of `length`, written densely to `buffer`.
RowRegion SoftmaxRows(const Shape& outer, Extent length, const Expr& score, int buffer,
                      bool zero_masked_rows);

}  // namespace sce
