// Ends the process groups of this process's children when it dies without ending them itself.
// The system does that only for the children, and not for what they started in turn.
#pragma once

#include "base/descriptor.h"

namespace sce {

// A small process that waits for this one's death. At most one at a time, made before any thread.
class GroupReaper {
 public:
  GroupReaper();  // Throws EnvironmentError.
  GroupReaper(const GroupReaper&) = delete;
  GroupReaper& operator=(const GroupReaper&) = delete;
  ~GroupReaper();

  // Thread-safe. They do nothing while there is no reaper.
  static void Watch(int group);
  static void Forget(int group);

 private:
  int pid_ = 0;
  Descriptor lifeline_;  // The reaper goes to work when this closes.
};

}  // namespace sce
