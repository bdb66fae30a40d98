// Questions about expressions that the row and scan schedulers both ask.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "strategy/ir/program.h"

namespace sce::row {

// The coordinates of element number `flat` in a row-major box of `extents`.
std::vector<Expr> Unflatten(const Expr& flat, std::span<const Extent> extents);

// Where `list` has an expression equal to `expr`, or -1.
int Find(std::span<const Expr> list, const Expr& expr);
void AppendNew(std::vector<Expr>& list, const Expr& expr);
// Whether it uses one of the coordinates `first` to `last`, inclusive.
bool UsesVars(const Expr& expr, int first, int last);

// Applies `change` to each expression of the store.
Store Transform(const Store& store, const std::function<Expr(const Expr&)>& change);
// The store's value, computed only where its guard holds.
Expr GuardedValue(const Store& store);

// One load or store, with the memory that it touches over all of its coordinates.
struct Access {
  Expr offset;
  int element_bytes;
  double bytes;
  bool is_store;
};
// The distinct loads in `values` and `stores`, then the stores.
std::vector<Access> AccessesOf(std::span<const Expr> values, std::span<const Store> stores,
                               std::span<const Buffer> buffers);
// The memory of the accesses that step to a neighbouring element along coordinate `var`.
double ContiguousBytes(std::span<const Access> accesses, int var);
// The access that vectors along `var` should be aligned to, or null: a store if possible, since
// the cache absorbs misaligned loads but not misaligned stores.
const Access* AlignmentLeader(std::span<const Access> accesses, int var);
// `offset` where coordinate `var` is zero.
Expr AtStart(const Expr& offset, int var);
// How many elements lie between `offset` and the next multiple of `alignment`, as an int32.
Expr DistanceToAlignment(const Expr& offset, int alignment);

// Roughly the instructions that evaluating all of `values` takes, addresses aside.
double InstructionCount(std::span<const Expr> values);
// The type's name in device code.
std::string DeviceType(DType type);
// "row::Types<...>" of the expressions' types.
std::string DeviceTypes(std::span<const Expr> values);
std::vector<DType> TypesOf(std::span<const Expr> values);

}  // namespace sce::row
