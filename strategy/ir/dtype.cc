#include "strategy/ir/dtype.h"

#include <array>

namespace sce {
namespace {

struct DTypeRow {
  std::string_view name;
  int bytes;
};

// In the order of the enumerators.
constexpr std::array<DTypeRow, 13> kDTypeRows = {{{"bool", 1},
                                                  {"uint8", 1},
                                                  {"int8", 1},
                                                  {"int16", 2},
                                                  {"int32", 4},
                                                  {"int64", 8},
                                                  {"float16", 2},
                                                  {"bfloat16", 2},
                                                  {"float32", 4},
                                                  {"float64", 8},
                                                  {"index", 8},
                                                  {"float8_e4m3fn", 1},
                                                  {"float8_e5m2", 1}}};

}  // namespace

int SizeOf(DType type) { return kDTypeRows.at(static_cast<size_t>(type)).bytes; }

bool IsFloat(DType type) { return ComputeType(type) == DType::kF32 || type == DType::kF64; }

bool IsFloat8(DType type) { return type == DType::kE4M3 || type == DType::kE5M2; }

DType ComputeType(DType type) {
  return type == DType::kF16 || type == DType::kBF16 || IsFloat8(type) ? DType::kF32 : type;
}

std::string_view NameOf(DType type) { return kDTypeRows.at(static_cast<size_t>(type)).name; }

std::optional<DType> ParseDType(std::string_view name) {
  for (size_t i = 0; i < kDTypeRows.size(); ++i) {
    if (kDTypeRows[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace sce
