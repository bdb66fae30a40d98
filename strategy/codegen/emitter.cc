#include "strategy/codegen/emitter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <set>
#include <stdexcept>

#include "strategy/codegen/functor_emitter.h"
#include "strategy/codegen/spelling.h"
#include "strategy/codegen/written_source.h"

namespace sce::codegen {
namespace {

BufferUses UsesOf(const KernelPlan& plan, std::span<const Buffer> buffers, bool by_position) {
  BufferUses uses;
  const auto note_loads = [&](const Expr& expr) {
    for (const Expr& load : Collect(expr, Op::kLoad)) uses[load->id].read = true;
  };
  for (const Functor& functor : plan.functors) {
    for (const Expr& result : functor.results) note_loads(result);
    for (const Store& store : functor.stores) {
      uses[store.buffer].written = true;
      for (const Expr& part : {store.offset, store.value, store.guard}) note_loads(part);
    }
  }
  if (plan.only_if) uses[*plan.only_if].bound = true;
  std::set<std::string> taken;
  for (const BufferBinding& binding : plan.bindings) {
    uses[binding.buffer].bound = true;
    taken.insert(binding.name);
  }
  int position = 0;
  for (auto& [id, use] : uses) {
    if (id < 0 || id >= std::ssize(buffers)) {
      throw std::logic_error(
          fmt::format("a plan for {} uses buffer {} of {}", plan.skeleton, id, buffers.size()));
    }
    use.buffer = &buffers[id];
    use.member = by_position ? fmt::format("buffer{}", position++) : Identifier(use.buffer->name);
    while (!taken.insert(use.member).second) use.member += "_buffer";
  }
  return uses;
}

// Skeletons step past the end by a tile or a grid before they test an index, hence the margin.
bool NeedsWideIndex(const KernelPlan& plan, const BufferUses& uses) {
  constexpr double kLargest = 0x1p31 - 0x1p26;
  for (const Functor& functor : plan.functors) {
    double points = 1;
    for (const Extent extent : functor.extents) points *= static_cast<double>(extent.most());
    if (points > kLargest && points < kUnbounded)
      points = static_cast<double>(Volume(functor.extents).most());
    if (points > kLargest) return true;
    for (const Expr& result : functor.results) {
      if (result->type == DType::kIndex && IsWide(result)) return true;
    }
  }
  return static_cast<double>(plan.blocks.most()) * plan.threads > kLargest ||
         std::any_of(uses.begin(), uses.end(), [&](const auto& use) {
           return static_cast<double>(use.second.buffer->elements.most()) > kLargest;
         });
}

std::string PointerType(const BufferUse& use) {
  return fmt::format("{}{}*{}", use.Constant() ? "const " : "", TypeName(use.buffer->type),
                     use.Independent() ? " __restrict__" : "");
}

uint32_t SymbolsOf(const KernelPlan& plan) {
  uint32_t symbols = 0;
  const auto note = [&](const Expr& expr) { symbols |= expr ? expr->symbols : 0; };
  for (const Constant& constant : plan.constants) symbols |= constant.value.symbols();
  for (const Functor& functor : plan.functors) {
    std::ranges::for_each(functor.results, note);
    for (const Store& store : functor.stores) {
      for (const Expr& part : {store.offset, store.value, store.guard}) note(part);
    }
  }
  return symbols;
}

// The members of Args that give the values of the constants that vary.
std::string ValuesOf(const KernelPlan& plan) {
  std::string text;
  for (const Constant& constant : plan.constants) {
    if (!constant.value.varies()) continue;
    const Expr size = IndexConst(constant.value);
    text += fmt::format("    SCE_DEVICE {} value({}) const {{ return {}; }}\n", TypeOf(size),
                        constant.name.substr(1) + "Extent", SizeText(size, "size"));
  }
  return text;
}

std::string ConstantsOf(const KernelPlan& plan) {
  std::string text;
  for (const auto& [name, value, is_flag] : plan.constants) {
    if (value.varies()) {
      text += fmt::format(
          "  enum class {0}Extent : int64_t {{ kMost = {1}, kDivisor = {2} }};\n"
          "  static constexpr {0}Extent k{0}{{}};\n",
          name.substr(1), value.most(), value.divisor());
      continue;
    }
    const Expr constant = IntConst(value.hint(), is_flag ? DType::kBool : DType::kIndex);
    text +=
        fmt::format("  static constexpr {} {} = {};\n", TypeOf(constant), name, Literal(constant));
  }
  for (const auto& [name, type] : plan.types) text += fmt::format("  using {} = {};\n", name, type);
  for (const Table& table : plan.tables) {
    text += fmt::format("  static SCE_DEVICE constexpr int {0}(int i) {{ return {0}_table[i]; }}\n",
                        table.name);
  }
  return text;
}

}  // namespace
}  // namespace sce::codegen

