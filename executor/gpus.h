// This machine's GPUs, numbered as CUDA numbers them. Nothing here creates a context.
#pragma once

#include <optional>
#include <string>

namespace sce {

// Zero if there is no driver.
int CountGpus();

// The CUDA_VISIBLE_DEVICES with which a child sees this process's GPU `ordinal`, and no other.
std::string VisibleAlone(int ordinal);

// How others are using the GPU, if every look in `patience_s` finds that they are. Nothing if it is
// idle, or if nvidia-smi cannot say.
std::optional<std::string> WhyBusy(int ordinal, double patience_s);

}  // namespace sce
