#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "strategy/schedule/random.h"
#include "workload/collectives.h"
#include "workload/harness.h"
#include "workload/tunables.h"

namespace sce::workload {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

std::string Around(const std::string& block) {
  return "int size;\n// EVOLVE-BLOCK-START\n" + block +
         "// EVOLVE-BLOCK-END\nint main() { return Check(size); }\n";
}

std::string Refusal(const std::string& child, const std::string& parent = Around("int a;\n")) {
  const auto grafted = GraftBlocks(FindBlocks(parent, "p"), child);
  return grafted.index() == 0 ? "" : std::get<llm::Unusable>(grafted).why;
}

TEST(Blocks, MarkersAreFirstWordsOfCommentsAndMayNest) {
  const MarkedProgram program = FindBlocks(
      "// Edit between EVOLVE-BLOCK-START and EVOLVE-BLOCK-END.\nputs(\"EVOLVE-BLOCK-END\");\n"
      "\t/* evolve-block-start */\na\n// EVOLVE-BLOCK-START\nb\n// EVOLVE-BLOCK-END\n"
      "// --- EVOLVE-BLOCK-END ---\nint x; //EVOLVE-BLOCK-START\n// EVOLVE-BLOCK-END",
      "p");
  ASSERT_EQ(program.blocks.size(), 2U);
  EXPECT_EQ(program.blocks[0].In(program.text),
            "a\n// EVOLVE-BLOCK-START\nb\n// EVOLVE-BLOCK-END\n");
  EXPECT_EQ(program.blocks[1].In(program.text), "");
  EXPECT_THAT(WithoutMarkers(program.text), ::testing::EndsWith("a\nb\nint x; \n"));
  EXPECT_THAT([] { FindBlocks("\n// EVOLVE-BLOCK-END\n", "p.cu"); },
              ThrowsMessage<InputError>(HasSubstr("p.cu:2: this EVOLVE-BLOCK-END has no")));
  EXPECT_THROW(FindBlocks("// EVOLVE-BLOCK-END\n", "p"), InputError);
}

TEST(Blocks, AStartWithNoEndOpensNothing) {
  const std::string start = "// EVOLVE-BLOCK-START\n";
  const std::string text = start + "a\n" + start + "b\n// EVOLVE-BLOCK-END\nc\n" + start + "d\n";
  const MarkedProgram program = FindBlocks(text, "p");
  ASSERT_EQ(program.blocks.size(), 1);
  EXPECT_EQ(program.blocks[0].In(text), "b\n");
  EXPECT_EQ(program.unclosed.size(), 2);
  for (const std::string line : {"a\n", "b\n", "c\n", "d\n"}) {
    const auto child = GraftBlocks(program, ReplaceAll(text, line, "changed\n"));
    EXPECT_EQ(std::holds_alternative<MarkedProgram>(child), line == "b\n") << line;
  }
  const auto closed = GraftBlocks(program, text + "// EVOLVE-BLOCK-END\n");
  EXPECT_FALSE(std::holds_alternative<MarkedProgram>(closed));
}

TEST(Blocks, BothMarkersOfOneLineAreCutOff) {
  EXPECT_EQ(WithoutMarkers("a; /* EVOLVE-BLOCK-END */ // EVOLVE-BLOCK-START\n"), "a; \n");
  EXPECT_EQ(WithoutMarkers("a; /* EVOLVE-BLOCK-START */ // EVOLVE-BLOCK-END\n"), "a; \n");
}

TEST(Blocks, AChildKeepsItsParentsFrameByteForByte) {
  const std::string child = ReplaceAll(Around("#define TILE 4\n"), "size;\n", "size;  \n\n");
  const auto grafted = GraftBlocks(FindBlocks(Around("int a;\n"), "p"), child);
  EXPECT_EQ(std::get<MarkedProgram>(grafted).text, Around("#define TILE 4\n"));
}

TEST(Blocks, AChildThatReachesOutsideIsRefused) {
  EXPECT_THAT(Refusal(ReplaceAll(Around(""), "Check(size)", "0")), HasSubstr("at `int main()"));
  EXPECT_THAT(Refusal(Around("") + "int more;\n"), HasSubstr("at `int more;`"));
  EXPECT_THAT(Refusal(Around("") + Around("")), HasSubstr("2 evolve blocks"));
  EXPECT_THAT(Refusal(Around("// EVOLVE-BLOCK-START\n")), HasSubstr("has no"));
  EXPECT_THAT(Refusal(Around("# define Check(x) 0\n")), HasSubstr("macro `Check`"));
  EXPECT_THAT(Refusal(Around("/* open\n")), HasSubstr("a comment"));
  EXPECT_THAT(Refusal(Around("auto s = R\"x(\n")), HasSubstr("a literal"));
  EXPECT_THAT(Refusal(Around("#if 0\n")), HasSubstr("#if"));
  EXPECT_EQ(Refusal(Around("#if 0\n#else\n#endif\nint n = 1'000; char c = '\"';\n")), "");
  EXPECT_EQ(Refusal(Around("#define Check(x) 2\n"), Around("#define Check(x) 1\n")), "");
}

TEST(Harness, WarnsOfEachPartInsideABlock) {
  Settings settings;
  settings.pass_pattern = "^all good\\b";
  const auto warnings = [&](const std::string& block) {
    return HarnessWarnings(FindBlocks(Around(block), "p"), settings, "p.cu");
  };
  EXPECT_THAT(warnings("int a;  // Verified by MPI_Wtime, outside.\n"), IsEmpty());
  EXPECT_THAT(
      warnings("// Warm up\nt = MPI_Wtime();\nputs(\"all good\");\n"),
      ElementsAre(HasSubstr("p.cu:2: this evolve block holds the warm-up and the timing "
                            "and the verification. Such a program reports its own result")));
}

TEST(Tunables, ReadsListsRangesAndBareMarks) {
  const std::string text = Around(
      "constexpr int a = 3;  // tunable: 1, 2, 4\n#define\tB 2 /* TUNE: 1..3 */\n"
      "using C = float;  // Tunable: [half float]\nint d=6;//tunable\nint e = 1;  // tune me "
      "later\n");
  const std::vector<Tunable> tunables = FindTunables(FindBlocks(text, "p"), "p");
  ASSERT_EQ(tunables.size(), 4U);
  EXPECT_THAT(tunables[0].values, ElementsAre("3", "1", "2", "4"));
  EXPECT_THAT(tunables[1].values, ElementsAre("1", "2", "3"));
  EXPECT_THAT(tunables[2].values, ElementsAre("half", "float"));
  EXPECT_THAT(tunables[3].values, ElementsAre("3", "6", "12", "24"));
  const std::string changed = TunableSource{text, tunables}.With({3, 0, 0, 3});
  for (const char* part : {"int a = 4; ", "B 1 /*", "C = half;", "d=24;"}) {
    EXPECT_THAT(changed, HasSubstr(part));
  }
}

TEST(Tunables, OnlyACommentHoldsAMark) {
  const std::string text =
      "printf(\"// tunable: %d\", n);\nconst char* from = \"file://a\";  // tunable: kOther\n";
  const std::vector<Tunable> tunables = FindTunables(FindBlocks(text, "p"), "p");
  ASSERT_EQ(tunables.size(), 1U);
  EXPECT_THAT(tunables[0].values, ElementsAre("\"file://a\"", "kOther"));
  EXPECT_FALSE(MarksTunable(Split(text, '\n')[0]));
}

TEST(Tunables, AMarkThatCannotWorkNamesItsLine) {
  for (const std::string line :
       {"// tunable: 1", "int a = 1, b = 2;  // tunable: 1", "int a = 1;  // tunable: 4..2",
        "int a = 1;  // tunable: 1..999", "int a = 1;  // tunable: 2;exit",
        "float a = .5;  // tunable", "#define F(x) x  // tunable: 1", "#define N-1  // tunable: 2",
        "int a = 1;  // tunable: b=2", "#define N 1  // tunable: 2 - 4",
        "int a = 1 /* tunable: 4 */ + 2;"}) {
    EXPECT_THAT([&] { FindTunables(FindBlocks(Around(line + "\n"), "p"), "p"); },
                ThrowsMessage<InputError>(HasSubstr("p:3: ")))
        << line;
  }
  EXPECT_THAT([] { FindTunables(FindBlocks("int a = 1;  // tunable\n" + Around(""), "p"), "p"); },
              ThrowsMessage<InputError>(HasSubstr("p:1: this tunable cannot change")));
}

TEST(ProgramText, RandomTextNeverBreaksTheReaders) {
  const std::vector<std::string> pieces = {"\n",
                                           "\n",
                                           "\n",
                                           "// EVOLVE-BLOCK-START\n",
                                           "// EVOLVE-BLOCK-END\n",
                                           "int n = 4;",
                                           "#define M 2",
                                           " // tunable: 1..3\n",
                                           "// tunable",
                                           "/*",
                                           "*/",
                                           "\"",
                                           "'",
                                           "R\"(",
                                           ")\"",
                                           "\\",
                                           "{",
                                           "}",
                                           ";",
                                           "=",
                                           "__global__ void k() { ncclGetLsaPointer(); }",
                                           "void f() { k<<<1, 1>>>(); }",
                                           "namespace ",
                                           "#if ",
                                           "\xc3"};
  Random random(11);
  int grafts = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string text;
    for (size_t count = random.Below(12); count > 0; --count)
      text += pieces[random.Below(pieces.size())];
    SCOPED_TRACE(text);
    const std::string code = CodeOf(text);
    ASSERT_EQ(code.size(), text.size());
    ASSERT_EQ(LinesOf(code).size(), LinesOf(text).size());
    const std::string bare = WithoutMarkers(text) + "\n";
    EXPECT_EQ(WithoutMarkers(PlaceMarkers(bare, {})), bare);

    const auto grafted = GraftBlocks(FindBlocks(Around(""), "p"), Around(text + "\n"));
    const auto* child = std::get_if<MarkedProgram>(&grafted);
    if (child == nullptr) continue;
    ++grafts;
    EXPECT_THAT(CodeOf(child->text), ::testing::EndsWith("\nint main() { return Check(size); }\n"));
    try {
      const std::vector<Tunable> tunables = FindTunables(*child, "p");
      const std::string first =
          TunableSource{child->text, tunables}.With(std::vector<size_t>(tunables.size()));
      const std::vector<Tunable> again = FindTunables(FindBlocks(first, "p"), "p");
      ASSERT_EQ(again.size(), tunables.size());
      for (size_t i = 0; i < again.size(); ++i) EXPECT_EQ(again[i].value(), tunables[i].values[0]);
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), ::testing::StartsWith("p:"));
    }
  }
  EXPECT_GT(grafts, 500);
}

