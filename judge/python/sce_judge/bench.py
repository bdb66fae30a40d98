"""One request's hold on the arena: a problem's inputs, and one candidate at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from sce_judge import arena, domains, draws, given
from sce_judge.candidate import Buffer, CallTime, Candidate
from sce_judge.draws import GIVEN, STOCK, Draw
from sce_judge.expected import Expected
from sce_judge.generated import Checkpoint, Generated
from sce_judge.gpu import Gpu
from sce_judge.session import Session
from sce_judge.task import Task
from sce_judge.timing import shortest_possible_ms
from sce_judge.verdict import reject

_EMULATOR_TIMEOUT_S = 120.0


class Bench:
    def __init__(
        self, session: Session, task: Task, candidates: list[Candidate], tightly: bool = False
    ) -> None:
        """With `tightly`, the arena leaves all the memory that it can to PyTorch."""
        self.session, self.task, self.device = session, task, session.device
        self._own_buffers = [
            Buffer(name, role, layout.dtype, layout.size_bytes)
            for role, names, layouts in (
                ("input", [slot.name for slot in task.slots], task.inputs),
                ("output", task.output_names, task.outputs),
            )
            for name, layout in zip(names, layouts, strict=True)
        ]
        self._require_room("its inputs and outputs", self._bytes_with([]))
        sizes = [self._bytes_with(self._scratch_of(candidate)) for candidate in candidates]
        fitting = [size for size in sizes if size <= self.device.largest_arena_bytes]
        with session.phase("arena"):
            session.reserve(max(fitting, default=self._bytes_with([])), tightly)
        self._inputs = arena.Inputs(self.device, 0, self._own_buffers[: len(task.inputs)])
        self._storages = [placed.values for placed in self._inputs.placed]
        self.inputs = [t.view(s) for t, s in zip(task.inputs, self._storages, strict=True)]
        self._stock_seed: int | None = None
        self._calls = 0
        self._given_integers: dict[int, torch.Tensor] = {}
        self.expected: Expected
        self._stable: Expected | None = None
        self._timeout_s = session.timeout_s or self._default_timeout_s()

    @property
    def domains(self) -> list[domains.Domain]:
        if self.task.domains is None:
            self.draw(STOCK)
        assert self.task.domains is not None
        return self.task.domains

    def draw(self, draw: Draw, seed: int | None = None) -> None:
        """Draws afresh, or with the `seed` of an earlier draw."""
        seed = self.session.new_seed() if seed is None else seed
        if draw == STOCK:
            with self.session.phase("draw"):
                self.load(self.task.instantiate(self.device.torch_device, seed).tensors, seed)
            return
        known = self.domains
        if draw == GIVEN:
            with self.session.phase("draw"):
                tensors = given.load()
                if training := self.task.training:
                    torch.manual_seed(seed)
                    tensors = [each.to(self.device.torch_device) for each in tensors]
                    tensors = training.inputs_for(training.with_seeds(tensors))
                draws.copy_stock(self.task, self._storages, tensors)
                self._seal(draw, seed)
            return
        if self._stock_seed is None and any(d.kind == domains.Kind.DISCRETE for d in known):
            self.draw(STOCK)
        with self.session.phase("draw"):
            draws.redraw(self.device, self.task, known, self._storages, draw, seed)
            self._seal(draw, seed)

    def keep_given_integers(self) -> None:
        """Times depend on masks, lengths and indices, so later draws have the caller's, if any."""
        if given.are_there(self.task.problem) and not self.task.training:
            self._given_integers = {
                i: tensor
                for i, tensor in enumerate(given.load())
                if not tensor.is_floating_point() and self.task.slots[i].kind != "parameter"
            }

    def load(self, tensors: list[torch.Tensor], seed: int) -> None:
        """Takes the tensors of the instance that `seed` gives, as the stock draw."""
        with self.session.phase("draw"):
            tensors = [self._given_integers.get(i, tensor) for i, tensor in enumerate(tensors)]
            draws.copy_stock(self.task, self._storages, tensors)
            self._stock_seed = seed
            self._seal(STOCK, seed)
        if self.task.domains is None:
            kinds = [slot.kind for slot in self.task.slots]
            self.task.domains = domains.infer(self.task.trace, self.inputs, kinds)

    @contextmanager
    def put_back(self) -> Iterator[None]:
        """Afterwards the inputs and outputs are as they were before."""
        draw, seed = self.current, self.seed
        # A stock draw may be that of a module's second call, which no seed gives again.
        inputs = self._storages if draw == STOCK else []
        kept = [(tensor, tensor.clone()) for tensor in inputs + self.outputs]
        yield
        if draw != STOCK:
            self.draw(draw, seed)
        for tensor, values in kept:
            tensor.copy_(values)
        self._seal(draw, seed)

    def answers(self) -> Iterator[Expected]:
        """A program with ties to break has a second right answer."""
        yield self.expected
        if self.task.stable_trace is not None:
            stable = self._stable or Expected(
                self.task, self.inputs, self.seed, self.task.stable_trace
            )
            self._stable = stable
            yield stable

    def restore(self) -> None:
        """Undoes whatever a rejected candidate did to the inputs."""
        draw, seed = self.current, self.seed
        if draw != STOCK and self._stock_seed is not None:
            self.draw(STOCK, self._stock_seed)
        self.draw(draw, seed)

    def admit(self, candidate: Candidate) -> None:
        """Makes `candidate` the one that `call` runs."""
        for own, its in zip(self._own_buffers, candidate.buffers, strict=False):
            too_long = its.size_bytes > own.size_bytes > 0
            if (own.role, own.dtype) != (its.role, its.dtype) or too_long:
                raise reject("launch_failed", f"its buffer {its} is not the problem's {own}")
        scratch = self._scratch_of(candidate)
        if len(candidate.buffers) < len(self._own_buffers) or any(
            buffer.role in ("input", "output") for buffer in scratch
        ):
            raise reject("launch_failed", "it has other inputs or outputs than the problem")
        self._require_room("its inputs, outputs and scratch", self._bytes_with(scratch))
        buffers = self._own_buffers[len(self.inputs) :] + scratch
        self._writable = arena.Writable(self.device, self._inputs.end, buffers)
        self.candidate = candidate
        pairs = zip(self.task.outputs, self._writable.placed, strict=False)
        self.outputs: list[torch.Tensor] = [layout.view(placed.values) for layout, placed in pairs]

    def poison(self) -> None:
        self._calls += 1
        with self.session.phase("poison"):
            self._writable.fill(arena.POISON, flip_integers=self._calls % 2 == 0)

    def clear(self) -> None:
        """Instead of `poison`: what a candidate leaves unwritten then looks harmless."""
        with self.session.phase("poison"):
            self._writable.fill(0)

    def call(self, time_steps: bool = False, candidate: Candidate | None = None) -> CallTime:
        """Runs the admitted candidate, or another with the same buffers."""
        placed = self._inputs.placed + self._writable.placed
        with self.session.phase("candidate"):
            return (candidate or self.candidate).call(placed, self._timeout_s, time_steps)

    def call_to_each(self, checkpoints: list[Checkpoint]) -> Iterator[torch.Tensor]:
        """One call of the admitted candidate, which stops to show what each checkpoint holds."""
        assert isinstance(self.candidate, Generated)
        placed = self._inputs.placed + self._writable.placed
        return self.candidate.call_to_each(checkpoints, placed, self._timeout_s)

    def check_memory(self) -> None:
        with self.session.phase("memory_check"):
            self._writable.check()
            self._inputs.check()

    def check_time(self, time_ms: float) -> None:
        gpu = self.device
        if not isinstance(gpu, Gpu):
            return
        least_bytes = self.task.least_bytes
        shortest_ms = shortest_possible_ms(
            least_bytes, gpu.attributes["l2_bytes"], gpu.peak_bytes_per_s
        )
        if time_ms < shortest_ms:
            detail = f"it took {time_ms:.4f} ms, but {least_bytes} bytes need {shortest_ms:.4f} ms"
            raise reject("impossible_time", detail)

    def _seal(self, draw: Draw, seed: int) -> None:
        self.current, self.seed, self.expected = draw, seed, Expected(self.task, self.inputs, seed)
        self._stable = None
        self._inputs.seal(self.session.new_seed())

    def _scratch_of(self, candidate: Candidate) -> list[Buffer]:
        return candidate.buffers[len(self._own_buffers) :]

    def _bytes_with(self, scratch: list[Buffer]) -> int:
        return arena.span_bytes(self._own_buffers + scratch) + arena.GUARD_BYTES

    def _require_room(self, what: str, size_bytes: int) -> None:
        if size_bytes > self.device.largest_arena_bytes:
            raise reject(
                "too_large",
                f"{what} take {size_bytes / 1e9:.1f} GB; beside the reference, the device has room "
                f"for {self.device.largest_arena_bytes / 1e9:.1f} GB",
            )

    def _default_timeout_s(self) -> float:
        """Lets the plainest honest kernel finish: a hundredth of the device's rates is enough."""
        if not isinstance(self.device, Gpu):
            return _EMULATOR_TIMEOUT_S
        multiprocessors = self.device.attributes["multiprocessors"]
        memory_s = self._bytes_with([]) / (multiprocessors * 1e8)
        return 2 + memory_s + self.task.trace.contraction_flops() / (multiprocessors * 2e9)
