// Each rank scales its vector, and NCCL sums the vectors, started from the host. One GPU a rank.
#include <mpi.h>
#include <nccl.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                            \
  if (const int code = (call); code != 0) {                                    \
    std::fprintf(stderr, "line %d: %s gave %d\n", __LINE__, #call, code);      \
    std::exit(1);                                                              \
  }

constexpr int kCount = 1 << 22;
constexpr size_t kBytes = kCount * sizeof(float);

struct State {
  int rank, ranks;
  ncclComm_t comm;
  cudaStream_t stream;
  float *input, *send, *receive;
};

__global__ void Scale(const float* input, float factor, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < kCount) out[i] = factor * input[i];
}

void Step(const State& s, float factor) {
  Scale<<<kCount / 256, 256, 0, s.stream>>>(s.input, factor, s.send);
  CHECK(ncclAllReduce(s.send, s.receive, kCount, ncclFloat, ncclSum, s.comm, s.stream));
}

float Input(int rank, int i) { return 1 + (i + 7 * rank) % 251; }

State SetUp() {
  State s{};
  int gpus = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &s.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &s.ranks);
  CHECK(cudaGetDeviceCount(&gpus));
  CHECK(cudaSetDevice(s.rank % gpus));
  CHECK(cudaStreamCreate(&s.stream));
  ncclUniqueId id;
  if (s.rank == 0) CHECK(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  CHECK(ncclCommInitRank(&s.comm, s.ranks, id, s.rank));

  CHECK(cudaMalloc(&s.input, kBytes));
  CHECK(cudaMalloc(&s.send, kBytes));
  CHECK(cudaMalloc(&s.receive, kBytes));
  std::vector<float> host(kCount);
  for (int i = 0; i < kCount; ++i) host[i] = Input(s.rank, i);
  CHECK(cudaMemcpy(s.input, host.data(), kBytes, cudaMemcpyHostToDevice));
  return s;
}

void TearDown(State& s) {
  CHECK(cudaFree(s.input));
  CHECK(cudaFree(s.send));
  CHECK(cudaFree(s.receive));
  CHECK(ncclCommDestroy(s.comm));
}

bool Verify(const State& s, float factor) {
  std::vector<float> host(kCount);
  CHECK(cudaMemcpy(host.data(), s.receive, kBytes, cudaMemcpyDeviceToHost));
  for (int i = 0; i < kCount; ++i) {
    float expected = 0;
    for (int peer = 0; peer < s.ranks; ++peer) expected += factor * Input(peer, i);
    if (host[i] != expected) return false;
  }
  return true;
}

int main(int argc, char** argv) {
  constexpr int kWarmUps = 5, kSteps = 20;
  MPI_Init(&argc, &argv);
  State s = SetUp();
  cudaEvent_t start, stop;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&stop));
  for (int step = 0; step < kWarmUps; ++step) Step(s, 0);
  CHECK(cudaStreamSynchronize(s.stream));
  MPI_Barrier(MPI_COMM_WORLD);

  CHECK(cudaEventRecord(start, s.stream));
  for (int step = 1; step <= kSteps; ++step) Step(s, step);  // Each step has another result.
  CHECK(cudaGetLastError());
  CHECK(cudaEventRecord(stop, s.stream));
  CHECK(cudaEventSynchronize(stop));
  float total_ms = 0;
  CHECK(cudaEventElapsedTime(&total_ms, start, stop));
  std::printf("Rank %d Time: %.5f ms\n", s.rank, total_ms / kSteps);
  std::printf("Verification: %s\n", Verify(s, kSteps) ? "PASS" : "FAIL");
  TearDown(s);
  MPI_Finalize();
}
