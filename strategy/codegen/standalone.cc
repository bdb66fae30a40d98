#include "strategy/codegen/standalone.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "base/text.h"
#include "strategy/codegen/program_source.h"

namespace sce {
namespace {

std::string CommentLine(const std::string& text) { return AsComment(text, "//"); }

std::string StrategyComment(const ProgramPlan& plan) {
  std::string text =
      CommentLine("Strategy") + CommentLine("  partition: " + ToString(plan.realised.partition));
  for (size_t i = 0; i < plan.regions.size(); ++i) {
    const Region& region = plan.program.regions[i];
    const FallbackRegion* fallback = plan.PyTorchStep(i);
    text += CommentLine(fmt::format(
        "  region {}: {}", i,
        fallback != nullptr ? fallback->op + " runs in PyTorch, so sce_launch cannot be used"
                            : KindOf(region)));
    if (plan.regions[i].IsWritten()) text += CommentLine("    model-written");
    for (const auto& technique : plan.regions[i].realised)
      text += CommentLine("    " + ToString(Genes{technique}));
  }
  return text;
}

std::string HeaderComment(const ProgramPlan& plan, const std::vector<Buffer>& buffers,
                          std::string_view title) {
  constexpr std::array<std::string_view, 6> kRoles = {"input",   "output", "scratch",
                                                      "scratch", "kept",   "scratch"};
  std::string text =
      CommentLine(std::string(title)) + CommentLine("") + StrategyComment(plan) + CommentLine("");
  text += CommentLine(
      "sce_launch, at the end of this file, takes these device buffers, each aligned to 256 "
      "bytes:");
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    text += CommentLine(fmt::format("  {:>2}  {:<7}  {} {}[{}]", i,
                                    kRoles.at(static_cast<size_t>(buffer.role)),
                                    NameOf(buffer.type), buffer.name, buffer.elements));
    if (!buffer.strides.empty())
      text += CommentLine(fmt::format("{:>15}with the strides {}", "", buffer.strides));
  }
  return text + CommentLine("") + CommentLine(BuildAdvice(plan.target));
}

}  // namespace

std::string EmitStandalone(const ProgramPlan& plan, std::string_view title) {
  const ProgramSource program = EmitProgram(plan);
  const auto entry = [](std::string_view name, size_t symbols) {
    std::string declared, passed;
    for (size_t i = 0; i < symbols; ++i) {
      declared += fmt::format("long long size{}, ", i);
      passed += fmt::format("size{}, ", i);
    }
    return fmt::format(
        "\nextern \"C\" cudaError_t sce_{0}(void* const* buffers, {1}cudaStream_t stream) {{\n"
        "  return sce::tuned::{0}(buffers, {2}stream);\n}}\n",
        name, declared, passed);
  };
  std::string text = HeaderComment(plan, program.executable.buffers, title) + ForNvcc(program, {});
  if (program.executable.IsPrepared()) {
    text += "\n// Call it once, first. It fills the kept buffers from the frozen weights." +
            entry("prepare", 0);
  }
  return text + entry("launch", program.symbols);
}

}  // namespace sce
