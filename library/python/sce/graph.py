"""A graph that torch.compile has captured, run by sce's kernels where there are any."""

import collections
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from sce.autocast import uses_autocast, with_casts_written_out
from sce.detaching import with_detaching_written_out
from sce.errors import SceError
from sce.problem_file import ProblemFile, is_number
from sce.program import Kernels
from sce.sizes import Sizes, number_in

_NOISE, _NOISE_MS = 1.01, 0.003
_MOST_HOST_MS = 0.1  # For a call, and for each region of it that PyTorch runs.
# Of one graph. After the first searches, a single shape is searched only once it has come often.
_FIRST_SEARCHES, _MOST_SEARCHES, _CALLS_FOR_A_SEARCH, _MOST_COUNTED = 2, 16, 32, 4096
_CHANGING = "its shapes or numbers keep changing"

# Gives the kernels of a problem, in a precision class. Raises SceError.
Supplier = Callable[[ProblemFile, str], Kernels]
# Gives the function that runs a call, from the values of the sizes that vary.
_Runners = Callable[[list[Any]], Callable[..., Any]]


def precision_class() -> str:
    """The loosest that the user's TF32 settings allow."""
    if torch.backends.cudnn.conv.fp32_precision != "tf32":
        return "strict"
    return "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else "torch"


def _loses_to_eager(result: dict[str, Any]) -> bool:
    """In a caller's loop, or for training in the time of both passes, by more than noise."""
    if passes := [result, result["backward"]] if "backward" in result else []:
        own_ms, eager_ms = (
            sum(row[name] or 0 for row in passes) for name in ("latency_ms", "eager_ms")
        )
        return all(row["eager_ms"] for row in passes) and own_ms > _NOISE * eager_ms + _NOISE_MS
    eager = [each for each in result.get("baselines", ()) if each["name"].startswith("eager")]
    if not (eager and eager[-1]["wall_ms"] and result["wall_ms"]):
        return False
    # On a card that others use, a loop's time can be off by more than the host could explain.
    steps = 1 + sum(each["implementation"] == "pytorch" for each in result["regions"])
    if result["latency_ms"] + steps * _MOST_HOST_MS < result["eager_ms"]:
        return False
    return result["wall_ms"] > _NOISE * eager[-1]["wall_ms"] + _NOISE_MS


