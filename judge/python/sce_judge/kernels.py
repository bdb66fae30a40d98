"""Calls the kernels of kernels.cu. The structures here mirror those there."""

import ctypes
import math
import sys
from ctypes import c_double, c_float, c_int64, c_uint64, c_void_p
from dataclasses import dataclass

import torch

from sce_judge.device import Device


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class DrawArgs(ctypes.Structure):
    _fields_ = [
        ("threads", c_int64),
        ("values", c_void_p),
        ("count", c_int64),
        ("seed", c_uint64),
        *_fields(c_int64, "width is_signed"),
        *_fields(c_float, "base slope tail row_spread upper_half left_half"),
    ]


class ChecksumArgs(ctypes.Structure):
    _fields_ = [
        ("threads", c_int64),
        ("words", c_void_p),
        ("count", c_int64),
        ("key", c_uint64),
        ("sums", c_void_p),
    ]


class CompareArgs(ctypes.Structure):
    _fields_ = [
        ("threads", c_int64),
        *_fields(c_void_p, "got reference own"),
        *_fields(c_int64, "got_is_double reference_is_double count start run stride"),
        *_fields(c_double, "slope allowance overflow"),
        ("totals", c_void_p),
    ]


class SettleArgs(ctypes.Structure):
    _fields_ = [("threads", c_int64), ("words", c_void_p), *_fields(c_int64, "count wait_cycles")]


def draw(device: Device, values: torch.Tensor, args: DrawArgs) -> None:
    """Fills a flat tensor of any float type. Sets the fields of `args` that describe it."""
    target = (
        values if values.dtype == torch.float32 else torch.empty_like(values, dtype=torch.float32)
    )
    args.threads, args.values, args.count = device.threads, target.data_ptr(), target.numel()
    device.launch("Draw", args)
    if values.dtype.itemsize == 1:
        target.clamp_(torch.finfo(values.dtype).min, torch.finfo(values.dtype).max)
    if target is not values:
        values.copy_(target)


def checksum(device: Device, data: torch.Tensor, key: int) -> torch.Tensor:
    """Of bytes whose address and length are multiples of 16."""
    sums = torch.empty(device.threads, dtype=torch.int64, device=data.device)
    count = data.numel() // 16
    device.launch("Checksum", ChecksumArgs(len(sums), data.data_ptr(), count, key, sums.data_ptr()))
    return sums


@dataclass(frozen=True)
class Totals:
    counted: float
    squared_error: float
    squared_reference: float
    non_finite: float
    outliers: float
    worst_excess: float
    worst_index: float
    worst_expected: float
    worst_got: float

    @property
    def rms(self) -> float:
        """Of the reference; one if that is all zero, so that errors are judged absolutely."""
        return math.sqrt(self.squared_reference / self.counted) if self.squared_reference else 1.0

    @property
    def relative_error(self) -> float:
        error = math.sqrt(self.squared_error / self.counted) / self.rms if self.counted else 0.0
        return error if math.isfinite(error) else sys.float_info.max


@dataclass(frozen=True)
class Piece:
    """Indices `start` onwards of dimension `dim` of a tensor. With no `dim`, all of it."""

    values: torch.Tensor
    dim: int | None = None
    start: int = 0

    def of(self, whole: torch.Tensor) -> torch.Tensor:
        if self.dim is None:
            return whole
        return whole.narrow(self.dim, self.start, self.values.shape[self.dim])


class Comparison:
    """Compares a tensor with its reference piece by piece, without waiting for the device."""

    _SUMS = 5  # The rows that are added up. The rest describe the worst element.

    def __init__(
        self,
        device: Device,
        got: torch.Tensor,
        own: torch.Tensor | None,
        slope: float,
        allowance: float = math.inf,
    ) -> None:
        self._device, self._got, self._own = device, got, own
        self._slope, self._allowance = slope, allowance
        threads = max(1, min(device.threads, got.numel()))
        self._totals = torch.zeros(9, threads, dtype=torch.float64, device=got.device)
        self._totals[self._SUMS].fill_(-math.inf)

    def add(self, piece: Piece) -> None:
        got, reference = piece.of(self._got), piece.values
        if got.shape != reference.shape:
            raise ValueError(f"the reference has shape {reference.shape}, not {got.shape}")
        if got.numel() == 0:
            return
        overflow = math.inf
        if got.is_floating_point():
            overflow = torch.finfo(got.dtype).max * (1 - 2**-7)
            got = _dense(got, _wide_type(got))
            reference = _dense(reference, _wide_type(got, reference))
        else:
            got, reference = _as_doubles(got, reference)
        own = None if self._own is None else _dense(piece.of(self._own), got.dtype)
        inner, run, stride = 0, got.numel(), 0
        if piece.dim is not None:
            inner = math.prod(got.shape[piece.dim + 1 :])
            run, stride = inner * got.shape[piece.dim], inner * self._got.shape[piece.dim]
        args = CompareArgs(
            threads=self._totals.shape[1],
            got=got.data_ptr(),
            reference=reference.data_ptr(),
            own=None if own is None else own.data_ptr(),
            got_is_double=got.dtype == torch.float64,
            reference_is_double=reference.dtype == torch.float64,
            count=got.numel(),
            start=piece.start * inner,
            run=run,
            stride=stride,
            slope=self._slope,
            allowance=self._allowance,
            overflow=overflow,
            totals=self._totals.data_ptr(),
        )
        self._device.launch("Compare", args)

    def totals(self) -> Totals:
        sums, worst = self._totals[: self._SUMS], self._totals[self._SUMS :]
        column = worst.index_select(1, worst[0].argmax().reshape(1))
        return Totals(*torch.cat([sums.sum(1), column.flatten()]).tolist())


def _wide_type(*tensors: torch.Tensor) -> torch.dtype:
    return torch.float64 if any(t.dtype == torch.float64 for t in tensors) else torch.float32


def _dense(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return tensor.to(dtype).contiguous()


def _as_doubles(got: torch.Tensor, reference: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Integers that differ stay different, also beyond 2^53."""
    if got.dtype == torch.bool:  # Its bytes may be neither 0 nor 1.
        got, reference = got.view(torch.uint8), reference.to(torch.uint8)
    wide, expected = got.double(), reference.double()
    wide = torch.where((got != reference) & (wide == expected), wide * (1 + 2**-51), wide)
    return wide.contiguous(), expected.contiguous()
