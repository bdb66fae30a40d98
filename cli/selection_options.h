// The flags that choose problems, for the commands that search.
#pragma once

#include "cli/command.h"
#include "kernelbench/suite.h"

namespace sce {

// `selection` must outlive the command.
void AddSelectionOptions(Command& command, ProblemSelection& selection);

// Throws InputError unless it names either a suite or files.
void CheckSelection(const ProblemSelection& selection);

}  // namespace sce
