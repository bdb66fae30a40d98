// Building expressions, and moving values between the interpreter and buffers.
#include <bit>
#include <cmath>
#include <cstring>

#include "strategy/device/emulation_abi.cuh"
#include "tests/support/kernel_check.h"

namespace sce::test {
namespace {

double Float8Value(DType type, uint64_t bits) {
  if (type == DType::kE5M2) return emulation::half_to_float(bits << 8);
  const int exponent = static_cast<int>(bits >> 3 & 15);
  const double significand = static_cast<double>(bits & 7) + (exponent > 0 ? 8 : 0);
  const double magnitude = std::ldexp(significand, std::max(exponent, 1) - 10);
  return magnitude > 448 ? NAN : bits >> 7 != 0 ? -magnitude : magnitude;
}

uint64_t BitsOf(DType type, double value) {
  value = RoundTo(type, value);
  if (IsFloat8(type)) {
    uint64_t bits = 0;
    while (bits < 0xff && Float8Value(type, bits) != value) ++bits;
    return bits;
  }
  if (type == DType::kF64) return std::bit_cast<uint64_t>(value);
  if (type == DType::kF32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == DType::kBF16) return std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16;
  if (type == DType::kF16) return emulation::float_to_half(static_cast<float>(value));
  return static_cast<int64_t>(value);
}

double ValueOf(DType type, uint64_t bits) {
  if (IsFloat8(type)) return Float8Value(type, bits);
  if (type == DType::kF64) return std::bit_cast<double>(bits);
  if (type == DType::kF32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (type == DType::kBF16) return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
  if (type == DType::kF16) return emulation::half_to_float(bits);
  const auto whole = static_cast<double>(static_cast<int64_t>(bits));
  return type == DType::kBool ? whole : RoundTo(type, whole);
}

}  // namespace

std::vector<Expr> Vars(const std::vector<int64_t>& extents) {
  std::vector<Expr> vars;
  vars.reserve(extents.size());
  for (const int64_t extent : extents) vars.push_back(Var(static_cast<int>(vars.size()), extent));
  return vars;
}

Expr Offset(const std::vector<Expr>& coordinates, const std::vector<int64_t>& strides,
            int64_t base) {
  Expr offset = IndexConst(base);
  for (size_t i = 0; i < coordinates.size(); ++i) {
    offset = Binary(Op::kAdd, offset, Binary(Op::kMul, coordinates[i], IndexConst(strides.at(i))));
  }
  return offset;
}

std::vector<std::byte> Encode(DType type, const std::vector<double>& values) {
  const size_t size = SizeOf(type);
  std::vector<std::byte> bytes(values.size() * size);
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t bits = BitsOf(type, values[i]);
    std::memcpy(&bytes[i * size], &bits, size);
  }
  return bytes;
}

std::vector<double> Decode(DType type, const std::vector<std::byte>& bytes) {
  const size_t size = SizeOf(type);
  std::vector<double> values(bytes.size() / size);
  for (size_t i = 0; i < values.size(); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[i * size], size);
    values[i] = ValueOf(type, bits);
  }
  return values;
}

}  // namespace sce::test
