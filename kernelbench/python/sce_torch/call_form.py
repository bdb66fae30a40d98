"""How each of some problems is called, as Python expressions for an exported ModelNew."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import torch

from sce_torch import problem, problem_modes
from sce_torch.export_graph import export_graph
from sce_torch.helper import serve
from sce_torch.problem_effects import faked


def call_form(spec: str) -> dict[str, str]:
    """The fields of export/templates/model.py.in. Raises ProblemError."""
    loaded = problem.load(spec)
    instance = loaded.instantiate("meta")
    returned: list[Any] = []
    instance.model.register_forward_hook(lambda _, __, result: returned.append(result))
    with loaded.blame("export"):
        with faked(instance.tensors) as fakes, problem_modes.on_device("cpu"):
            instance.run(fakes)
        return {
            "init_inputs": "get_init_inputs() or []"
            if hasattr(loaded.module, "get_init_inputs")
            else "[]",
            "arguments": _outline(instance.arguments),
            "modes": repr(_faithful_modes(loaded)),
            "state": repr([slot.name.split(".") for slot in instance.slots[instance.user_count :]]),
            "results": _results(returned[-1], itertools.count()),
        }


def _faithful_modes(loaded: problem.Problem) -> list[bool]:
    """The values of `training` in which the model does what its exported graph does."""
    tuned = export_graph(loaded) | {"dropout_disabled": False}
    return [training for training in (False, True) if export_graph(loaded, training) == tuned]


def _constant(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or isinstance(value, bool | int | float | str | torch.dtype):
        return repr(value)
    raise TypeError(f"a {type(value).__name__} among its arguments or results cannot be written")


def _outline(value: Any) -> str:
    """As _sce_outline in runtime.py gives it."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_outline, value))}]"
    return "..." if isinstance(value, torch.Tensor) else _constant(value)


def _results(value: Any, numbers: Iterator[int]) -> str:
    if isinstance(value, torch.Tensor):
        return f"outputs[{next(numbers)}]"
    if isinstance(value, dict):
        pairs = (f"{_constant(key)}: {_results(item, numbers)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if not isinstance(value, list | tuple):
        return _constant(value)
    items = f"[{', '.join(_results(item, numbers) for item in value)}]"
    if type(value).__module__ == "torch.return_types":
        return f"torch.return_types.{type(value).__name__}({items})"
    return items if isinstance(value, list) else f"tuple({items})"


if __name__ == "__main__":
    serve(lambda specs: [call_form(spec) for spec in specs])
