#include <gtest/gtest.h>

#include <random>

#include "strategy/ir/lowering/scalar.h"
#include "tests/support/kernel_check.h"

namespace sce::test {
namespace {

Program RecurrentLayer(RecurrenceRegion layer, DType type) {
  Program program;
  const auto dense = [&](const char* name, BufferRole role, const Shape& shape) {
    program.buffers.push_back({name, role, type, Volume(shape)});
    return lowering::Flatten(lowering::CoordsOf(shape), shape).expr();
  };
  const auto input = [&](const char* name, const Shape& shape) {
    const auto buffer = static_cast<int>(program.buffers.size());
    return Load(buffer, type, dense(name, BufferRole::kInput, shape));
  };
  const int64_t ways = layer.directions, gates = layer.Gates(), units = layer.units;
  layer.gates = input("gates", {layer.steps, layer.batch, ways, gates, units});
  layer.weights =
      Binary(Op::kMul, input("weights", {ways, gates, units, units}), FloatConst(0.125));
  layer.bias = input("bias", {ways, gates, units});
  layer.initial = input("initial", {layer.States(), ways, layer.batch, units});
  layer.stores = {
      {4, dense("states", BufferRole::kOutput, layer.Written()), Input(0, DType::kF32)}};
  program.regions = {layer};
  return program;
}

TEST(Recurrence, RandomLayersAndGenesMatchTheInterpreter) {
  for (int seed = 0; seed < 12; ++seed) {
    std::mt19937_64 random(seed);
    const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
    const Program program =
        RecurrentLayer({static_cast<Cell>(seed % 4), 1 + below(5), 1 + below(5), 1 + below(2),
                        seed % 2 == 0 ? 1 + below(50) : 4 + 4 * below(12)},
                       seed % 5 == 0 ? DType::kBF16 : DType::kF32);
    Genes genes = {{"sequence_tile", {{"rows", 1 << below(4)}, {"lanes", 2 << below(5)}}}};
    if (seed % 3 != 0) genes["shared_state"]["blocks"] = 2 << below(3);
    if (below(2) == 0) genes["held_weights"];
    const ProgramPlan plan = PlanFor(program, genes);
    EXPECT_TRUE(EmulatesCorrectly(plan)) << seed << ": " << ToString(plan.regions[0].realised);
    if (seed < 3) {
      EXPECT_TRUE(
          std::holds_alternative<CompiledProgram>(Compiler().Compile(plan, Backend::kCuda)));
    }
  }
}

}  // namespace
}  // namespace sce::test
