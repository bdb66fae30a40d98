// `sce workload run`: evolves a whole program.
#pragma once

#include "workload/session.h"

namespace sce::workload {

// Throws InputError if nothing in the seed may change, Error if the seed does not pass, and as
// Session does.
Printed Evolve(const Workload& workload, const SessionPlace& place);

}  // namespace sce::workload
