// Fills in the parts of a pb::Evaluation, and reads them back. Pure functions.
#pragma once

#include "agents/candidate.h"
#include "agents/translator.h"
#include "judge/verdict.h"

namespace sce {

// The launches, with the compiler's figures or its first errors.
void SetApplication(const Draft& draft, const Application& application, pb::Evaluation& evaluation);
void SetVerdict(const Verdict& verdict, pb::Evaluation& evaluation);
// Needs the launches.
void SetScreening(const Draft& draft, const Screening& screening, pb::Evaluation& evaluation);

// Gives `profile` the registers and spills that the evaluation holds.
void CopyResources(const pb::Evaluation& evaluation, CostProfile& profile);

// The genes on one line, without the partition if that is the default.
std::string StrategyText(ProgramGenes genes);

// The lines of a compiler's log that say what went wrong.
std::string FirstErrors(const CompileFailure& failure);

}  // namespace sce
