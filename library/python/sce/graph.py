"""A graph that torch.compile has captured, run by sce's kernels where there are any."""

import collections
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from sce.autocast import uses_autocast, with_casts_written_out
from sce.errors import SceError
from sce.problem_file import ProblemFile, is_number
from sce.program import Kernels

_NOISE, _NOISE_MS = 1.01, 0.003
# Of one graph. After the first shapes, another is searched only once it has come often.
_FIRST_SEARCHES, _MOST_SEARCHES, _CALLS_FOR_A_SEARCH, _MOST_COUNTED = 2, 16, 32, 4096
_CHANGING = "its shapes or numbers keep changing; for generate(), use a static cache"

# Gives the kernels of a problem, in a precision class. Raises SceError.
Supplier = Callable[[ProblemFile, str], Kernels]


def precision_class() -> str:
    """The loosest that the user's TF32 settings allow."""
    if torch.backends.cudnn.conv.fp32_precision != "tf32":
        return "strict"
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "torch"


def _loses_to_eager(result: dict[str, Any]) -> bool:
    """In a caller's loop, by more than noise."""
    eager = [each for each in result.get("baselines", ()) if each["name"].startswith("eager")]
    if not (eager and eager[-1]["wall_ms"] and result["wall_ms"]):
        return False
    return result["wall_ms"] > _NOISE * eager[-1]["wall_ms"] + _NOISE_MS


class CapturedGraph:
    """Called in the graph's place. PyTorch's guards have checked all but what `_key` holds."""

    def __init__(self, graph: fx.GraphModule, supplier: Supplier, frozen: bool) -> None:
        # Or else torch.compile would not notice a hook that is added later.
        torch._dynamo.config.skip_nnmodule_hook_guards = False
        self._graph, self._supplier, self._frozen = graph, supplier, frozen
        self._runners: dict[Any, Callable[..., Any]] = {}
        self._calls: collections.Counter[Any] = collections.Counter()
        nodes = graph.graph.find_nodes(op="placeholder")
        examples = [node.meta.get("example_value") for node in nodes]
        self._numbers = [
            i for i, pair in enumerate(zip(nodes, examples, strict=True)) if is_number(*pair)
        ]
        self._resizable = [
            i
            for i, value in enumerate(examples)
            if isinstance(value, torch.Tensor) and value._has_symbolic_sizes_strides
        ]

    def __call__(self, *inputs: Any) -> Any:
        key = self._key(inputs)
        if key not in self._runners:
            if self._has_come_too_seldom(key):
                return self._in_pytorch(_CHANGING)(*inputs)
            try:
                self._runners[key] = self._runner(*self.kernels(inputs))
            except SceError as error:
                self._runners[key] = self._in_pytorch(str(error))
        return self._runners[key](*inputs)

    def kernels(self, inputs: Sequence[Any]) -> tuple[ProblemFile, Kernels]:
        """Raises SceError."""
        values = pytree.tree_leaves([n.meta.get("example_value") for n in self._graph.graph.nodes])
        tracked = any(isinstance(each, torch.Tensor) and each.grad_fn for each in values)
        transformed = torch._C._are_functorch_transforms_active()
        if (tracked and torch.is_grad_enabled()) or transformed:
            raise SceError("it needs gradients")
        if torch.autograd.forward_ad._current_level >= 0:
            raise SceError("it needs gradients")
        graph = self._graph
        if uses_autocast(graph):
            ProblemFile(graph, inputs, self._frozen)  # Its refusals name the user's own calls.
            graph = with_casts_written_out(graph, inputs)
        problem = ProblemFile(graph, inputs, self._frozen)
        return problem, self._supplier(problem, precision_class())

    def _has_come_too_seldom(self, key: Any) -> bool:
        """A growing cache has a new shape in every call, and searching each would never pay."""
        if len(self._runners) < _FIRST_SEARCHES:
            return False
        if len(self._calls) >= _MOST_COUNTED:
            self._calls.clear()
        self._calls[key] += 1
        return self._calls[key] < _CALLS_FOR_A_SEARCH or len(self._runners) >= _MOST_SEARCHES

    def _key(self, inputs: Sequence[Any]) -> Any:
        if not (self._numbers or self._resizable):
            return precision_class()
        numbers = [inputs[i] for i in self._numbers]
        return (
            precision_class(),
            *(each.item() if isinstance(each, torch.Tensor) else each for each in numbers),
            *((inputs[i].shape, inputs[i].stride()) for i in self._resizable),
        )

    def _runner(self, problem: ProblemFile, kernels: Kernels) -> Callable[..., Any]:
        order, permutations, exported = problem.order, problem.permutations, kernels.exported
        if reason := exported._SCE_KERNELS.unfit(problem.device):
            raise SceError(reason)
        if _loses_to_eager(kernels.result):
            raise SceError("its own kernels are faster here")
        overlap, run_kernels = exported._SCE_KERNELS.overlap, exported._sce_run
        draws = problem.unused_draws

        def run(*inputs: Any) -> Any:
            tensors = [inputs[position] for position in order]
            if reason := overlap(tensors):
                return self._in_pytorch(reason)(*inputs)
            for draw in draws:
                draw()
            results = list(run_kernels(None, tensors))
            for number, permutation in permutations.items():
                results[number] = results[number].permute(permutation)
            return results

        if torch._C._is_any_autocast_enabled():  # The steps that PyTorch runs have their casts.
            run_kernels = torch.autocast(problem.device.type, enabled=False)(run_kernels)
        return torch.no_grad()(run) if torch.is_grad_enabled() else run

    def _in_pytorch(self, reason: str) -> Callable[..., Any]:
        def run(*inputs: Any) -> Any:
            warnings.warn(f"PyTorch runs this call, since {reason}", stacklevel=2)
            return self._graph(*inputs)

        return run
