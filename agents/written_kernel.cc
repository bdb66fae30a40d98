#include "agents/written_kernel.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <sstream>
#include <stdexcept>

#include "base/files.h"
#include "base/text.h"
#include "strategy/codegen/assembly.h"
#include "strategy/codegen/device_headers.h"
#include "strategy/codegen/nvrtc.h"

namespace sce {
namespace {

constexpr size_t kMostWrittenBytes = 256 << 10;
constexpr size_t kMostDirectives = 64;

// What is wrong with the source, for the model to read.
using Malformed = std::invalid_argument;

int64_t CountIn(std::string_view text, int64_t least, int64_t most, std::string_view what) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= least && value <= most)
    return value;
  throw Malformed(
      fmt::format("{} must be a plain number from {} to {}, not '{}'", what, least, most, text));
}

bool IsOwnHeader(std::string_view line) {
  constexpr std::string_view kStart = "#include \"";
  return line.size() > kStart.size() && line.starts_with(kStart) && line.ends_with('"') &&
         FindDeviceHeader(line.substr(kStart.size(), line.size() - kStart.size() - 1));
}

// A compiler quotes what it includes, and its errors go back to the model, so no file but sce's own
// headers may be named. A directive's name comes from no macro: it follows # or %:, at the most
// after white space or a comment. So it is enough to look there, once continued lines are joined.
void CheckDirectives(const std::string& source) {
  std::string text;
  for (const std::string_view line : Split(source, '\n')) {
    if (IsOwnHeader(line)) continue;
    const std::string_view kept = line.substr(0, line.find_last_not_of(" \t\r\f\v") + 1);
    text += kept.substr(0, kept.size() - (kept.ends_with('\\') ? 1 : 0));
    if (!kept.ends_with('\\')) text += '\n';
  }
  for (size_t at = 0; (at = text.find_first_of("#:", at)) != std::string::npos; ++at) {
    if (text[at] == ':' && (at == 0 || text[at - 1] != '%')) continue;
    const std::string_view rest = std::string_view(text).substr(at + 1);
    const std::string_view word =
        rest.substr(std::min(rest.size(), rest.find_first_not_of(" \t\r\f\v")));
    for (const char* start : {"include", "import", "embed", "line", "/*", "\\"}) {
      if (!word.starts_with(start)) continue;
      throw Malformed(
          fmt::format("#{}: there are no headers here but sce's own; use "
                      "built-in functions and inline PTX",
                      word.substr(0, word.find('\n'))));
    }
  }
}

Buffer ParseScratch(std::istringstream& words, const std::vector<Buffer>& buffers, bool zeroed) {
  constexpr int64_t kMostElements = int64_t{1} << 40;
  std::string name;
  std::string type;
  std::string elements;
  words >> name >> type >> elements;
  if (std::ranges::count(buffers, name, &Buffer::name) != 0)
    throw Malformed(
        fmt::format("there is already a buffer '{}'; give this one another name", name));
  const std::optional<DType> known = ParseDType(type);
  if (!known)
    throw Malformed(fmt::format("'{}' is no type; use float32, float16, int32 or the like", type));
  return {name, zeroed ? BufferRole::kZeroed : BufferRole::kScratch, *known,
          CountIn(elements, 1, kMostElements, "a buffer's size")};
}

Launch ParseLaunch(std::istringstream& words, const std::vector<Buffer>& buffers,
                   const Target& target) {
  Launch launch{.blocks = 0, .threads = 0};
  words >> launch.entry;
  for (std::string word; words >> word;) {
    const std::string key = word.substr(0, word.find('='));
    const std::string value = word.substr(std::min(word.size(), key.size() + 1));
    if (key == "blocks") {
      launch.blocks = CountIn(value, 1, INT32_MAX, key);
    } else if (key == "threads") {
      launch.threads = static_cast<int>(CountIn(value, 1, 1024, key));
    } else if (key == "shared") {
      launch.shared_bytes = CountIn(value, 0, target.shared_bytes_per_block, key);
    } else if (key == "cluster") {
      launch.cluster_blocks = static_cast<int>(CountIn(value, 1, 16, key));
    } else if (key != "args") {
      throw Malformed(fmt::format(
          "a launch takes blocks=, threads=, shared=, cluster= and args=, not '{}'", word));
    } else {
      for (const std::string_view name : Split(value, ',')) {
        const auto found = std::ranges::find(buffers, name, &Buffer::name);
        if (found == buffers.end()) throw Malformed(fmt::format("there is no buffer '{}'", name));
        launch.buffers.push_back(static_cast<int>(found - buffers.begin()));
      }
    }
  }
  if (launch.blocks == 0 || launch.threads == 0)
    throw Malformed("a launch needs blocks= and threads=");
  return launch;
}

