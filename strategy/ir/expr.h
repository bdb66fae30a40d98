// Scalar expressions over a region's coordinates. Views, broadcasts and padding are index
// arithmetic inside them. Nodes are immutable and may be shared between threads.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "strategy/ir/dtype.h"
#include "strategy/ir/extent.h"

namespace sce {

enum class Op : uint8_t {
  kConst,
  kVar,     // Coordinate number `id`.
  kInput,   // Value number `id` that the skeleton supplies: an accumulator, a cached element.
  kLoad,    // Element args[0] of buffer `id`, widened to its ComputeType.
  kCast,    // To `type`.
  kSelect,  // args[0] ? args[1] : args[2]. Loads in the branch not taken must not be executed.
  kCall,    // The function sce::math::`name` of strategy/device/math.cuh.
  kAdd,
  kSub,
  kMul,
  kDiv,       // Of floats.
  kFloorDiv,  // Of integers, rounding down.
  kMod,       // Of integers, with the divisor's sign.
  kMin,       // NaN wins, as in PyTorch.
  kMax,
  kEq,
  kNe,
  kLt,
  kLe,
  kAnd,  // Logical on booleans, bitwise on integers.
  kOr,
  kNot,
  kSize,  // An index that is the same throughout a call: `extent`, which varies.
};

// Inclusive bounds of an index expression. One that data decides has bounds of +-kUnbounded.
struct Interval {
  int64_t min;
  int64_t max;
};

struct Node;
using Expr = std::shared_ptr<const Node>;

// `type` is never an 8-bit or 16-bit float: those exist only in memory.
struct Node {
  Op op;
  DType type;
  std::vector<Expr> args;
  int id = 0;
  int64_t integer = 0;  // An integer or boolean constant's value.
  Extent extent;        // Of a kVar or a kSize.
  double real = 0;      // A float constant's value.
  std::string name;
  uint64_t hash = 0;  // Structural, and the same in every process.
  Interval bounds = {-kUnbounded, kUnbounded};
  Extent least, most;      // The same within one call.
  uint32_t symbols = 0;    // A bit for each that it or a node below depends on.
  bool uses_data = false;  // Whether it or a node below is a kLoad, a kInput or an index check.
};

// The builders fold constants and simplify index arithmetic, using the coordinates' extents:
// a coordinate of extent 1 is the constant 0. They throw std::logic_error on mismatched types.
Expr IndexConst(Extent value);
Expr IntConst(int64_t value, DType type);
Expr FloatConst(double value, DType type = DType::kF32);
Expr Var(int id, Extent extent);
Expr Input(int id, DType type);
Expr Load(int buffer, DType stored, Expr offset);
// To a narrower float than float32, it rounds to that type and stays float32.
Expr Cast(Expr value, DType type);
Expr Select(Expr condition, Expr if_true, Expr if_false);
Expr Call(std::string name, DType type, std::vector<Expr> args);
Expr Binary(Op op, Expr a, Expr b);  // The operands have one type.
Expr Not(Expr value);
// `value`. Evaluating it ends the kernel with an error unless `in_range` holds.
Expr CheckIndex(Expr in_range, Expr value);
bool IsIndexCheck(const Node& node);
// The distinct index checks in `expr`.
std::vector<Expr> IndexChecksOf(const Expr& expr);

bool Equal(const Expr& a, const Expr& b);
std::string ToString(const Expr& expr);

// Rebuilds `expr`, replacing each node for which `rule` returns an expression instead of null.
// Replacements are not visited again.
Expr Rewrite(const Expr& expr, const std::function<Expr(const Expr&)>& rule);
// Rebuilds `expr` from its leaves, replacing each node, once it has its new operands, by what
// `rule` returns for it.
Expr RewriteUpwards(const Expr& expr, const std::function<Expr(const Expr&)>& rule);
// Replaces coordinate i by values[i].
Expr SubstituteVars(const Expr& expr, std::span<const Expr> values);
// Replaces every input by `value`.
Expr SubstituteInput(const Expr& expr, const Expr& value);
bool UsesInput(const Expr& expr);
// The distinct nodes with operator `op`, operands before their users.
std::vector<Expr> Collect(const Expr& expr, Op op);
bool UsesVar(const Expr& expr, int id);

Interval BoundsOf(const Expr& index);
// Whether 0 <= index < end, as far as that can be shown.
bool LiesBelow(const Expr& index, Extent end);
// The value of a kSize, or of an index that is a constant.
std::optional<Extent> ExtentIn(const Expr& index);

// How `index` moves when coordinate `id` grows by one, if that is the same everywhere.
std::optional<Extent> StrideAlong(const Expr& index, int id);
// How far that is, for choices and estimates; `otherwise` if it is not the same everywhere. A
// stride that varies is never zero or one.
int64_t DistanceAlong(const Expr& index, int id, int64_t otherwise);
// Whether `index` provably stays the same along each aligned run of `length` values of coordinate
// `id`.
bool IsConstantInRuns(const Expr& index, int id, int64_t length);
// A number that divides every value of `index`; 0 if it is always zero.
int64_t DivisorOf(const Expr& index);

}  // namespace sce