class CapturedGraph:
    """Called in the graph's place. PyTorch's guards have checked all but what `_key` holds."""

    def __init__(
        self, graph: fx.GraphModule, supplier: Supplier, frozen: bool, trains: bool = True
    ) -> None:
        """Unless it `trains`, PyTorch runs a graph that needs gradients."""
        # Or else torch.compile would not notice a hook that is added later.
        torch._dynamo.config.skip_nnmodule_hook_guards = False
        self._graph, self._supplier, self._frozen = graph, supplier, frozen
        self._may_train = trains and not frozen
        values = pytree.tree_leaves([node.meta.get("example_value") for node in graph.graph.nodes])
        self._is_tracked = any(isinstance(each, torch.Tensor) and each.grad_fn for each in values)
        self._runners: dict[Any, Callable[..., Any]] = {}
        self._bands: list[tuple[str, Sizes, _Runners]] = []  # Each with its precision class.
        self._why_no_bands = ""
        self._searches = 0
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
        if (runner := self._runners.get(key)) is None:
            runner = self._from_a_band(inputs, key[0])
            if runner is None and self._has_come_too_seldom(key):
                return self._in_pytorch(_CHANGING + self._why_no_bands)(*inputs)
            if len(self._runners) >= _MOST_COUNTED:
                self._runners.clear()
            runner = self._runners[key] = runner or self._for_one_shape(inputs)
        return runner(*inputs)

    def sizes(self, inputs: Sequence[Any]) -> Sizes:
        """Raises SceError."""
        if self._needs_gradients():
            raise SceError("with gradients each shape needs a search of its own")
        if uses_autocast(self._graph):
            raise SceError("under autocast each shape needs a search of its own")
        floats = [i for i in self._numbers if isinstance(number_in(inputs[i]), float)]
        if any(isinstance(inputs[i], torch.Tensor | bool) for i in {*self._numbers} - {*floats}):
            raise SceError("it reads a whole number from a tensor, or takes a flag")
        return Sizes(self._graph.graph, inputs, floats)

    def kernels(self, inputs: Sequence[Any], sizes: Sizes | None) -> tuple[ProblemFile, Kernels]:
        """Raises SceError."""
        trains = self._needs_gradients()
        if trains and not self._may_train:
            raise SceError("it needs gradients; pass backward=True, and do not freeze the weights")
        is_forward_mode = torch.autograd.forward_ad._current_level >= 0
        if is_forward_mode or torch._C._are_functorch_transforms_active():
            raise SceError("it needs gradients through torch.func or in forward mode")
        graph = with_detaching_written_out(self._graph) if trains else self._graph
        if uses_autocast(graph):
            ProblemFile(graph, inputs, self._frozen)  # Its refusals name the user's own calls.
            graph = with_casts_written_out(graph, inputs)
        problem = ProblemFile(graph, inputs, self._frozen, sizes, trains)
        return problem, self._supplier(problem, precision_class())

    def _needs_gradients(self) -> bool:
        return self._is_tracked and torch.is_grad_enabled()

    def _from_a_band(self, inputs: Sequence[Any], precision: str) -> Callable[..., Any] | None:
        for known, sizes, runner_at in self._bands:
            if known == precision and (values := sizes.of(inputs)) is not None:
                return runner_at(values)
        if (
            not (self._numbers or self._resizable)
            or self._why_no_bands
            or len(self._bands) >= _MOST_SEARCHES
        ):
            return None
        try:
            sizes = self.sizes(inputs)
            self._bands.append((precision, sizes, self._runners_of(*self.kernels(inputs, sizes))))
        except SceError as error:
            self._why_no_bands = f", and no kernels take them all: {error}"
            return None
        return self._bands[-1][2](sizes.own)

    def _for_one_shape(self, inputs: Sequence[Any]) -> Callable[..., Any]:
        self._searches += 1
        try:
            return self._runners_of(*self.kernels(inputs, None))([])
        except SceError as error:
            return self._in_pytorch(str(error))

    def _has_come_too_seldom(self, key: Any) -> bool:
        """Searching a shape that never comes again would not pay."""
        if self._searches < _FIRST_SEARCHES:
            return False
        if len(self._calls) >= _MOST_COUNTED:
            self._calls.clear()
        self._calls[key] += 1
        return self._calls[key] < _CALLS_FOR_A_SEARCH or self._searches >= _MOST_SEARCHES

    def _key(self, inputs: Sequence[Any]) -> Any:
        if not (self._numbers or self._resizable):
            return (precision_class(),)
        return (
            precision_class(),
            *[number_in(inputs[i]) for i in self._numbers],
            *[(inputs[i].shape, inputs[i].stride()) for i in self._resizable],
        )

    def _runners_of(self, problem: ProblemFile, kernels: Kernels) -> _Runners:
        order, permutations, draws = problem.order, problem.permutations, problem.unused_draws
        exported, run_kernels = kernels.exported._SCE_KERNELS, kernels.exported._sce_run
        if reason := exported.unfit(problem.device):
            raise SceError(reason)
        if _loses_to_eager(kernels.result) and not (problem.sizes and problem.sizes.is_declared):
            return lambda _: self._in_pytorch("its own kernels are faster here")
        if torch._C._is_any_autocast_enabled():  # The steps that PyTorch runs have their casts.
            run_kernels = torch.autocast(problem.device.type, enabled=False)(run_kernels)

        def runner_at(sizes: list[Any]) -> Callable[..., Any]:
            bound = exported.at(tuple(exported.split(sizes)[1])) if sizes else exported
            if bound is None:
                return self._in_pytorch("one of its tensors is empty")
            overlap = bound.overlap

            def run(*inputs: Any) -> Any:
                tensors = [inputs[position] for position in order]
                if reason := overlap(tensors):
                    return self._in_pytorch(reason)(*inputs)
                for draw in draws:
                    draw()
                results = list(run_kernels(None, tensors + sizes))
                for number, permutation in permutations.items():
                    results[number] = results[number].permute(permutation)
                return results

            return torch.no_grad()(run) if torch.is_grad_enabled() and not problem.trains else run

        return runner_at

    def _in_pytorch(self, reason: str) -> Callable[..., Any]:
        def run(*inputs: Any) -> Any:
            warnings.warn(f"PyTorch runs this call, since {reason}", stacklevel=2)
            return self._graph(*inputs)

        return run
