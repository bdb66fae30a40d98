// What a skeleton can ask of an extent in its Config. That is a number, or where it varies from
// call to call, a value of an enumeration whose names say what is known beforehand. No arithmetic
// compiles on such a value, so no skeleton can take it for a constant.
#pragma once

#include "strategy/device/common.cuh"

namespace sce {

template <class A, class B>
SCE_CONSTEXPR auto floor_div(A a, B b) {
  return a / b - (a % b < 0);
}

template <class Extent>
SCE_CONSTEXPR bool varies(Extent) {
  return __is_enum(Extent);
}

template <class Extent>
SCE_CONSTEXPR int64_t most_of([[maybe_unused]] Extent extent) {
  if constexpr (__is_enum(Extent)) {
    return static_cast<int64_t>(Extent::kMost);
  } else {
    return extent;
  }
}

// Whether it is one in every call.
template <class Extent>
SCE_CONSTEXPR bool is_multiple([[maybe_unused]] Extent extent, int64_t unit) {
  if constexpr (__is_enum(Extent)) {
    return static_cast<int64_t>(Extent::kDivisor) % unit == 0;
  } else {
    return extent % unit == 0;
  }
}

template <class Args, class Extent>
SCE_DEVICE auto value_of([[maybe_unused]] const Args& args, Extent extent) {
  if constexpr (__is_enum(Extent)) {
    return args.value(extent);
  } else {
    return extent;
  }
}

// Two extents may have different types.
template <bool kFirst, class A, class B>
SCE_CONSTEXPR auto either([[maybe_unused]] A first, [[maybe_unused]] B second) {
  if constexpr (kFirst) {
    return first;
  } else {
    return second;
  }
}

}  // namespace sce