Executable ParseComments(const std::string& source, std::span<const Buffer> buffers,
                         const Target& target) {
  constexpr std::string_view kMark = "// sce:";
  Executable executable;
  std::ranges::copy_if(buffers, std::back_inserter(executable.buffers), [](const Buffer& buffer) {
    return buffer.role == BufferRole::kInput || buffer.role == BufferRole::kOutput;
  });
  // It writes all of each output, row-major.
  for (Buffer& buffer : executable.buffers) {
    buffer.overwrites = -1;
    buffer.shape = buffer.strides = {};
  }
  size_t count = 0;
  for (const bool launches : {false, true}) {
    for (const std::string_view line : Split(source, '\n')) {
      if (!Trim(line).starts_with(kMark)) continue;
      std::istringstream words(std::string(Trim(line).substr(kMark.size())));
      std::string kind;
      words >> kind;
      if ((kind == "launch") != launches) continue;
      if (++count > kMostDirectives) throw Malformed("it has too many launches and buffers");
      if (launches) {
        executable.steps.emplace_back(ParseLaunch(words, executable.buffers, target));
      } else if (kind == "scratch" || kind == "zeroed") {
        executable.buffers.push_back(ParseScratch(words, executable.buffers, kind == "zeroed"));
      } else {
        throw Malformed(fmt::format("{} takes launch, scratch or zeroed, not '{}'", kMark, kind));
      }
    }
  }
  if (executable.steps.empty()) throw Malformed("it has no launch");
  SnapshotFrozenInputs(executable);
  return executable;
}

void CheckEntry(const Launch& launch, const std::string& ptx) {
  const size_t start = ptx.find(".entry " + launch.entry + "(");
  if (start == std::string::npos) {
    throw Malformed(
        fmt::format("there is no kernel {}; declare it extern \"C\" __global__", launch.entry));
  }
  const std::string head = ptx.substr(start, ptx.find(')', start) - start);
  const auto count = [&](std::string_view word) {
    size_t found = 0;
    for (size_t at = 0; (at = head.find(word, at)) != std::string::npos; ++at) ++found;
    return found;
  };
  if (count(".param ") != launch.buffers.size() || count(".param .u64") != launch.buffers.size()) {
    throw Malformed(fmt::format("{} must take {} pointers and nothing else, as its args= say",
                                launch.entry, launch.buffers.size()));
  }
}

// The part of the assembler's report that is about one kernel.
std::string_view ReportOn(const std::string& entry, std::string_view log) {
  constexpr std::string_view kHead = "Compiling entry function '";
  const size_t start = log.find(fmt::format("{}{}'", kHead, entry));
  if (start == std::string_view::npos) return {};
  return log.substr(start, log.find(kHead, start + 1) - start);
}

}  // namespace

std::variant<CompiledProgram, CompileFailure> CompileWritten(const std::string& source,
                                                             std::span<const Buffer> buffers,
                                                             const Target& target,
                                                             const CompileSourceFunction& compile) {
  auto parsed = ParseWritten(source, buffers, target);
  if (auto* failure = std::get_if<CompileFailure>(&parsed)) return std::move(*failure);
  try {
    CompiledProgram program{std::get<ProgramSource>(parsed).executable};
    auto outcome = compile({.text = source}, target);
    if (auto* failure = std::get_if<CompileFailure>(&outcome)) return std::move(*failure);
    const CompiledKernel& kernel = std::get<CompiledKernel>(outcome);
    const std::string ptx = ReadFile(kernel.ptx);
    for (Step& step : program.executable.steps) {
      auto& launch = std::get<Launch>(step);
      CheckEntry(launch, ptx);
      launch.binary = kernel.binary;
      launch.resources = ParseResources(ReportOn(launch.entry, kernel.log));
    }
    program.kernels = {{kernel}};
    return program;
  } catch (const Malformed& error) {
    return CompileFailure{fmt::format("error: {}", error.what())};
  }
}

std::variant<ProgramSource, CompileFailure> ParseWritten(const std::string& source,
                                                         std::span<const Buffer> buffers,
                                                         const Target& target) {
  try {
    if (source.size() > kMostWrittenBytes) throw Malformed("it is longer than 256 KiB");
    CheckDirectives(source);
    return ProgramSource{source, ParseComments(source, buffers, target), target};
  } catch (const Malformed& error) {
    return CompileFailure{fmt::format("error: {}", error.what())};
  }
}

std::string AsWritten(const ProgramPlan& plan) {
  const auto [text, executable, target, symbols] = EmitProgram(plan);
  if (executable.IsPrepared() || symbols > 0) return "";
  std::string comments;
  for (const Buffer& buffer : executable.buffers) {
    if (buffer.role == BufferRole::kInput || buffer.role == BufferRole::kOutput) continue;
    comments += fmt::format("// sce: {} {} {} {}\n",
                            buffer.role == BufferRole::kZeroed ? "zeroed" : "scratch", buffer.name,
                            NameOf(buffer.type), buffer.elements);
  }
  for (const Step& step : executable.steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch == nullptr) return "";
    std::vector<std::string> names;
    for (const int id : launch->buffers) names.push_back(executable.buffers[id].name);
    comments += fmt::format("{} {} blocks={} threads={} shared={} cluster={} args={}\n",
                            kLaunchMark, launch->entry, launch->blocks, launch->threads,
                            launch->shared_bytes, launch->cluster_blocks, fmt::join(names, ","));
  }
  return comments + text;
}

}  // namespace sce
