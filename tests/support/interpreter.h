// The trivial model of a program: plain loops in float64 over each region's definition.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "strategy/ir/program.h"

namespace sce::test {

// One double for each element of each buffer. Integers are exact up to 2^53.
using Memory = std::vector<std::vector<double>>;

// Throws std::out_of_range if it executes a load outside its buffer, or an index check fails.
double Evaluate(const Expr& expr, std::span<const int64_t> coordinates,
                std::span<const double> inputs = {}, const Memory& memory = {});

// Stores round to the 16-bit float types, and to no other float type.
void Interpret(const Region& region, std::span<const Buffer> buffers, Memory& memory);
void Interpret(const Program& program, Memory& memory);

// The nearest value of `type`.
double RoundTo(DType type, double value);

}  // namespace sce::test
