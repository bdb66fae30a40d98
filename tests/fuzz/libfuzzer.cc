// libFuzzer's way in. $SCE_FUZZ_TARGET names the target.
#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto target = sce::fuzz::Targets().at(std::getenv("SCE_FUZZ_TARGET"));
  target(std::string(data, data + size));
  return 0;
}
