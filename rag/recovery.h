// Makes sure that a history has a whole store before its owner opens it.
#pragma once

#include <filesystem>

namespace sce {

// Creates `store` if there is none. One that is damaged is moved to STORE.damaged, or -2, -3 and so
// on, and every record that can still be read goes into a new one. A kill or a full disk on the way
// loses nothing. The caller has the history alone. Throws EnvironmentError, and InputError for a
// newer format.
void PrepareStore(const std::filesystem::path& store);

}  // namespace sce
