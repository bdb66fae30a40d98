// Ties this process's life to that of the program which asked for its work.
#pragma once

namespace sce {

// If SCE_CALLER_PID names a process, this one gets SIGTERM when that has ended, and SIGKILL a few
// seconds later. Children do not inherit the variable. Call it before any other thread runs. Throws
// InputError if the value is no process id.
void EndWithCaller();

}  // namespace sce
