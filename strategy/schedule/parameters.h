// The scheduler's side of strategy/device/parameters.cuh.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "strategy/schedule/plan.h"

namespace sce {

template <size_t kSize>
struct ParameterName {
  constexpr ParameterName(const char (&name)[kSize]) { std::copy_n(name, kSize, text); }
  char text[kSize]{};
};

struct ParameterValue {
  const char* name;
  Extent value;
  bool is_flag;
  bool is_default;
};

template <class T>
constexpr bool kIsNumber = extent_internal::Operand<T> && !std::is_same_v<T, bool>;

// It has no default constructor, so a group that leaves out a parameter does not compile. A flag
// takes only a bool, and a number only a number. Throws std::logic_error if the type is too narrow,
// and NotConstant if the value varies and the type is not Extent.
template <class Type, ParameterName kName, int64_t... kDefault>
struct KernelParameter : ParameterValue {
  template <class Value>
  requires(std::is_same_v<Value, Type> || (kIsNumber<Value> && kIsNumber<Type>))
      KernelParameter(Value given)
      : ParameterValue{kName.text, {}, std::is_same_v<Type, bool>} {
    if constexpr (std::is_same_v<Type, Extent>) {
      value = given;
    } else {
      const auto number = static_cast<int64_t>(given);
      if (static_cast<int64_t>(static_cast<Type>(number)) != number) {
        throw std::logic_error(std::string(name) + " cannot hold " + std::to_string(number));
      }
      value = number;
      is_default = ((number == kDefault) || ...);
    }
  }
};

// Makes each parameter of `group` a constant of the kernel, unless it has its default.
template <class Group>
void AddParameters(KernelPlan& kernel, const Group& group) {
  // A group has nothing but parameters, and they add nothing to their base.
  using Values = std::array<ParameterValue, sizeof(Group) / sizeof(ParameterValue)>;
  for (const ParameterValue& each : std::bit_cast<Values>(group)) {
    if (!each.is_default) kernel.constants.push_back({each.name, each.value, each.is_flag});
  }
}

}  // namespace sce
