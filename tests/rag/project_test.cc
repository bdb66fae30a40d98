#include "rag/project.h"

#include <gtest/gtest.h>

#include "base/files.h"

namespace sce::test {
namespace {

TEST(Project, IsTheNearestCheckoutOrElseTheFolder) {
  const TempDir home;
  const std::string own_home = std::getenv("HOME") != nullptr ? std::getenv("HOME") : "";
  ::setenv("HOME", home.path().c_str(), 1);
  for (const char* file :
       {".git/HEAD", "a.py", "b.py", "loose/a.py", "loose/b.py", "other/a.py", "work/.git/HEAD",
        "work/a.py", "work/deep/b.py", "work/client/pyproject.toml", "work/client/a.py"}) {
    WriteFileAtomically(home.path() / file, "");
  }
  create_symlink(home.path() / "work/a.py", home.path() / "loose/link.py");
  const auto id = [&](const char* file) { return ProjectId("auto", home.path() / file); };
  EXPECT_EQ(id("work/a.py"), id("work/deep/b.py"));
  EXPECT_EQ(id("work/a.py"), id("work"));
  EXPECT_EQ(id("work/a.py"), id("loose/link.py"));
  EXPECT_NE(id("work/a.py"), id("work/client/a.py"));
  EXPECT_EQ(id("loose/a.py"), id("loose/b.py"));
  EXPECT_NE(id("loose/a.py"), id("other/a.py"));
  EXPECT_NE(id("a.py"), id("b.py"));

  const std::string before = id("loose/a.py");
  rename(home.path() / "loose", home.path() / "gone");
  rename(home.path() / "other", home.path() / "loose");
  EXPECT_NE(id("loose/a.py"), before);
  ::setenv("HOME", own_home.c_str(), 1);
}

TEST(Project, ANameHoldsEverywhere) {
  EXPECT_EQ(ProjectId("team", "/a"), ProjectId("team", "/b"));
  EXPECT_NE(ProjectId("team", "/a"), ProjectId("other", "/a"));
  EXPECT_EQ(ProjectId("none", "."), "");
}

}  // namespace
}  // namespace sce::test
