"""Runs a candidate on the arena, and watches how it behaves."""

import ctypes
import mmap
import threading
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from sce_judge.gpu import Gpu
from sce_judge.host import loaders, profile
from sce_judge.host.allocations import GuardedAllocations
from sce_judge.host.tampering import Tripwire
from sce_judge.timing import Stopwatch
from sce_judge.verdict import reject
from sce_torch.problem_effects import owner_of

Json = dict[str, Any]

_SAME_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_PLAIN = (torch.Tensor, torch.nn.Parameter)


class Stage:
    """Each method takes a request, and fills in the reply."""

    def start(self, request: Json, reply: Json) -> None:
        torch.set_grad_enabled(False)
        ordinal = request["gpu"]
        self._gpu = None if ordinal is None else Gpu(ordinal, lambda _: Path(request["cubin"]))
        self._device = self._gpu.torch_device if self._gpu else torch.device("cpu")
        self._stopwatch = Stopwatch(self._gpu)
        self._calls = 0

    def load(self, request: Json, reply: Json) -> None:
        self._problem = request["problem"]
        backends = torch.backends
        backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32 = self._problem["tf32"]
        self._tripwire = Tripwire(self._gpu is not None, self._problem["contracts"])
        self._candidate: loaders.Loaded = loaders.LOADERS[request["kind"]](request, self._device)
        reply["fallbacks"] = self._candidate.fallbacks

    def attach(self, request: Json, reply: Json) -> None:
        address = request["arena"]
        if self._gpu:
            self._gpu.attach_arena(address)
        else:
            self._mapping = mmap.mmap(address["fd"], address["bytes"])

    def call(self, request: Json, reply: Json) -> None:
        if self._calls == 0:
            self._place(request["offsets"])
            reply["has_other_weights"] = self._candidate.has_other_weights
        self._calls += 1
        for slot in self._problem["mutated"]:
            self._inputs[slot].copy_(self._shared_inputs[slot])
        self._candidate.prepare(self._outputs)
        guards = GuardedAllocations(self._device)
        threads, stream = set(threading.enumerate()), self._stream()
        snapshots: list[torch.Tensor] = []

        def run() -> Any:
            with guards if request["mode"] == "guarded" else nullcontext():
                return self._candidate.run(self._outputs)

        def deliver(result: Any) -> None:
            """On the current stream, so that it sees only the work that the clock saw."""
            for output, tensor in zip(self._outputs, self._results(result), strict=True):
                snapshots.append(output.clone() if tensor is output else output.copy_(tensor))

        if self._gpu and request["mode"] == "watched":
            result, time_ms, exposed = profile.watch(self._gpu, run, reply), 0.0, False
            deliver(result)
        else:
            result, time_ms, exposed = self._stopwatch.time(run, then=deliver)
        if self._gpu:
            self._gpu.synchronize()
        reply |= {"delivered": True, "time_ms": time_ms, "exposed": exposed}

        self._tripwire.check()
        # A compiler may leave its pool of threads behind in the first call.
        if self._calls > 1 and set(threading.enumerate()) - threads:
            raise reject("escaped_timing", "it left a thread running; join it before returning")
        if self._stream() != stream:
            raise reject("escaped_timing", "it left another stream current; restore the first")
        for snapshot, tensor in zip(snapshots, self._results(result), strict=True):
            bits = _SAME_BITS[tensor.element_size()]
            if not torch.equal(snapshot.view(bits), tensor.view(bits)):
                raise reject("escaped_timing", "its output was still being written after the call")
        guards.check()

    def _stream(self) -> int:
        return torch.cuda.current_stream().cuda_stream if self._gpu else 0

    def _place(self, offsets: list[int]) -> None:
        layouts = self._problem["inputs"] + self._problem["outputs"]
        tensors = [
            self._view(offset, *layout) for offset, layout in zip(offsets, layouts, strict=True)
        ]
        count = len(self._problem["inputs"])
        self._shared_inputs, self._outputs = tensors[:count], tensors[count:]
        # What the problem itself changes, the candidate may change too, in a copy.
        self._inputs = [
            tensor.clone() if slot in self._problem["mutated"] else tensor
            for slot, tensor in enumerate(self._shared_inputs)
        ]
        self._candidate.bind(self._inputs)

    def _view(
        self, offset: int, dtype: torch.dtype, shape: Any, strides: Any, first: int, size_bytes: int
    ) -> torch.Tensor:
        if size_bytes == 0:
            return torch.empty(shape, dtype=dtype, device=self._device)
        if self._gpu:
            data = self._gpu.view(offset, size_bytes)
        else:
            window = (ctypes.c_char * size_bytes).from_buffer(self._mapping, offset)
            data = torch.frombuffer(window, dtype=torch.uint8)
        return data.view(dtype).as_strided(shape, strides, first)

    def _check_aliases(self, results: list[torch.Tensor]) -> None:
        """A caller who later writes to a result, or to an argument, must see what PyTorch gives."""
        is_module = isinstance(self._candidate, loaders.Module)
        for number, (result, slot) in enumerate(zip(results, self._problem["views"], strict=True)):
            # A function's results go to buffers of their own, unless it works in place.
            must_match = is_module or slot in self._problem["written"]
            if not must_match or result is self._outputs[number] or type(result) not in _PLAIN:
                continue
            own = owner_of(result, self._inputs) if result.numel() else slot
            if own != slot:
                name = self._problem["slots"][max(own, slot)][0]
                kind = "a view of" if slot >= 0 else "apart from"
                raise reject(
                    "bad_interface", f"output{number} must be {kind} {name}, as in PyTorch"
                )

    def _results(self, result: Any) -> list[torch.Tensor]:
        """One for each output. Raises Rejected if they do not fit."""
        results = [leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        wanted = len(self._problem["views"])
        if len(results) != wanted:
            raise reject("bad_interface", f"it returned {len(results)} tensors, not {wanted}")
        self._check_aliases(results)
        results += map(self._candidate.state, self._problem["updates"][wanted:])
        for number, (tensor, output) in enumerate(zip(results, self._outputs, strict=True)):
            if type(tensor) not in _PLAIN or tensor.is_neg():
                raise reject("escaped_timing", f"output{number} is lazy: a {type(tensor).__name__}")
            if tensor.numel() == output.numel() == 1 and tensor is not output:
                results[number] = tensor = tensor.reshape(output.shape)
            got, expected = (f"{t.dtype}{list(t.shape)} on {t.device}" for t in (tensor, output))
            if got != expected:
                raise reject("bad_interface", f"output{number} is {got}, not {expected}")
        return results
