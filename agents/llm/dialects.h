// What each vendor's service expects. Pure but for the clock.
#pragma once

#include <string>

#include "agents/llm/http.h"
#include "agents/llm/model.h"
#include "agents/llm/options.h"
#include "agents/llm/secrets.h"

namespace sce::llm {

// Throws EnvironmentError if a key is missing.
HttpRequest RequestFor(const Model& model, const Options& options, const Secrets& secrets,
                       const std::string& prompt, bool stream);

}  // namespace sce::llm
