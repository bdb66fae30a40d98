// The pages that a team leaves in team_notes/. docs/clusters.md lists them.
#pragma once

#include <filesystem>

#include "agents/team/record.h"
#include "base/json_file.h"

namespace sce {

// Brings `folder` up to date with the record's last round, whether planned or decided. Writing a
// round again, as a resumed search does, adds nothing. Throws EnvironmentError.
void WriteTeamNotes(const TeamRecord& team, const Task& task, const std::filesystem::path& folder);

// The field `team` of a problem in results.json.
RunJson ToJson(const TeamRecord& team, bool measured);

}  // namespace sce
