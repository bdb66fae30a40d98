// A recurrent layer as one kernel that loops over time. A cluster takes a few sequences in one
// direction, and its blocks share the units out. Each block keeps the whole state in shared memory,
// and after a step it sends the others its part. Clusters never wait for each other.
#pragma once

#include "strategy/device/math.cuh"
#include "strategy/device/ptx/barrier.cuh"
#include "strategy/device/ptx/warp.cuh"
#include "strategy/kernels/recurrence/parameters.cuh"

namespace sce::recurrence {

template <class Config>
class Loop {
  static_assert(kHasParameters<Config, LoopParameters>);
  using Args = typename Config::Args;
  using Index = typename Config::Index;

 public:
  SCE_DEVICE explicit Loop(const Args& args) : args_(args) {}

  SCE_DEVICE void run() {
    begin();
    const int steps = value_of(args_, Config::kSteps);
    Given next = read_given(0, 0);
    SCE_NO_UNROLL
    for (int step = 0; step < steps; ++step) {
      SCE_NO_UNROLL
      for (int pass = 0; pass < Config::kPasses; ++pass) {
        const Given given = next;
        const bool ends_step = pass == Config::kPasses - 1;
        next = read_given(min_of(step + ends_step, steps - 1), ends_step ? 0 : pass + 1);
        if (pass == 0) await_state(step);
        advance(step, pass, given);
      }
    }
    await_state(steps);  // No block leaves while values are on their way to it.
    if constexpr (kGates == 4) {
      for (int pass = 0; pass < Config::kPasses; ++pass) write(steps, pass, cell(pass));
    }
  }

 private:
  static constexpr int kGates = Config::kGates, kLanes = Config::kLanes, kRows = Config::kRows;
  static constexpr int kPassUnits = Config::kThreads / kLanes;
  static constexpr int kBlockUnits = kPassUnits * Config::kPasses;
  static constexpr int kChunks = ceil_div(Config::kUnits, 4 * kLanes);  // Of four, for each lane.
  static constexpr int kCopies = kLanes / kRows;  // The lanes that finish the same value.

  struct Shared {
    // A step reads one half, and writes the other. What lies past the units is zero.
    alignas(16) float state[2][kRows][Config::kPitch];
    float cells[Config::kPasses][Config::kThreads];
    ptx::Barrier arrived[2];
  };
  // What the layer's input adds to each gate, and the bias of the state's share.
  struct Given {
    float input[kGates], bias[kGates];
  };

  SCE_DEVICE void begin() {
    for (int i = thread_index(); i < kRows * Config::kPitch; i += Config::kThreads) {
      const int row = i / Config::kPitch, unit = i % Config::kPitch;
      float first[1] = {};
      if (unit < Config::kUnits) Config::initial(args_, 0, direction_, sequence(row), unit, first);
      shared_.state[0][row][unit] = first[0];
      shared_.state[1][row][unit] = 0;
    }
    if constexpr (kGates == 4) {
      for (int pass = 0; pass < Config::kPasses; ++pass) {
        float first[1];
        Config::initial(args_, 1, direction_, sequence(row_), real_unit(pass), first);
        cell(pass) = first[0];
      }
    }
    if constexpr (Config::kHoldsWeights) {
      SCE_UNROLL
      for (int chunk = 0; chunk < kChunks; ++chunk) read_weights(0, chunk, held_[chunk]);
      read_bias(0, held_bias_);
    }
    if constexpr (Config::kBlocks > 1) {
      if (thread_index() < 2) ptx::init_barrier(&shared_.arrived[thread_index()], 1);
      ptx::sync_cluster();
    }
  }

  SCE_DEVICE void await_state(int step) {
    if constexpr (Config::kBlocks == 1) {
      sync_block();
    } else if (step > 0) {
      ptx::Barrier* barrier = &shared_.arrived[step % 2];
      if (thread_index() == 0)
        ptx::arrive_expecting(barrier, 4 * kRows * kBlockUnits * Config::kBlocks);
      ptx::wait_for_phase(barrier, (step - 1) / 2 % 2);
    }
  }

  SCE_DEVICE void advance(int step, int pass, const Given& given) {
    const auto& state = shared_.state[step % 2];
    const float before = state[row_][unit(pass)];
    float sums[kRows][kGates] = {};
    const auto add = [&](int chunk, const float(&weights)[kGates][4]) {
      SCE_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto four = ptx::load_shared(ptx::as_vector<4>(&state[row][column(chunk)]));
        SCE_UNROLL
        for (int i = 0; i < 4 * kGates; ++i) {
          float& sum = sums[row][i % kGates];
          sum = math::fma(weights[i % kGates][i / kGates], four[i / kGates], sum);
        }
      }
    };
    if constexpr (Config::kHoldsWeights) {
      SCE_UNROLL
      for (int chunk = 0; chunk < kChunks; ++chunk) add(chunk, held_[chunk]);
    } else {
      constexpr int kInFlight = min_of(kChunks, 2);
      SCE_NO_UNROLL
      for (int first = 0; first < kChunks; first += kInFlight) {
        float weights[kInFlight][kGates][4];
        SCE_UNROLL
        for (int i = 0; i < kInFlight; ++i) read_weights(pass, first + i, weights[i]);
        SCE_UNROLL
        for (int i = 0; i < kInFlight; ++i) {
          if (first + i < kChunks) add(first + i, weights[i]);
        }
      }
    }
    gather<kLanes / 2, kRows>(sums);
    const float after = activate(sums[0], given, before, pass);
    send(&shared_.state[(step + 1) % 2][row_][unit(pass)], unit(pass) < Config::kUnits ? after : 0,
         &shared_.arrived[(step + 1) % 2]);
    write(time_of(step), pass, after);
  }