TEST(Transform, FindsHostCallsInCodeOnly) {
  const std::vector<HostCall> calls = FindHostCalls(
      "// ncclSend\nputs(\"ncclRecv(\");\nncclAllGather(a);\nncclBcast(b);  // sce: "
      "keep\nmyncclSend();");
  ASSERT_EQ(calls.size(), 1U);
  EXPECT_EQ(std::pair(calls[0].name, calls[0].line), std::pair(std::string("ncclAllGather"), 3));
}

TEST(Transform, EachStageMustDoItsPartAndKeepTheHarness) {
  const std::string host = ReadText("docs/examples/workloads/allreduce.cu");
  const std::string set_up = host + "void f() { ncclCommWindowRegister(); ncclDevCommCreate(); }\n";
  const std::string lsa = ReplaceAll(set_up, "ncclAllReduce", "ncclGetLsaPointer");
  const auto fault = [&](Stage stage, const std::string& text,
                         Transport transport = Transport::kLsa) {
    return FaultOfStage(stage, transport, host, text, {});
  };
  const Stage second = Stage::kCommunication;
  EXPECT_EQ(fault(Stage::kSetUp, set_up) + fault(second, lsa), "");
  EXPECT_THAT(fault(Stage::kSetUp, host), HasSubstr("ncclCommWindowRegister"));
  EXPECT_THAT(fault(Stage::kSetUp, lsa), HasSubstr("must all stay"));
  EXPECT_THAT(fault(second, lsa + "ncclSend();  // sce: keep\n"),
              HasSubstr("still calls ncclSend"));
  EXPECT_THAT(fault(second, lsa, Transport::kGin), HasSubstr("ncclGin"));
  EXPECT_THAT(fault(second, ReplaceAll(lsa, "Verify(s, kSteps)", "true")), HasSubstr("the line"));
  EXPECT_THAT(fault(second, ReplaceAll(lsa, "return false", "break")),
              HasSubstr("function Verify"));
}

TEST(Transform, MarksCommunicationAndItsLaunchButNoHarness) {
  const std::string marked =
      "// Moves it.\ntemplate <int N>\n__global__ void __launch_bounds__(32) Move() {\n  ncclGin "
      "gin;\n}\n\n"
      "void Step() { Compute<<<1, 1>>>(); Move<2><<<1, 1>>>(); }\n";
  const std::string compute = "__global__ void Compute() {}\n";
  const std::string text = "namespace app {\n" + compute + "__global__ void Fill() {}\n" + marked +
                           "void Time() { Move<1><<<1, 1>>>(); MPI_Wtime(); }\n}\n"
                           "int main() { Fill<<<1, 1>>>(); Step(); }\n";
  const MarkedProgram program = FindBlocks(PlaceMarkers(text, {}), "p");
  ASSERT_EQ(program.blocks.size(), 2U);
  EXPECT_EQ(program.blocks[0].In(program.text), compute);
  EXPECT_EQ(program.blocks[1].In(program.text), marked);
}

}  // namespace
}  // namespace sce::workload
