// Sums one vector from each rank by passing them around a ring. It needs no GPU.
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { kCount = 1 << 16, kSteps = 4 };
static float mine[kCount], sum[kCount], outgoing[kCount], incoming[kCount];
static int messages;

// EVOLVE-BLOCK-START
#define CHUNK 256  // tunable: 256, 1024, 4096, 16384, 65536
#define UNROLL 1   // tunable: 1, 2, 4

static void RingSum(int rank, int ranks) {
  memcpy(sum, mine, sizeof mine);
  memcpy(outgoing, mine, sizeof mine);
  for (int hop = 1; hop < ranks; ++hop) {
    for (int at = 0; at < kCount; at += CHUNK, ++messages) {
      MPI_Sendrecv(outgoing + at, CHUNK, MPI_FLOAT, (rank + 1) % ranks, 0, incoming + at, CHUNK,
                   MPI_FLOAT, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      for (int i = at; i < at + CHUNK; i += UNROLL) {
        for (int j = 0; j < UNROLL; ++j) sum[i + j] += incoming[i + j];
      }
    }
    memcpy(outgoing, incoming, sizeof incoming);
  }
}
// EVOLVE-BLOCK-END

static float Input(int rank, int step, int i) { return (float)((i + 7 * rank + step) % 101); }

int main(int argc, char** argv) {
  int rank, ranks, wrong = 0;
  double total_s = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int step = 0; step <= kSteps; ++step) {  // Step 0 is the warm-up.
    for (int i = 0; i < kCount; ++i) mine[i] = Input(rank, step, i);
    MPI_Barrier(MPI_COMM_WORLD);
    const double start_s = MPI_Wtime();
    RingSum(rank, ranks);
    if (step > 0) total_s += MPI_Wtime() - start_s;
    for (int i = 0; i < kCount; ++i) {
      float expected = 0;
      for (int peer = 0; peer < ranks; ++peer) expected += Input(peer, step, i);
      wrong += sum[i] != expected;
    }
  }
  printf("Rank %d Time: %.6f ms\nRank %d sent %d messages\nVerification: %s\n", rank,
         1e3 * total_s / kSteps, rank, messages, wrong == 0 ? "PASS" : "FAIL");
  MPI_Finalize();
  return 0;
}