  // Adds up the lanes' sums. Each exchange also halves the rows that a lane has, until its own is
  // the first.
  template <int kDistance, int kLeft>
  SCE_DEVICE void gather(float (&sums)[kRows][kGates]) const {
    if constexpr (kDistance > 0) {
      constexpr int kKept = max_of(kLeft / 2, 1);
      const bool upper = kLeft > 1 && (lane_ & kDistance) != 0;
      SCE_UNROLL
      for (int i = 0; i < kKept * kGates; ++i) {
        float& low = sums[i / kGates][i % kGates];
        const float high = sums[i / kGates + kLeft / 2][i % kGates];
        low = (upper ? high : low) + ptx::shuffle_xor(upper ? low : high, kDistance);
      }
      gather<kDistance / 2, kKept>(sums);
    }
  }

  SCE_DEVICE float activate(const float (&sums)[kGates], const Given& given, float before,
                            int pass) {
    const auto total = [&](int gate) { return sums[gate] + given.bias[gate] + given.input[gate]; };
    if constexpr (kGates == 4) {
      const float kept =
          math::sigmoid(total(1)) * cell(pass) + math::sigmoid(total(0)) * math::tanh(total(2));
      cell(pass) = kept;
      return math::sigmoid(total(3)) * math::tanh(kept);
    } else if constexpr (kGates == 3) {
      const float fresh =
          math::tanh(given.input[2] + math::sigmoid(total(0)) * (sums[2] + given.bias[2]));
      return fresh + math::sigmoid(total(1)) * (before - fresh);
    } else {
      return Config::kRectifies ? math::maximum(total(0), 0.0f) : math::tanh(total(0));
    }
  }

  // A block that has a step's whole state knows that every warp has read the one before.
  SCE_DEVICE void send(float* place, float value, ptx::Barrier* barrier) const {
    if constexpr (Config::kBlocks == 1) {
      if (lane_ % kCopies == 0) *place = value;
    } else {
      SCE_UNROLL
      for (int first = 0; first < Config::kBlocks; first += kCopies) {
        const int rank = first + lane_ % kCopies;
        if (rank < Config::kBlocks) ptx::send_to_peer(place, value, barrier, rank);
      }
    }
  }

  SCE_DEVICE void write(int time, int pass, float value) const {
    const bool is_real =
        unit(pass) < Config::kUnits && top_ + row_ < value_of(args_, Config::kBatch);
    const float values[1] = {value};
    if (is_real && lane_ % kCopies == 0)
      Config::write(args_, time, top_ + row_, direction_, unit(pass), values);
  }

  SCE_DEVICE Given read_given(int step, int pass) const {
    Given given;
    SCE_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      float value[1];
      Config::gates(args_, time_of(step), sequence(row_), direction_, gate, real_unit(pass), value);
      given.input[gate] = value[0];
      if constexpr (Config::kHoldsWeights) given.bias[gate] = held_bias_[gate];
    }
    if constexpr (!Config::kHoldsWeights) read_bias(pass, given.bias);
    return given;
  }

  SCE_DEVICE void read_bias(int pass, float (&bias)[kGates]) const {
    SCE_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      float value[1];
      Config::bias(args_, direction_, gate, real_unit(pass), value);
      bias[gate] = value[0];
    }
  }

  SCE_DEVICE void read_weights(int pass, int chunk, float (&weights)[kGates][4]) const {
    SCE_UNROLL
    for (int i = 0; i < 4 * kGates; i += Config::kWidth) {
      const int k = column(chunk) + i % 4;
      float values[Config::kWidth];
      Config::weight(args_, direction_, i / 4, real_unit(pass),
                     min_of(k, Config::kUnits - Config::kWidth), values);
      SCE_UNROLL
      for (int j = 0; j < Config::kWidth; ++j)
        weights[i / 4][i % 4 + j] = k < Config::kUnits ? values[j] : 0;
    }
  }

  SCE_DEVICE int column(int chunk) const { return 4 * (chunk * kLanes + lane_); }
  SCE_DEVICE int unit(int pass) const { return first_unit_ + pass * kPassUnits; }
  SCE_DEVICE int real_unit(int pass) const { return min_of(unit(pass), Config::kUnits - 1); }
  SCE_DEVICE float& cell(int pass) { return shared_.cells[pass][thread_index()]; }
  SCE_DEVICE Index sequence(int row) const {
    return min_of(top_ + row, Index(value_of(args_, Config::kBatch) - 1));
  }
  SCE_DEVICE int time_of(int step) const {
    return direction_ == 0 ? step : value_of(args_, Config::kSteps) - 1 - step;
  }

  const Args& args_;
  Shared& shared_ = *shared_memory<Shared>();
  const int lane_ = thread_index() % kLanes;
  const int row_ = lane_ / kCopies;
  const int first_unit_ = block_index() % Config::kBlocks * kBlockUnits + thread_index() / kLanes;
  const int direction_ = block_index() / Config::kBlocks % Config::kDirections;
  const Index top_ = Index(block_index() / Config::kBlocks / Config::kDirections) * kRows;
  float held_[Config::kHoldsWeights ? kChunks : 1][kGates][4];
  float held_bias_[kGates];
};

template <class Config>
SCE_DEVICE void loop_over_time(const typename Config::Args& args) {
  Loop<Config>(args).run();
}

}  // namespace sce::recurrence
