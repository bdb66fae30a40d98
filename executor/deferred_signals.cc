#include "executor/deferred_signals.h"

#include <array>
#include <atomic>
#include <csignal>

namespace sce {
namespace {

constexpr std::array kDeferredSignals = {SIGINT, SIGTERM};
std::array<struct sigaction, kDeferredSignals.size()> actions_before_deferring;
std::atomic<int> deferred_signal;

void StopDeferring() {
  for (size_t i = 0; i < kDeferredSignals.size(); ++i) {
    ::sigaction(kDeferredSignals[i], &actions_before_deferring[i], nullptr);
  }
}

extern "C" void OnDeferredSignal(int signal) {
  deferred_signal = signal;
  StopDeferring();
}

}  // namespace

DeferredSignals::DeferredSignals() {
  deferred_signal = 0;
  for (size_t i = 0; i < kDeferredSignals.size(); ++i) {
    ::sigaction(kDeferredSignals[i], nullptr, &actions_before_deferring[i]);
  }
  struct sigaction note {};
  note.sa_handler = OnDeferredSignal;
  note.sa_flags = SA_RESTART;
  for (size_t i = 0; i < kDeferredSignals.size(); ++i) {
    if (actions_before_deferring[i].sa_handler == SIG_IGN) continue;
    ::sigaction(kDeferredSignals[i], &note, nullptr);
  }
}

DeferredSignals::~DeferredSignals() {
  StopDeferring();
  if (pending()) std::raise(deferred_signal);
}

bool DeferredSignals::pending() const { return deferred_signal != 0; }

}  // namespace sce
