#include "agents/llm/replies.h"

#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "agents/json_lines.h"

namespace sce::llm {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kLongestProposal = 16 << 10;
constexpr int kMostObjectsTried = 200;
constexpr int kDeepestProposal = 8;

// The object that `text` starts with; empty if it does not close, or nests too deeply.
std::string_view ObjectAtStart(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < std::min(text.size(), kLongestProposal) && depth <= kDeepestProposal;
       ++i) {
    if (text[i] == '"') quoted = !quoted;
    if (quoted) {
      i += text[i] == '\\' ? 1 : 0;
    } else if (text[i] == '{' || text[i] == '[') {
      ++depth;
    } else if ((text[i] == '}' || text[i] == ']') && --depth == 0) {
      return text.substr(0, i + 1);
    }
  }
  return {};
}

std::optional<pb::Proposal> AsProposal(std::string_view object) {
  nlohmann::json json = nlohmann::json::parse(object, nullptr, false, /*ignore_comments=*/true);
  if (!json.is_object()) return std::nullopt;
  // Models often give a name or a sentence where an object, or a list of them, is due.
  for (const auto& [list, field] : {std::pair{"techniques", "name"}, {"ideas", "text"}}) {
    if (json[list].is_string()) json[list] = nlohmann::json::array({json[list]});
    for (nlohmann::json& item : json[list]) {
      if (item.is_string()) item = {{field, item}};
    }
  }
  pb::Proposal proposal;
  if (!ParseMessage(json.dump(), proposal)) return std::nullopt;
  return proposal.techniques().empty() && proposal.ideas().empty() ? std::nullopt
                                                                   : std::optional(proposal);
}

struct Edit {
  std::string search;
  std::string replacement;
};

// Nothing if a block is left open.
std::optional<std::vector<Edit>> EditsOf(std::string_view reply) {
  std::vector<Edit> edits;
  std::string* filling = nullptr;
  for (const std::string_view line : Split(reply, '\n')) {
    const std::string_view bare = Trim(line);
    if (bare.starts_with("<<<<") && bare.ends_with("SEARCH")) {
      filling = &edits.emplace_back().search;
    } else if (filling != nullptr && bare == "=======") {
      filling = &edits.back().replacement;
    } else if (bare.starts_with(">>>>") && bare.ends_with("REPLACE")) {
      filling = nullptr;
    } else if (filling != nullptr) {
      (*filling += line) += '\n';
    }
  }
  return filling == nullptr ? std::optional(edits) : std::nullopt;
}

std::variant<std::string, Unusable> Edited(std::string source, const std::vector<Edit>& edits) {
  for (const Edit& edit : edits) {
    const std::string_view search = Trim(edit.search);
    const size_t at = search.empty() ? kNowhere : source.find(search);
    if (at == kNowhere) return Unusable{"a SEARCH block matches nothing"};
    if (source.find(search, at + 1) != kNowhere) return Unusable{"a SEARCH block matches twice"};
    source.replace(at, search.size(), Trim(edit.replacement));
  }
  return source;
}

std::variant<std::string, Unusable> LastBlockWith(std::string_view reply, std::string_view mark) {
  std::string found = reply.find("```") == kNowhere ? std::string(reply) + '\n' : "";
  std::optional<std::string> open;
  for (const std::string_view line : Split(reply, '\n')) {
    if (!Trim(line).starts_with("```")) {
      if (open) (*open += line) += '\n';
    } else if (!open) {
      open = "";
    } else {
      if (open->find(mark) != kNowhere) found = *open;
      open.reset();
    }
  }
  if (found.find(mark) != kNowhere) return found;
  return Unusable{open ? "its code is cut off" : fmt::format("it has no code with `{}`", mark)};
}

}  // namespace

std::string_view WithoutReasoning(std::string_view reply) {
  for (const std::string tag : {"think>", "thinking>", "reasoning>"}) {
    if (const size_t end = reply.rfind("</" + tag); end != kNowhere)
      reply.remove_prefix(end + tag.size() + 2);
    reply = reply.substr(0, reply.find("<" + tag));
  }
  return Trim(reply);
}

std::variant<pb::Proposal, Unusable> ReadProposal(std::string_view reply) {
  reply = WithoutReasoning(reply);
  size_t at = reply.size();
  for (int tried = 0; tried < kMostObjectsTried && at > 0; ++tried) {
    at = reply.rfind('{', at - 1);
    if (at == kNowhere) break;
    if (auto proposal = AsProposal(ObjectAtStart(reply.substr(at)))) return *std::move(proposal);
  }
  return Unusable{"it has no JSON object with `techniques` or `ideas` in the form asked for"};
}

std::variant<std::string, Unusable> ReadSource(std::string_view reply, std::string_view base,
                                               std::string_view mark) {
  reply = WithoutReasoning(reply);
  const std::optional<std::vector<Edit>> edits = EditsOf(reply);
  if (!edits) return Unusable{"its diff is cut off"};
  auto source = edits->empty() ? LastBlockWith(reply, mark) : Edited(std::string(base), *edits);
  const auto* text = std::get_if<std::string>(&source);
  if (text != nullptr && Trim(*text) == Trim(base)) return Unusable{"it equals its parent"};
  return source;
}

}  // namespace sce::llm
