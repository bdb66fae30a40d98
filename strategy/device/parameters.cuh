// Declares the compile-time parameters of a skeleton once, for both the scheduler and the device.
//
//   SCE_PARAMETERS(TileParameters) {
//     SCE_PARAMETER(int, kThreads);
//     SCE_PARAMETER_OR(bool, kBackwards, false);
//   };
//
// The scheduler sees a struct, which AddParameters turns into constants of the kernel's Config. The
// device sees a template over that Config, which checks the constants. A parameter is a bool, an
// int, an enumeration, or an int64_t, which in the kernel is an int wherever that holds its value.
//
// SCE_EXTENT declares one that may vary from call to call. extent.cuh says how to read it.
//
// A parameter with a default may be missing from Config, as it is from kernels that were stored
// before it existed, so a skeleton reads it as TileParameters<Config>::kBackwards.
#pragma once

#if defined(__CUDACC__) || defined(SCE_EMULATE)
#include "strategy/device/extent.cuh"

namespace sce {

template <class Type, int64_t kValue>
constexpr bool kHolds = static_cast<int64_t>(static_cast<Type>(kValue)) == kValue;

// Does not compile unless Config has the parameters of all the groups.
template <class Config, template <class> class... Groups>
constexpr bool kHasParameters = ((sizeof(Groups<Config>) > 0) && ...);

}  // namespace sce

#define SCE_PARAMETERS(Group) \
  template <class Config>     \
  struct Group
#define SCE_PARAMETER(Type, name) \
  static_assert(kHolds<Type, Config::name>, #name " is out of the range of " #Type)
#define SCE_EXTENT(name) static_assert(most_of(Config::name) >= 0)
#define SCE_PARAMETER_OR(Type, name, otherwise)                    \
  template <class Given, class = void>                             \
  struct name##Of {                                                \
    static constexpr Type kValue = otherwise;                      \
  };                                                               \
  template <class Given>                                           \
  struct name##Of<Given, decltype(void(Given::name))> {            \
    static constexpr Type kValue = static_cast<Type>(Given::name); \
  };                                                               \
  static constexpr Type name = name##Of<Config>::kValue
#else
// In angle brackets, so that DeviceHeaders does not inline it.
#include <strategy/schedule/parameters.h>

#define SCE_PARAMETERS(Group) struct Group
#define SCE_PARAMETER(Type, name) KernelParameter<Type, #name> name
#define SCE_EXTENT(name) KernelParameter<Extent, #name> name
#define SCE_PARAMETER_OR(Type, name, otherwise) \
  KernelParameter<Type, #name, static_cast<int64_t>(otherwise)> name = Type { otherwise }
#endif
