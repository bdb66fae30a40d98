"""Gives what a candidate allocates through PyTorch poison and guard bands."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from sce_judge.arena import GUARD_BYTES, POISON
from sce_judge.verdict import reject

_GUARD = 0xA5
_UNSET = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_SET = {"zeros", "zeros_like", "new_zeros", "ones", "ones_like", "full", "full_like", "clone"}


class GuardedAllocations(TorchDispatchMode):
    """Also sees the calls that an extension makes from C++."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device
        self._guards: list[tuple[torch.Tensor, torch.Tensor, torch.Size]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__
        if name not in _UNSET | _SET or type(result) is not torch.Tensor:
            return result
        if result.device != self._device or result.layout != torch.strided or not result.numel():
            return result
        size = result.untyped_storage().nbytes()
        block = torch.empty(
            2 * GUARD_BYTES + size + -size % 8, dtype=torch.uint8, device=self._device
        )
        block.view(torch.int64).fill_(POISON)
        before, after = block[:GUARD_BYTES], block[GUARD_BYTES + size :]
        self._guards.append((before.fill_(_GUARD), after.fill_(_GUARD), result.shape))
        # On a storage of its own, since code may count on an offset of zero.
        storage = block.untyped_storage()[GUARD_BYTES : GUARD_BYTES + size]
        guarded = result.new_empty(0).set_(storage, 0, result.shape, result.stride())
        return guarded.copy_(result) if name in _SET else guarded

    def check(self) -> None:
        """Call when the device is idle. Raises Rejected."""
        for before, after, shape in self._guards:
            for side, guard in (("before", before), ("after", after)):
                if bool((guard != _GUARD).any()):
                    detail = f"it wrote {side} a tensor of shape {tuple(shape)} that it allocated"
                    raise reject("out_of_bounds", detail)
