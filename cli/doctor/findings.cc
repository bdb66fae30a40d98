#include "cli/doctor/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace sce::doctor {
namespace {

struct NeedNames {
  Need need;
  const char* json;
  const char* heading;
};

constexpr NeedNames kNeeds[] = {
    {Need::kAlways, "always", "Needed for every run"},
    {Need::kCpuRuns, "cpu", "Needed to check kernels without a GPU"},
    {Need::kGpuRuns, "gpu", "Needed to measure kernels on a GPU"},
    {Need::kForeign, "foreign",
     "Needed for .cu files in `sce eval`, `optimize` and `workload`, and for `sce sanitize`"},
    {Need::kProfiles, "profile", "Needed to profile, in `sce optimize` and `sce run --profile`"},
    {Need::kModels, "llm", "Needed for --llm with a hosted model"},
    {Need::kWorkloads, "workload", "Needed for `sce workload`"},
    {Need::kSlurm, "slurm", "Needed for --executor slurm"},
};

const char* Conclusion(Readiness readiness) {
  if (readiness.gpu) return "`sce run` can verify and measure kernels on the GPU.";
  if (readiness.cpu) {
    return "`sce run --device cpu` works: it checks kernels on the CPU and estimates their times.";
  }
  return "`sce run` cannot work yet.";
}

}  // namespace

Readiness Assess(const std::vector<Finding>& findings) {
  const auto met = [&](Need need) {
    return std::ranges::all_of(findings, [&](const Finding& f) { return f.ok || f.need != need; });
  };
  return {.cpu = met(Need::kAlways) && met(Need::kCpuRuns),
          .gpu = met(Need::kAlways) && met(Need::kGpuRuns)};
}

std::string FormatText(const std::vector<Finding>& findings) {
  std::string text;
  for (const NeedNames& group : kNeeds) {
    text += fmt::format("{}\n", group.heading);
    for (const Finding& finding : findings) {
      if (finding.need != group.need) continue;
      text += fmt::format("  {:<4}{:<17}{}\n", finding.ok ? "ok" : "no", finding.id,
                          Printable(finding.detail));
      if (!finding.ok) text += fmt::format("{:23}fix: {}\n", "", Printable(finding.fix));
    }
    text += "\n";
  }
  return text + Conclusion(Assess(findings)) + "\n";
}

std::string FormatJson(const std::vector<Finding>& findings) {
  using Json = nlohmann::ordered_json;
  Json checks = Json::array();
  for (const Finding& finding : findings) {
    checks.push_back({
        {"id", finding.id},
        {"ok", finding.ok},
        {"needed_for", std::ranges::find(kNeeds, finding.need, &NeedNames::need)->json},
        {"detail", finding.detail},
        {"fix", finding.ok ? Json() : Json(finding.fix)},
    });
  }
  const Readiness readiness = Assess(findings);
  const Json report = {{"format", 1},
                       {"ready", {{"cpu", readiness.cpu}, {"gpu", readiness.gpu}}},
                       {"checks", checks}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace sce::doctor
