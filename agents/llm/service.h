// Puts one prompt to a model that answers at once: a vendor's service, or a local command.
#pragma once

#include "agents/llm/model.h"
#include "agents/llm/options.h"
#include "agents/llm/secrets.h"
#include "agents/messages.pb.h"

namespace sce::llm {

inline constexpr int64_t kMostReplyBytes = 8 << 20;
inline constexpr int64_t kBytesPerToken = 4;  // For estimates.

// Throws EnvironmentError if a key or the program is missing. It sends nothing.
void CheckUsable(const Model& model, const Options& options, const Secrets& secrets);

// Sets the reply to `exchange.prompt()` or the failure, and adds a service's tokens. It tries
// again while that may help and `options.timeout_s` has not passed. Throws EnvironmentError where
// no other prompt could succeed either. Thread-safe.
void Consult(const Model& model, const Options& options, const Secrets& secrets,
             pb::Exchange& exchange);

}  // namespace sce::llm
