// Computes out = a + 3 b on one GPU. Its launch shape is untuned on purpose.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

// EVOLVE-BLOCK-START
constexpr int kThreads = 128;    // tunable: 128, 256, 512
constexpr int kBlocksPerSm = 1;  // tunable: 1, 4, 16
constexpr int kUnroll = 1;       // tunable: 1, 2, 4

__global__ void Triad(const float* __restrict__ a, const float* __restrict__ b,
                      float* __restrict__ out, int count) {
  constexpr int kTile = kThreads * kUnroll;
  for (int first = blockIdx.x * kTile + threadIdx.x; first < count; first += gridDim.x * kTile) {
    float values[kUnroll];
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      const int i = min(first + u * kThreads, count - 1);
      values[u] = a[i] + 3 * b[i];
    }
#pragma unroll
    for (int u = 0; u < kUnroll; ++u) {
      if (first + u * kThreads < count) out[first + u * kThreads] = values[u];
    }
  }
}

void Launch(const float* a, const float* b, float* out, int count, int sms) {
  Triad<<<sms * kBlocksPerSm, kThreads>>>(a, b, out, count);
}
// EVOLVE-BLOCK-END

void Require(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
  std::exit(1);
}

int main() {
  constexpr int kCount = (1 << 24) + 5;
  constexpr int kWarmUps = 5, kCalls = 21;
  constexpr size_t kBytes = kCount * sizeof(float);
  int sms = 0;
  Require(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  std::vector<float> host(kCount);
  float* buffers[3];
  for (int which = 0; which < 3; ++which) {  // The third is the output, which starts wrong.
    for (int i = 0; i < kCount; ++i) host[i] = which == 0 ? i % 1009 : which == 1 ? i % 13 : -1;
    Require(cudaMalloc(&buffers[which], kBytes));
    Require(cudaMemcpy(buffers[which], host.data(), kBytes, cudaMemcpyHostToDevice));
  }

  cudaEvent_t start, stop;
  Require(cudaEventCreate(&start));
  Require(cudaEventCreate(&stop));
  std::vector<float> times_ms(kCalls);
  for (int call = -kWarmUps; call < kCalls; ++call) {
    Require(cudaEventRecord(start));
    Launch(buffers[0], buffers[1], buffers[2], kCount, sms);
    Require(cudaGetLastError());
    Require(cudaEventRecord(stop));
    Require(cudaEventSynchronize(stop));
    if (call >= 0) Require(cudaEventElapsedTime(&times_ms[call], start, stop));
  }
  std::sort(times_ms.begin(), times_ms.end());

  Require(cudaMemcpy(host.data(), buffers[2], kBytes, cudaMemcpyDeviceToHost));
  int wrong = 0;
  for (int i = 0; i < kCount; ++i) wrong += host[i] != i % 1009 + 3 * (i % 13);
  std::printf("Time: %.5f ms\nVerification: %s\n", times_ms[kCalls / 2], wrong ? "FAIL" : "PASS");
}
