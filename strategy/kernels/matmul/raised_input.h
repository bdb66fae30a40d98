// The technique raised_input. Powers of two change no bit of a result but its exponent.
#pragma once

#include <vector>

#include "strategy/schedule/scheduler.h"

namespace sce::tensor {

// Whether it is a product or a convolution of what an earlier region has written.
bool HasComputedInput(const ScheduleContext& context);

// Multiplies `input` by 2^bits, and has `stores` divide their sums by as much.
void Raise(int bits, Expr& input, std::vector<Store>& stores);
// The same where only `value` takes the sum.
void Raise(int bits, Expr& input, Expr& value);

// Gives it to every other seed, since only timing tells how small the activations are.
std::vector<Genes> WithSomeRaised(const ScheduleContext& context, std::vector<Genes> seeds);

// As Scheduler::with_more_range, for a product.
std::vector<Genes> WithMoreRange(const ScheduleContext& context, const Genes& genes);

}  // namespace sce::tensor
