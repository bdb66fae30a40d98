#include "strategy/ir/half_intermediates.h"

#include <limits>
#include <map>
#include <set>

#include "strategy/ir/lowering/stage.h"

namespace sce {
namespace half_intermediates {
namespace {

using lowering::Scalar;

// Those of the region's operands that are one load and nothing else.
std::vector<Expr*> PlainOperands(Region& region) {
  std::vector<Expr*> operands;
  if (auto* product = std::get_if<ContractRegion>(&region)) operands = {&product->a, &product->b};
  if (auto* conv = std::get_if<ConvRegion>(&region)) operands = {&conv->input};
  std::erase_if(operands, [](const Expr* operand) {
    return (*operand)->op != Op::kLoad || (*operand)->args[0]->uses_data;
  });
  return operands;
}

std::set<int> OnlyOperands(const Program& program, const std::set<int>& left_out) {
  std::set<int> operands;
  std::set<int> others;
  for (size_t i = 0; i < program.regions.size(); ++i) {
    Region region = program.regions[i];
    const bool stays = !left_out.empty() && left_out.contains(program.anchors.at(i));
    for (Expr* operand : stays ? std::vector<Expr*>() : PlainOperands(region)) {
      operands.insert((*operand)->id);
      *operand = nullptr;
    }
    for (const int id : BuffersRead(region)) others.insert(id);
    if (const auto* fallback = std::get_if<FallbackRegion>(&region)) {
      others.insert(fallback->writes.begin(), fallback->writes.end());
    }
  }
  std::erase_if(operands, [&](int id) {
    const Buffer& buffer = program.buffers[id];
    return others.contains(id) || buffer.role != BufferRole::kScratch || buffer.type != DType::kF32;
  });
  return operands;
}

// Leaves `wide` only the values that its twin cannot hold.
Store TwinOf(Store& wide, int twin) {
  const Scalar size = Math("abs", Scalar(wide.value));
  const Scalar fits = Eq(size, 0) | ((0x1p-14 <= size) & (size <= 65504.0));
  wide.guard = Not(fits.expr());
  return {twin, wide.offset,
          Where(fits, wide.value, std::numeric_limits<double>::quiet_NaN()).expr()};
}

}  // namespace
}  // namespace half_intermediates

bool HalveIntermediates(Program& program, const std::set<int>& left_out) {
  std::map<int, int> twins;
  for (const int id : half_intermediates::OnlyOperands(program, left_out)) {
    twins[id] = static_cast<int>(program.buffers.size());
    const Buffer wide = program.buffers[id];
    program.buffers.push_back(
        {"half_" + wide.name, wide.role, DType::kF16, wide.elements, -1, wide.constant});
  }
  for (Region& region : program.regions) {
    for (Expr* operand : half_intermediates::PlainOperands(region)) {
      if (!twins.contains((*operand)->id)) continue;
      const Expr half = Load(twins[(*operand)->id], DType::kF16, (*operand)->args[0]);
      *operand = Select(Call(std::string(kIsEscape), DType::kBool, {half}), *operand, half);
    }
    for (std::vector<Store>* stores : lowering::StoreListsOf(region)) {
      for (size_t i = stores->size(); i-- > 0;) {
        Store& store = (*stores)[i];
        if (!twins.contains(store.buffer)) continue;
        Store twin = half_intermediates::TwinOf(store, twins[store.buffer]);
        // The twin takes its place, since schedulers go by a region's first store.
        std::swap(store, twin);
        stores->push_back(std::move(twin));
      }
    }
  }
  return !twins.empty();
}

}  // namespace sce
