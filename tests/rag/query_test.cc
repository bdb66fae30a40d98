#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>

#include <random>

#include "base/files.h"
#include "base/text.h"
#include "rag/kernel_reading.h"
#include "rag/retriever.h"
#include "tests/rag/records.h"

namespace sce::test {
namespace {

struct LabelledKernel {
  std::string family;
  std::string text;
};

std::vector<LabelledKernel> HandWrittenKernels() {
  std::vector<LabelledKernel> kernels;
  const std::string text = ReadText("tests/rag/hand_written.txt");
  for (const std::string_view line : Split(text, '\n')) {
    if (line.starts_with("=== ")) {
      kernels.push_back({std::string(line.substr(4))});
    } else if (!kernels.empty()) {
      kernels.back().text.append(line) += '\n';
    }
  }
  return kernels;
}

TEST(Query, FindsTheFamilyOfKernelsWithNeutralNames) {
  const TempDir dir;
  History history(dir.path(), {});
  // What DescribeProblem makes of the suite `starter`.
  const std::string shapes = ReadText("tests/rag/starter_shapes.jsonl");
  for (const std::string_view line : Split(Trim(shapes), '\n')) {
    pb::ProblemShape problem;
    ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(std::string(line), &problem).ok());
    history.Add(std::vector{Win(problem, 1)});
  }
  const Retriever retriever(history);
  const std::vector<LabelledKernel> kernels = HandWrittenKernels();
  ASSERT_GE(kernels.size(), 30);
  for (const auto& [family, text] : kernels) {
    const Traits traits = ReadKernel(text).value().traits;
    std::vector<std::string> found;
    for (const KernelMatch& match : retriever.Nearest(traits, 3)) {
      found.push_back(match.record.problem().family());
    }
    EXPECT_THAT(found, testing::Contains(family)) << DescribeTraits(traits) << ":\n" << text;
  }
}

TEST(Query, NamesAndCommentsDoNotMislead) {
  const auto reading = ReadKernel(R"(
      // softmax: exp(x) / sum, with __shfl_up_sync and mma_sync
      __device__ float sigmoid(float conv) { return conv + 1; }
      __global__ void matmul_scan(const float* max_pool, float* sum) {
        sum[threadIdx.x] = sigmoid(max_pool[threadIdx.x]);
      })");
  EXPECT_EQ(reading->traits.values, Traits().values);
  EXPECT_THAT(reading->techniques, testing::IsEmpty());
}

TEST(Query, SeesTheTechniquesInUse) {
  std::vector<std::string> names;
  const KernelReading reading = ReadKernel(HandWrittenKernels()[1].text).value();
  for (const UsedTechnique& technique : reading.techniques) names.push_back(technique.name);
  EXPECT_THAT(names, testing::ElementsAre("shared memory", "unrolling", "padded shared memory"));
}

TEST(Query, AnyTextIsReadOrRefused) {
  EXPECT_FALSE(ReadKernel(""));
  EXPECT_FALSE(ReadKernel("int main() { return 0; }"));
  for (const char* piece : {"(", "{", "a[", "for(;;)", "if(a)", "(T)", "-", "A(", "a?"}) {
    std::string text = "#define A(x) A(x) A(x) A(x) A(x) A(x) A(x)\n__global__ void f() {";
    for (int i = 0; i < 2000; ++i) text += piece;
    EXPECT_TRUE(ReadKernel(text)) << piece;
    EXPECT_TRUE(ReadKernel("@triton.jit\ndef f(a):\n  " + text.substr(text.find('{') + 1)))
        << piece;
  }
  std::mt19937 random(1);
  for (auto [family, text] : HandWrittenKernels()) {
    for (int round = 0; round < 8; ++round) {
      text.erase(random() % text.size(), random() % 4);
      text[random() % text.size()] = "(){}[];,=*<\"#"[random() % 13];
      const std::optional<KernelReading> reading = ReadKernel(text);
      if (reading) {
        EXPECT_THAT(reading->traits.values, testing::Each(testing::Le(1)));
      }
    }
  }
}

}  // namespace
}  // namespace sce::test