namespace sce {

KernelSource EmitKernel(const KernelPlan& plan, std::span<const Buffer> buffers,
                        const std::string& suffix) {
  if (plan.written) return EmitWritten(plan, suffix);
  const codegen::BufferUses uses = codegen::UsesOf(plan, buffers, suffix.empty());
  const bool wide = codegen::NeedsWideIndex(plan, uses);
  const size_t scope_end = plan.skeleton.rfind(':');
  KernelSource source{.entry =
                          fmt::format("sce_{}{}", plan.skeleton.substr(scope_end + 1), suffix)};

  std::string members;
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  for (const auto& [id, use] : uses) {
    source.buffers.push_back(id);
    parameters.push_back(codegen::PointerType(use) + " " + use.member);
    if (!use.read && !use.written) continue;
    members += fmt::format("    {};\n", parameters.back());
    arguments.push_back(use.member);
  }
  for (const auto& [name, buffer] : plan.bindings) {
    members += fmt::format("    {} {};\n", codegen::PointerType(uses.at(buffer)), name);
    arguments.push_back(uses.at(buffer).member);
  }

  source.symbols = codegen::SymbolsOf(plan);
  for (size_t i = 0; i < kMostSymbols; ++i) {
    if ((source.symbols >> i & 1) == 0) continue;
    arguments.push_back(fmt::format("size{}", i));
    parameters.push_back("int64_t " + arguments.back());
    members += fmt::format("    {};\n", parameters.back());
  }
  members += codegen::ValuesOf(plan);

  std::string& text = source.text;
  for (const std::string& header :
       {std::string("device/math.cuh"), std::string("device/ptx/memory.cuh"),
        "kernels/" + plan.header}) {
    text += fmt::format("#include \"strategy/{}\"\n", header);
  }
  text += fmt::format("\nnamespace sce::generated{} {{\n\n", suffix);
  for (const Table& table : plan.tables) {
    text += fmt::format("SCE_CONSTANT_MEMORY int {}_table[] = {{{}}};\n\n", table.name,
                        table.values.empty() ? "0" : fmt::to_string(fmt::join(table.values, ", ")));
  }
  text += fmt::format("struct Config {{\n  using Index = {};\n{}\n  struct Args {{\n{}  }};\n",
                      wide ? "int64_t" : "int", codegen::ConstantsOf(plan), members);
  for (const Functor& functor : plan.functors)
    text += "\n" + codegen::EmitFunctor(functor, uses, wide);
  text += fmt::format(
      "}};\n\nSCE_KERNEL({}, {}){}\n{}({}) {{\n", plan.threads, plan.min_blocks_per_sm,
      plan.cluster_blocks > 1 ? fmt::format(" SCE_CLUSTER({})", plan.cluster_blocks) : "",
      source.entry, fmt::join(parameters, ",\n    "));
  // Launch bounds do not tell the optimizer this, and with it many range checks fold away.
  text += fmt::format("  const int thread = thread_index();\n  SCE_ASSUME(thread < {});\n",
                      plan.threads);
  const bool waits_last = plan.awaits_previous && plan.runs_ahead;
  if (plan.awaits_previous)
    text +=
        waits_last ? "  let_next_kernel_launch();\n" : "  if (!await_previous_kernel()) return;\n";
  if (plan.only_if) text += fmt::format("  if (*{} == 0) return;\n", uses.at(*plan.only_if).member);
  text += fmt::format("  sce::{}<Config>(Config::Args{{{}}});\n", plan.skeleton,
                      fmt::join(arguments, ", "));
  // The next kernel waits only for this one.
  if (waits_last) text += "  if (block_index() == 0) await_previous_kernel();\n";
  text += fmt::format("}}\n\n}}  // namespace sce::generated{}\n", suffix);
  return source;
}

}  // namespace sce
