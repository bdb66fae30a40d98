#include <gtest/gtest.h>

#include <filesystem>

#include "base/files.h"
#include "tests/fuzz/targets.h"

namespace sce::fuzz {
namespace {

// A seed that its parser refuses would lead the fuzzer nowhere.
TEST(FuzzSeeds, EachIsAcceptedByItsParser) {
  for (const auto& [name, target] : Targets()) {
    for (const auto& seed : std::filesystem::directory_iterator("tests/fuzz/seeds/" + name)) {
      EXPECT_TRUE(target(ReadFile(seed.path()))) << seed.path();
    }
  }
}

}  // namespace
}  // namespace sce::fuzz
