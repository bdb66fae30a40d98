"""Records what runs on the GPU during one call, on every stream."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch

from sce_judge.foreign.activity import qualified_name
from sce_judge.gpu import Gpu

T = TypeVar("T")

# Long enough for the host to queue the whole call, so that a stream that does not wait runs early.
_WAIT_US = 20_000
_MARGIN_S = 0.005  # The profiler drops what it dates outside its window.
_MARKER = "Settle"
_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")
_BUILDS = {".py", ".cu", ".so", ".cubin"}
_MOST_ACTIVITIES = 20_000


def watch(gpu: Gpu, function: Callable[[], T], reply: dict[str, Any]) -> T:
    """Adds `span_us` and `activities`, as sce_judge.foreign.activity reads them, to `reply`."""
    kinds = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=kinds) as profiler:
        gpu.synchronize()
        time.sleep(_MARGIN_S)
        gpu.settle(_WAIT_US, flush=False)
        result = function()
        gpu.settle(0, flush=False)
        gpu.synchronize()
        time.sleep(_MARGIN_S)
    path = Path("trace.json")
    profiler.export_chrome_trace(str(path))
    events = json.loads(path.read_text(errors="replace"), strict=False)["traceEvents"]
    path.unlink()
    on_device = [event for event in events if event.get("cat") in _ON_DEVICE]
    on_device.sort(key=lambda event: event["args"]["correlation"])
    markers = [event for event in on_device if event["name"] == _MARKER]
    if len(markers) < 2:
        return result
    start_us = markers[0]["ts"] + markers[0]["dur"]
    reply["span_us"] = markers[-1]["ts"] - start_us
    own = [event for event in on_device if event is not markers[0] and event is not markers[-1]]
    built = _built({event["name"] for event in own})
    operators = _Operators(events)
    reply["activities"] = [
        {
            "name": event["name"][:2000],
            "start_us": event["ts"] - start_us,
            "end_us": event["ts"] + event["dur"] - start_us,
            "built": event["cat"] == "kernel" and event["name"] in built,
            "operators": operators.around(event),
        }
        for event in own[:_MOST_ACTIVITIES]
    ]
    return result


def _built(kernels: set[str]) -> set[str]:
    """Those whose function is named in the candidate's source, or in something built from it."""
    found: set[str] = set()
    for path in Path().rglob("*"):
        if path.suffix in _BUILDS and path.is_file() and found != kernels:
            data = path.read_bytes()
            found |= {
                name
                for name in kernels
                if all(word.encode() in data for word in qualified_name(name).split("::"))
            }
    return found


class _Operators:
    def __init__(self, events: list[dict[str, Any]]) -> None:
        self._operators = [event for event in events if event.get("cat") == "cpu_op"]
        self._launches = {
            event["args"]["correlation"]: event
            for event in events
            if event.get("cat") in ("cuda_runtime", "cuda_driver")
        }

    def around(self, activity: dict[str, Any]) -> list[str]:
        """Those that were running when it was launched, the outermost first."""
        launch = self._launches.get(activity["args"]["correlation"])
        running = [
            operator
            for operator in self._operators
            if launch and 0 <= launch["ts"] - operator["ts"] <= operator["dur"]
        ]
        return [operator["name"] for operator in sorted(running, key=lambda each: each["ts"])]
