// Lets a thread tidy up before Ctrl-C or SIGTERM takes effect.
#pragma once

namespace sce {

// While this lives, the first SIGINT or SIGTERM is only noted, and a second acts at once. The
// destructor raises what was noted. A process may have one at a time.
class DeferredSignals {
 public:
  DeferredSignals();
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals();

  bool pending() const;
};

}  // namespace sce
