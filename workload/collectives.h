// What the transform knows about NCCL in a program's text. Pure functions.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "workload/settings.h"

namespace sce::workload {

enum class Transport : uint8_t { kLsa, kGin };
enum class Stage : uint8_t { kSetUp, kCommunication };

struct HostCall {
  std::string name;
  int line = 0;
};

// The collectives, sends and receives that the host starts, but those on a line with "sce: keep".
std::vector<HostCall> FindHostCalls(std::string_view text);

// Why `text` is not what `stage` should make of `original`; empty if it is. It must keep the lines
// that time and verify, and whole each function that does so without NCCL or a kernel launch.
std::string FaultOfStage(Stage stage, Transport transport, std::string_view original,
                         std::string_view text, const Settings& settings);

// Puts markers around the functions that use NCCL's device API, those that launch them, the other
// kernels that those launch, and the tunables; but around nothing of the harness.
std::string PlaceMarkers(const std::string& text, const Settings& settings);

}  // namespace sce::workload
