#include "strategy/kernels/row/expressions.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <unordered_set>

namespace sce::row {
namespace {

// An upper bound: the span of the offsets, or the number of distinct coordinates if that is less.
double TouchedElements(const Expr& offset, const Buffer& buffer) {
  double elements = 1;
  for (const Expr& var : Collect(offset, Op::kVar)) elements *= static_cast<double>(var->extent);
  return std::min(elements, static_cast<double>(buffer.elements));
}

double CountInstructions(const Expr& expr, std::unordered_set<uint64_t>& seen) {
  if (expr->args.empty() || expr->op == Op::kLoad || !seen.insert(expr->hash).second) return 0;
  double count = expr->op == Op::kCall || expr->op == Op::kDiv ? 10 : 1;
  for (const Expr& arg : expr->args) count += CountInstructions(arg, seen);
  return count;
}

}  // namespace

std::vector<Expr> Unflatten(const Expr& flat, std::span<const Extent> extents) {
  std::vector<Expr> coordinates(extents.size());
  Expr rest = flat;
  for (size_t i = extents.size(); i-- > 0;) {
    const Expr extent = IndexConst(extents[i] == 0 ? Extent(1) : extents[i]);
    coordinates[i] = i == 0 ? rest : Binary(Op::kMod, rest, extent);
    rest = Binary(Op::kFloorDiv, rest, extent);
  }
  return coordinates;
}

int Find(std::span<const Expr> list, const Expr& expr) {
  for (size_t i = 0; i < list.size(); ++i) {
    if (Equal(list[i], expr)) return static_cast<int>(i);
  }
  return -1;
}

void AppendNew(std::vector<Expr>& list, const Expr& expr) {
  if (Find(list, expr) < 0) list.push_back(expr);
}

bool UsesVars(const Expr& expr, int first, int last) {
  return std::ranges::any_of(Collect(expr, Op::kVar),
                             [&](const Expr& var) { return var->id >= first && var->id <= last; });
}

Store Transform(const Store& store, const std::function<Expr(const Expr&)>& change) {
  return {store.buffer, change(store.offset), change(store.value),
          store.guard ? change(store.guard) : nullptr};
}

Expr GuardedValue(const Store& store) {
  if (!store.guard) return store.value;
  return Select(store.guard, store.value, Cast(IntConst(0, DType::kI32), store.value->type));
}

std::vector<Access> AccessesOf(std::span<const Expr> values, std::span<const Store> stores,
                               std::span<const Buffer> buffers) {
  std::vector<Expr> loads;
  const auto collect = [&](const Expr& value) {
    for (const Expr& load : Collect(value, Op::kLoad)) AppendNew(loads, load);
  };
  for (const Expr& value : values) collect(value);
  for (const Store& store : stores) collect(GuardedValue(store));

  std::vector<Access> accesses;
  const auto add = [&](const Expr& offset, const Buffer& buffer, bool is_store) {
    const int size = SizeOf(buffer.type);
    accesses.push_back({offset, size, size * TouchedElements(offset, buffer), is_store});
  };
  for (const Expr& load : loads) add(load->args[0], buffers[load->id], false);
  for (const Store& store : stores) add(store.offset, buffers[store.buffer], true);
  return accesses;
}

double ContiguousBytes(std::span<const Access> accesses, int var) {
  double bytes = 0;
  for (const Access& access : accesses) {
    if (DistanceAlong(access.offset, var, 0) == 1) bytes += access.bytes;
  }
  return bytes;
}

const Access* AlignmentLeader(std::span<const Access> accesses, int var) {
  const Access* leader = nullptr;
  const auto weight = [](const Access& access) { return access.bytes * (access.is_store ? 4 : 1); };
  for (const Access& access : accesses) {
    if (StrideAlong(access.offset, var) != 1) continue;
    if (!Collect(access.offset, Op::kLoad).empty() || UsesInput(access.offset)) continue;
    if (leader == nullptr || weight(access) > weight(*leader)) leader = &access;
  }
  return leader;
}

Expr AtStart(const Expr& offset, int var) {
  return Rewrite(offset, [&](const Expr& node) {
    return node->op == Op::kVar && node->id == var ? IndexConst(0) : nullptr;
  });
}

Expr DistanceToAlignment(const Expr& offset, int alignment) {
  const Expr step = IndexConst(alignment);
  const Expr past = Binary(Op::kMod, offset, step);
  return Cast(Binary(Op::kMod, Binary(Op::kSub, step, past), step), DType::kI32);
}

double InstructionCount(std::span<const Expr> values) {
  std::unordered_set<uint64_t> seen;
  double count = 0;
  for (const Expr& value : values) count += CountInstructions(value, seen);
  return count;
}

std::string DeviceType(DType type) {
  switch (ComputeType(type)) {
    case DType::kBool:
      return "bool";
    case DType::kU8:
      return "unsigned char";
    case DType::kI8:
      return "signed char";
    case DType::kI16:
      return "short";
    case DType::kI32:
      return "int";
    case DType::kI64:
      return "long long";
    case DType::kF32:
      return "float";
    case DType::kF64:
      return "double";
    case DType::kIndex:
      return "Index";
    default:
      throw std::logic_error("16-bit floats exist only in memory");
  }
}

std::string DeviceTypes(std::span<const Expr> values) {
  std::string list;
  for (const Expr& value : values) list += (list.empty() ? "" : ", ") + DeviceType(value->type);
  return "row::Types<" + list + ">";
}

std::vector<DType> TypesOf(std::span<const Expr> values) {
  std::vector<DType> types;
  for (const Expr& value : values) types.push_back(value->type);
  return types;
}

}  // namespace sce::row
