"""What lasts from request to request: the device, the arena, the child processes and the clocks."""

import functools
import json
import secrets
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from sce_judge.compiler import build_cubin
from sce_judge.device import Cpu, Device
from sce_judge.gpu import BLOCK_THREADS, CYCLES_PER_US, Gpu
from sce_judge.runner import Runner
from sce_judge.warmers import Warmers

_ARENA_GRAIN_BYTES = 64 << 20
_TUNERS_FOR_EACH_HELPER = 3


class Session:
    def __init__(self, options: dict[str, Any]) -> None:
        """`options` are those of JudgeOptions in judge/judge.h, and `runner`, its program.

        The program sce-sandbox and the launcher's library lie beside that.
        """
        self.timeout_s: float = options.get("timeout_s", 0)
        self.device: Device
        cache_dir, ordinal = Path(options["cache_dir"]), options.get("gpu")
        self.cache_dir = cache_dir
        self.sandbox = str(Path(options["runner"]).with_name("sce-sandbox"))
        self.launcher = Path(options["runner"]).with_name("sce-launcher.so")
        helpers = tuners = 0
        if ordinal is None:
            self.device, settings = Cpu(cache_dir), {}
        else:
            tuners = _TUNERS_FOR_EACH_HELPER * options["compile_helpers"]
            if torch.cuda.is_available():  # Each helper's context takes device memory.
                tuners = min(tuners, torch.cuda.mem_get_info(ordinal)[1] // (12 << 30))
            helpers = min(options["compile_helpers"], tuners)
            cubin_for = functools.partial(build_cubin, cache_dir=cache_dir)
            self.device = gpu = Gpu(ordinal, cubin_for, other_contexts=2 + helpers)
            settings = {
                "ordinal": ordinal,
                "settle_cubin": str(gpu.cubin),
                "settle_blocks": gpu.threads // BLOCK_THREADS,
                "settle_threads": BLOCK_THREADS,
                "flush_bytes": gpu.flush_bytes,
                "cycles_per_us": CYCLES_PER_US,
            }
        self.runner = Runner([options["runner"], json.dumps(settings)], self.device.inherited_fds)
        self.warmers = Warmers(ordinal or 0, helpers, tuners)
        self.has_several_problems = False
        self.phases_s: defaultdict[str, float] = defaultdict(float)
        self._phase, self._phase_began_s = "other", time.perf_counter()

    def new_seed(self) -> int:
        """Never leaves this process."""
        return secrets.randbits(62)

    def reserve(self, size_bytes: int, tightly: bool) -> None:
        """Makes the arena this large. Unless `tightly`, it keeps room for later requests.

        A lone problem may share the card with its caller, so a large candidate's room goes back.
        """
        device = self.device
        roomy_bytes = device.largest_arena_bytes // 2
        room_bytes = size_bytes if self.has_several_problems else size_bytes // 8
        wanted = (
            size_bytes if tightly else max(size_bytes, min(size_bytes + room_bytes, roomy_bytes))
        )
        wanted += -wanted % _ARENA_GRAIN_BYTES
        kept_bytes = roomy_bytes if self.has_several_problems else min(2 * wanted, roomy_bytes)
        most_bytes = wanted if tightly else max(wanted, kept_bytes + _ARENA_GRAIN_BYTES)
        if size_bytes <= device.arena_bytes <= most_bytes:
            return
        self.runner.use_arena(None)
        device.resize_arena(wanted)
        self.runner.use_arena(device.arena_address())

    def empty_cache(self) -> None:
        """In a suite, PyTorch's cache is kept, since filling it again would take longer."""
        if isinstance(self.device, Gpu) and not self.has_several_problems:
            with suppress(RuntimeError):  # The caller finds out that the context is ruined.
                torch.cuda.empty_cache()

    def release_memory(self) -> int:
        """Gives the most bytes of a GPU that tensors and the arena took since the last call."""
        if not isinstance(self.device, Gpu):
            return 0
        peak_bytes = torch.cuda.max_memory_reserved() + self.device.arena_bytes
        if not self.has_several_problems:
            self.warmers.retire_if_done()
        self.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        return int(peak_bytes)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Books the time inside to `name`, except for that of phases within it."""
        outer = self._switch(name)
        try:
            yield
            self.device.synchronize()
        finally:
            self._switch(outer)

    def take_phases(self) -> dict[str, float]:
        """The seconds booked since the last call, longest first."""
        self._switch(self._phase)
        phases_s, self.phases_s = self.phases_s, defaultdict(float)
        return dict(sorted(phases_s.items(), key=lambda phase: -phase[1]))

    def close(self) -> None:
        self.warmers.close()
        self.runner.close()

    def _switch(self, name: str) -> str:
        now_s, outer = time.perf_counter(), self._phase
        self.phases_s[outer] += now_s - self._phase_began_s
        self._phase, self._phase_began_s = name, now_s
        return outer
