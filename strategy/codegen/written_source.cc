#include "strategy/codegen/written_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/text.h"
#include "strategy/codegen/device_headers.h"

namespace sce {
namespace {

constexpr size_t kMostWrittenBytes = 256 << 10;
constexpr size_t kMostDirectives = 64;
constexpr std::string_view kMark = "// sce:";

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
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (launch.entry.empty() || !std::ranges::all_of(launch.entry, is_letter))
    throw Malformed("a launch must begin with the name of a kernel");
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

}  // namespace

Executable ReadLaunches(const std::string& source, std::vector<Buffer> buffers,
                        const Target& target) {
  if (source.size() > kMostWrittenBytes) throw Malformed("it is longer than 256 KiB");
  CheckDirectives(source);
  Executable executable{.buffers = std::move(buffers)};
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
  return executable;
}

void CheckEntry(const std::string& entry, size_t pointers, const std::string& ptx) {
  const size_t start = ptx.find(".entry " + entry + "(");
  if (start == std::string::npos) {
    throw Malformed(
        fmt::format("there is no kernel {}; declare it extern \"C\" __global__", entry));
  }
  const std::string head = ptx.substr(start, ptx.find(')', start) - start);
  const auto count = [&](std::string_view word) {
    size_t found = 0;
    for (size_t at = 0; (at = head.find(word, at)) != std::string::npos; ++at) ++found;
    return found;
  };
  if (count(".param ") != pointers || count(".param .u64") != pointers) {
    throw Malformed(fmt::format("{} must take {} pointers and nothing else, as its args= say",
                                entry, pointers));
  }
}

// It may share a file with other kernels, and with itself, so none of its names gets out.
KernelSource EmitWritten(const KernelPlan& plan, const std::string& suffix) {
  const WrittenLaunch& written = plan.written.value();
  const auto renamed = [&](const std::string& entry) { return "sce_written_" + entry + suffix; };
  std::string includes = "#include \"strategy/device/common.cuh\"\n", code, undefined;
  for (const std::string& entry : written.entries) {
    code += fmt::format("#define {} {}\n", entry, renamed(entry));
  }
  for (const std::string_view line : Split(written.source, '\n')) {
    if (Trim(line).starts_with(kMark)) continue;
    (IsOwnHeader(line) ? includes : code) += std::string(line) + "\n";
  }
  for (const std::string_view line : Split(code, '\n')) {
    std::istringstream words(ReplaceAll(std::string(line), "(", " "));
    std::string directive, name;
    if (words >> directive >> name && directive == "#define") undefined += "#undef " + name + "\n";
  }
  return {fmt::format(
              "{0}\nnamespace sce::generated{1} {{\n{2}{3}}}  // namespace sce::generated{1}\n",
              includes, suffix,
              ReplaceAll(code, "namespace sce::generated", "inline namespace written"), undefined),
          renamed(plan.skeleton), written.buffers};
}

}  // namespace sce
