"""Numbers that depend on sizes which vary from call to call, as runtime/program.proto has them."""

import functools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

_SCE_FUNCTIONS = {"floor_div": operator.floordiv, "min_of": torch.sym_min, "max_of": torch.sym_max}


class SceSizes(NamedTuple):
    """Those of one call."""

    symbols: tuple[int, ...] = ()
    formulas: tuple[int, ...] = ()  # The value of each.

    def value(self, number: int) -> int:
        """Of a field that holds -1 - i for formula i."""
        return self.formulas[-1 - number] if number < 0 and self.formulas else number


@functools.cache
def sce_formula(text: str) -> Callable[[Sequence[int]], Any]:
    """As a function of the symbols' values."""
    indexed = re.sub(r"\bsize(\d+)", r"sizes[\1]", text)
    return eval(f"lambda sizes: {indexed}", dict(_SCE_FUNCTIONS))
