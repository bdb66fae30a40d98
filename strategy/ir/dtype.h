// Element types of tensors and expressions.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace sce {

// kIndex is the type of coordinates and offsets. The emitter narrows it to 32 bits where it can.
enum class DType : uint8_t {
  kBool,
  kU8,
  kI8,
  kI16,
  kI32,
  kI64,
  kF16,
  kBF16,
  kF32,
  kF64,
  kIndex,
  kE4M3,
  kE5M2
};

int SizeOf(DType type);
bool IsFloat(DType type);
bool IsFloat8(DType type);
// The type that arithmetic on `type` is done in: float32 for the narrower floats, else itself.
DType ComputeType(DType type);
// PyTorch's spelling, such as "float32".
std::string_view NameOf(DType type);
std::optional<DType> ParseDType(std::string_view name);

}  // namespace sce
