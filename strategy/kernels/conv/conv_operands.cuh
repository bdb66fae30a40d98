// The format in which the halo kernel's input and weights reach the tensor cores.
#pragma once

#include "strategy/kernels/conv/parameters.cuh"
#include "strategy/kernels/matmul/operand_format.cuh"

namespace sce::tensor {

// How many of a plane's eight places a value takes. It is loaded into the first of them.
template <class Config>
constexpr int kPlacesOfAValue = ConvLayoutParameters<Config>::kInTf32 ? 2 : 1;

template <class Config>
SCE_DEVICE Packed<8> pack_plane(const float (&places)[8]) {
  if constexpr (ConvLayoutParameters<Config>::kInTf32) {
    Packed<8> packed;
    SCE_UNROLL
    for (int i = 0; i < 4; ++i) packed[i] = bit_cast<uint32_t>(ptx::round_to_tf32(places[2 * i]));
    return packed;
  } else {
    return pack<Config::kBFloat16, false>(places);
  }
}

}  // namespace sce::tensor
