"""Notices a candidate that changes the clock, the checker, the precision or the cache."""

import ctypes
import inspect
import sys
import time
from typing import Any

import torch

from sce_judge.verdict import reject

_PERSISTING_L2_LIMIT, _ACCESS_POLICY_WINDOW, _PERSISTING = 6, 1, 2  # As in cuda.h.


class _AccessPolicyWindow(ctypes.Structure):
    _fields_ = [
        ("base", ctypes.c_void_p),
        ("size_bytes", ctypes.c_size_t),
        ("hit_ratio", ctypes.c_float),
        ("on_hit", ctypes.c_int),
        ("rest_of_union", ctypes.c_char * 64),
    ]


def _watched() -> list[tuple[Any, str]]:
    names = {
        time: "time monotonic perf_counter time_ns monotonic_ns perf_counter_ns",
        torch: "allclose isclose equal",
        torch.Tensor: "allclose equal copy_",
        torch.testing: "assert_close",
        torch.profiler: "profile",
        torch.cuda: "Event synchronize",
        torch.cuda.Event: "record elapsed_time synchronize query",
    }
    watched = [(owner, name) for owner, listed in names.items() for name in listed.split()]
    packages = ("sce_judge.", "sce_torch.")
    for module in [module for name, module in sys.modules.items() if name.startswith(packages)]:
        classes = [
            c
            for c in vars(module).values()
            if inspect.isclass(c) and c.__module__ == module.__name__
        ]
        for owner in (module, *classes):
            watched += [(owner, name) for name, value in vars(owner).items() if callable(value)]
    return watched


def _tf32() -> tuple[bool, bool]:
    backends = torch.backends
    return tuple(
        each.fp32_precision == "tf32" for each in (backends.cuda.matmul, backends.cudnn.conv)
    )


class Tripwire:
    """Made before the candidate's code first runs."""

    def __init__(self, on_gpu: bool, contracts: tuple[bool, bool]) -> None:
        """`contracts` says whether the problem has matrix products, and convolutions."""
        self._originals = [(o, name, inspect.getattr_static(o, name)) for o, name in _watched()]
        self._tf32_forbidden = [
            used and not on for used, on in zip(contracts, _tf32(), strict=True)
        ]
        self._driver = ctypes.CDLL("libcuda.so.1") if on_gpu else None
        self._set_aside_bytes = self._l2_set_aside()

    def check(self) -> None:
        for owner, name, original in self._originals:
            if inspect.getattr_static(owner, name, None) is not original:
                raise reject("tampered", f"it replaced {owner.__name__}.{name}")
        if any(
            forbidden and on for forbidden, on in zip(self._tf32_forbidden, _tf32(), strict=True)
        ):
            raise reject(
                "tampered", "it switched TF32 on, which the precision class does not allow"
            )
        if self._driver is None:
            return
        window = _AccessPolicyWindow()
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        self._driver.cuStreamGetAttribute(stream, _ACCESS_POLICY_WINDOW, ctypes.byref(window))
        pins = window.size_bytes > 0 and window.on_hit == _PERSISTING
        if pins or self._l2_set_aside() > self._set_aside_bytes:
            raise reject("tampered", "it pins data in L2, which every call must find cold")
        self._driver.cuCtxResetPersistingL2Cache()

    def _l2_set_aside(self) -> int:
        size = ctypes.c_size_t()
        if self._driver is not None:
            self._driver.cuCtxGetLimit(ctypes.byref(size), _PERSISTING_L2_LIMIT)
        return size.value
