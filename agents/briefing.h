// Turns what the agents know into the fields of prompts, and a model's proposal into genes.
#pragma once

#include <string>

#include "agents/llm/prompts.h"
#include "agents/translator.h"
#include "rag/retriever.h"

namespace sce {

// Those that every prompt of a round has: `problem`, `catalogue`, `guidance` and `interface`.
llm::Fields CommonFields(const Task& task, const Cut& cut, const pb::Guidance& guidance,
                         const llm::Prompts& prompts, const std::string& language);

// Wins on similar problems, each with its kernels before and after and their times. Of
// another project's it gives only the PublicPart, unless `share` is set.
std::string DescribeRecords(const Task& task, const Retriever* retriever, const History* history,
                            bool share);

// Its strategy, time and profile, and none of its code.
std::string DescribeCandidate(const Candidate& candidate);
std::string DescribeStrategy(const ProgramGenes& genes);

// Has an entry for each region of `cut`. A technique that the catalogue lacks becomes free text.
ProgramGenes GenesOfProposal(const pb::Proposal& proposal, const Cut& cut);

std::string DescribeLaunch(const pb::KernelReport& kernel);

}  // namespace sce
