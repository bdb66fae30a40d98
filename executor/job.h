// What one job of an executor does: it answers the requests that it finds in the spool, one at a
// time, on its one GPU. It never opens a history or a journal.
#pragma once

#include <functional>
#include <string>

#include "executor/spool.h"

namespace sce {

// Takes a request of judge/judge_protocol.h and gives its reply.
using AnswerFunction = std::function<nlohmann::json(const nlohmann::json&)>;

// Returns once the job is dismissed, or its coordinator has ended or been silent for too long. What
// `answer` throws goes to the coordinator, and is thrown again.
void ServeSpool(const Spool& spool, const std::string& job, const AnswerFunction& answer);

// ServeSpool with the real judge, on the first GPU that this process sees, which must be idle.
void RunJob(const Spool& spool, const std::string& job);

}  // namespace sce
