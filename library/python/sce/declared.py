"""The ranges of sizes that sce.optimize is given, and the calls that lie within them."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

from sce.errors import SceError
from sce.sizes import DECLARED

_MOST_RANGES = 3


class Declared:
    """`ranges` is by dimension of the example's first tensor. Its other tensors vary in the same
    dimensions, where they have the same size there. Raises SceError."""

    def __init__(self, example: Any, ranges: Mapping[int, range]) -> None:
        self._ranges = dict(ranges)
        self._dims: list[list[int]] = []  # Those that vary, of each tensor.
        if not ranges:
            return
        tensors = [each for each in pytree.tree_leaves(example) if isinstance(each, torch.Tensor)]
        shape = tensors[0].shape if tensors else ()
        if len(ranges) > _MOST_RANGES:
            raise SceError(f"at most {_MOST_RANGES} dimensions may have a range")
        for dim, sizes in ranges.items():
            if not (isinstance(dim, int) and 0 <= dim < len(shape) and isinstance(sizes, range)):
                raise SceError("ranges must be like {0: range(1, 65)}, for the first tensor")
            if shape[dim] < 2 or shape[dim] not in sizes:
                raise SceError(f"give an example whose dimension {dim} is in {sizes}, and not 1")
            if sizes.step < 0 or sizes[0] < 1 or sizes[0] % sizes.step:
                raise SceError(f"{sizes} must rise from a positive multiple of its step")
        self._dims = [
            [dim for dim in ranges if dim < each.dim() and each.shape[dim] == shape[dim]]
            for each in tensors
        ]

    def corners(self, example: Any) -> Iterator[Any]:
        """The example, then the same with sizes of one, which torch.compile traces apart."""
        ones = [dim for dim, sizes in self._ranges.items() if 1 in sizes]
        yield self.marked(example)
        for count in range(1, len(ones) + 1):
            for narrowed in itertools.combinations(ones, count):
                yield self.marked(self._narrowed(example, narrowed))

    def marked(self, call: Any) -> Any:
        """With aliases that tell torch.compile and sce what varies. None outside the ranges."""
        if not self._ranges:
            return call
        leaves, tree = pytree.tree_flatten(call)
        places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        for place, dims in zip(places, self._dims, strict=False):
            tensor = leaves[place]
            if any(d >= tensor.dim() or tensor.shape[d] not in self._ranges[d] for d in dims):
                return None
            if dims:
                alias = leaves[place] = tensor[...]
                setattr(alias, DECLARED, {dim: (f"dim{dim}", self._ranges[dim]) for dim in dims})
                alias._dynamo_weak_dynamic_indices = set(dims)  # As maybe_mark_dynamic does.
        return pytree.tree_unflatten(leaves, tree)

    def _narrowed(self, example: Any, ones: tuple[int, ...]) -> Any:
        all_dims = iter(self._dims)

        def narrow(tensor: torch.Tensor) -> torch.Tensor:
            dims = [dim for dim in next(all_dims) if dim in ones]
            for dim in dims:
                tensor = tensor.narrow(dim, 0, 1)
            return torch.empty_like(tensor).copy_(tensor) if dims else tensor

        return pytree.tree_map_only(torch.Tensor, narrow, example)
