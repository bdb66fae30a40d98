"""The dispatcher of an exported file whose sizes vary."""

import functools
import pathlib
import struct
from collections.abc import Sequence
from typing import Any

import torch

from sce_runtime.kernels import SceKernels

SCE_OTHER_SIZES = "its sizes are outside the ranges that the kernels were made for"


class SceBands:
    """Stands for the first of its kernels that take a call's sizes.

    A call's `arguments` are the kernels' tensors, and then the value of each of the `symbols`.
    """

    def __init__(self, symbols: int, *bands: SceKernels) -> None:
        self.symbols, self.bands = symbols, bands
        self.at = functools.lru_cache(maxsize=256)(self._at)

    def use_cubins(self, folder: pathlib.Path) -> None:
        for band in self.bands:
            band.use_cubins(folder / str(band.program.most_product))

    def split(self, arguments: Sequence[Any]) -> tuple[Sequence[torch.Tensor], Sequence[int]]:
        """A float travels as the bits of a float64."""
        sizes = [
            struct.unpack("q", struct.pack("d", each))[0] if type(each) is float else each
            for each in arguments[-self.symbols :]
        ]
        return arguments[: -self.symbols], sizes

    def objection(self, arguments: Sequence[Any]) -> str:
        tensors, sizes = self.split(arguments)
        if torch.compiler.is_compiling():  # The sizes may be symbols, and so choose no band yet.
            widest = self.bands[-1]
            if not widest.program.takes(sizes):
                return SCE_OTHER_SIZES
            return widest.setting(tensors) or widest.mismatch(tensors, sizes)
        kernels = self.at(tuple(sizes))
        return SCE_OTHER_SIZES if kernels is None else kernels.objection(tensors)

    def unfit(self, device: torch.device) -> str:
        return next(filter(None, (band.unfit(device) for band in self.bands)), "")

    def prepare(self, arguments: Sequence[Any]) -> None:
        """Each band has its own snapshot of the frozen weights, which no size changes."""
        tensors, sizes = self.split(arguments)
        for band in self.bands:
            band.at(tuple(sizes)).prepare(tensors)

    def run(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        tensors, sizes = self.split(arguments)
        if (kernels := self.at(tuple(sizes))) is None:
            raise ValueError(SCE_OTHER_SIZES)
        return kernels.program.run(tensors)

    def _at(self, sizes: tuple[int, ...]) -> SceKernels | None:
        return next((band.at(sizes) for band in self.bands if band.program.takes(sizes)), None)
