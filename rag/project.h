// Whose a record is. A history spans projects, and one's code must not reach another's prompts.
#pragma once

#include <filesystem>
#include <string>

#include "rag/proto/history.pb.h"

namespace sce {

// The nearest folder at or above `place` that is a checkout or a Python package's root, or else
// the folder of `place`. The home and temporary folders and those above them hold unrelated work,
// so a file that lies directly in one is a project of its own.
std::filesystem::path ProjectRoot(const std::filesystem::path& place);

// The value of Record::project for `place`, or "" if it does not exist. The setting is "auto" for
// its ProjectRoot, "none", or a name that stands for one project on every machine.
std::string ProjectId(const std::string& setting, const std::filesystem::path& place);

// What anyone may see of a record: its times, its GPU's architecture, and the catalogue's
// techniques with the catalogue's values.
pb::Record PublicPart(const pb::Record& record);

}  // namespace sce
