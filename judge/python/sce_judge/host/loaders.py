"""Builds each form of candidate that sce_judge.foreign.binding knows, in the current folder."""

import ctypes
import importlib.util
import os
import re
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from sce_judge.verdict import reject
from sce_torch import problem_modes
from sce_torch.problem_instance import Slot, state_of

Json = dict[str, Any]
Tensors = list[torch.Tensor]

CONSTRUCTOR_SEED = 42
_NEEDS_ALL_OF_TORCH = re.compile(r"\b(?:nn|autograd|linalg|fft|special|py)::|pybind11|PYBIND11")
_NARROW_C_TYPES = {"float": ctypes.c_float, "double": ctypes.c_double, "bool": ctypes.c_bool}


class Loaded(ABC):
    fallbacks: tuple[str, ...] = ()
    has_other_weights = False  # Whether it was built with others than those it is first given.

    def bind(self, inputs: Tensors) -> None:
        """Once, with tensors whose values will change from call to call."""
        self.inputs = inputs

    @abstractmethod
    def run(self, outputs: Tensors) -> Any:
        """Returns the results. It may write them to `outputs`."""

    def prepare(self, outputs: Tensors) -> None:  # noqa: B027 - few need it.
        """Before each call, and not timed."""

    def state(self, slot: int) -> torch.Tensor:
        """What an argument, or a piece of the module's state, is now."""
        return self.inputs[slot]


class Module(Loaded):
    def __init__(self, request: Json, device: torch.device) -> None:
        self._problem, self._device = request["problem"], device
        with _redirected(device):
            module = _imported(request)
            if not callable(getattr(module, request["class"], None)):
                raise reject("bad_interface", f"it defines no `{request['class']}`; add one")
            torch.manual_seed(CONSTRUCTOR_SEED)
            self._model = getattr(module, request["class"])(*request["init_inputs"])
        if not isinstance(self._model, torch.nn.Module):
            raise reject("bad_interface", f"`{request['class']}` must derive from torch.nn.Module")
        self._model.requires_grad_(False).to(device)
        if self._problem["without_dropout"]:
            problem_modes.disable_dropout_modules(self._model)
        self.fallbacks = tuple(map(str, getattr(module, "SCE_FALLBACKS", ())))

    def bind(self, inputs: Tensors) -> None:
        """Gives each of the problem's weights to the one of the same name, or else shape."""
        super().bind(inputs)
        free = dict(state_of(self._model))
        wanted = {
            i: name for i, (name, kind) in enumerate(self._problem["slots"]) if kind != "user"
        }
        self._slots: dict[int, Slot] = {}
        for likeness in (str, lambda name: name.rpartition(".")[2], lambda _: ""):
            for slot, name in wanted.items():
                for mine, tensor in list(free.items()) if slot not in self._slots else ():
                    if likeness(mine.name) == likeness(name) and tensor.shape == inputs[slot].shape:
                        self._slots[slot] = mine
                        del free[mine]
                        break
        for slot, name in wanted.items():
            if slot not in self._slots:
                shape = tuple(inputs[slot].shape)
                raise reject("bad_interface", f"it has nothing to hold {name}, of shape {shape}")
        self.has_other_weights = not all(
            torch.equal(mine.content(self._model).to(inputs[slot]), inputs[slot])
            for slot, mine in self._slots.items()
        )
        self.prepare([])
        user = iter(inputs)
        self._arguments = pytree.tree_map(
            lambda leaf: next(user) if leaf is ... else leaf, self._problem["arguments"]
        )

    def prepare(self, outputs: Tensors) -> None:
        for slot, mine in self._slots.items():
            if mine.kind == "parameter":
                mine.content(self._model).data = self.inputs[slot]
            else:
                mine.fill(self._model, self.inputs[slot])

    def run(self, outputs: Tensors) -> Any:
        with _redirected(self._device) as stack:
            if self._problem["no_dropout"]:
                stack.enter_context(problem_modes.NoDropout())
            return self._model(*self._arguments)

    def state(self, slot: int) -> torch.Tensor:
        mine = self._slots.get(slot)
        return mine.content(self._model).detach() if mine else self.inputs[slot]


def _redirected(device: torch.device) -> ExitStack:
    """On the CPU, .cuda() and device="cuda" stay there."""
    stack = ExitStack()
    if device.type == "cpu":
        stack.enter_context(problem_modes.on_device("cpu"))
    return stack


def _mend_interpreter() -> None:
    """Under NumPy 2.4, Triton 3.6's interpreter cannot loop to a bound that is an argument."""
    with suppress(ImportError, AttributeError):
        from triton.runtime import interpreter

        patch = interpreter._patch_lang_tensor

        def patch_further(tensor: Any, *rest: Any) -> None:
            patch(tensor, *rest)
            tensor.__index__ = lambda self: int(self.handle.data.item())

        interpreter._patch_lang_tensor = patch_further


def _imported(request: Json) -> Any:
    if not request["sm"] and "triton" in request["text"]:
        _mend_interpreter()
    path = Path("candidate.py").resolve()
    path.write_text(request["text"], "utf-8")  # Triton and inspect read it again.
    sys.path += map(str, request["includes"])
    spec = importlib.util.spec_from_file_location("candidate", path)
    assert spec is not None and spec.loader is not None
    sys.modules["candidate"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Extension(Loaded):
    def __init__(self, request: Json, device: torch.device) -> None:
        from torch.utils import cpp_extension

        self._arguments, self._device = request["arguments"], device
        Path("build").mkdir(exist_ok=True)
        sources = [_written(Path("candidate.cu"), request["text"])]
        if request["declaration"]:
            binding = Path(__file__).with_name("binding.cpp.in").read_text()
            binding = binding.replace("@DECLARATION@", request["declaration"])
            sources.append(
                _written(Path("binding.cpp"), binding.replace("@NAME@", request["function"]))
            )
        includes = list(map(str, request["includes"]))
        if not includes and not _NEEDS_ALL_OF_TORCH.search(request["text"]):
            Path("light/torch").mkdir(parents=True, exist_ok=True)
            light = Path(__file__).with_name("extension.h.in").read_text()
            _written(Path("light/torch/extension.h"), light)
            includes.append(str(Path("light").resolve()))
        # PyTorch would switch the half types' operators off, which kernels commonly use.
        unset = [
            flag.replace("-D", "-U") for flag in cpp_extension.COMMON_NVCC_FLAGS if "-D" in flag
        ]
        module = cpp_extension.load(
            "candidate",
            sources,
            extra_cuda_cflags=["-O3", *unset, *request["flags"]],
            extra_include_paths=includes,
            extra_ldflags=_libraries(request["text"]),
            build_directory=str(Path("build").resolve()),
        )
        self._function = getattr(module, request["function"])

    def run(self, outputs: Tensors) -> Any:
        return self._function(*(self._argument(*each) for each in self._arguments))

    def _argument(self, kind: str, value: Any) -> Any:
        if kind == "input":
            return self.inputs[value]
        return value.to(self._device) if isinstance(value, torch.Tensor) else value


class WithoutModule(Loaded):
    """A function that gets every tensor as an argument."""

    _request: Json

    def prepare(self, outputs: Tensors) -> None:
        for output, slot in self._request["in_place"].items():
            outputs[output].copy_(self.inputs[slot])

    def state(self, slot: int) -> torch.Tensor:
        if self._request["problem"]["slots"][slot][1] != "user":
            raise reject("bad_interface", "a function cannot update a module's buffers")
        in_place = {slot: output for output, slot in self._request["in_place"].items()}
        return self._outputs[in_place[slot]] if slot in in_place else self.inputs[slot]

    def _written(self, outputs: Tensors) -> Tensors:
        self._outputs = outputs
        return outputs[: len(self._request["problem"]["views"])]


class Function(WithoutModule):
    def __init__(self, request: Json, device: torch.device) -> None:
        self._request, self._device = request, device
        with _redirected(device):
            module = _imported(request)
        self._function = getattr(module, request["function"])
        self.fallbacks = tuple(map(str, getattr(module, "SCE_FALLBACKS", ())))

    def run(self, outputs: Tensors) -> Any:
        tensors = {"input": self.inputs, "output": outputs}
        arguments = [
            value if kind == "value" else tensors[kind][value]
            for kind, value in self._request["arguments"]
        ]
        with _redirected(self._device):
            result = self._function(*arguments)
        return self._written(outputs) if self._request["writes"] else result


class Solution(Loaded):
    """Several files, with a function that takes forward()'s arguments and maybe the outputs."""

    def __init__(self, request: Json, device: torch.device) -> None:
        self._request, self._device = request, device
        for name, text in request["files"].items():
            Path("solution", name).parent.mkdir(parents=True, exist_ok=True)
            _written(Path("solution", name), text)
        module = self._build(Path("solution").resolve())
        self._function: Any = getattr(module, request["function"], None)
        if self._function is None:
            raise reject("bad_interface", f"it defines no `{request['function']}`; add one")
        self.fallbacks = tuple(map(str, getattr(module, "SCE_FALLBACKS", ())))

    def _build(self, folder: Path) -> Any:
        if not self._request["sm"] and "triton" in self._request["text"]:
            _mend_interpreter()
        sys.path[:0] = map(str, [folder, *self._request["includes"]])
        with _redirected(self._device):
            return importlib.import_module(self._request["file"][:-3].replace("/", "."))

    def bind(self, inputs: Tensors) -> None:
        super().bind(inputs)
        spare = self._request["spare"]
        given = (torch.empty_like(t) if slot in spare else t for slot, t in enumerate(inputs))
        self._arguments = pytree.tree_map(
            lambda leaf: next(given) if leaf is ... else leaf, self._request["problem"]["arguments"]
        )

    def run(self, outputs: Tensors) -> Any:
        written = outputs[: len(self._request["problem"]["views"])] * self._request["writes"]
        with _redirected(self._device):
            result = self._function(*self._arguments, *written)
        return written or result


class SolutionExtension(Solution):
    def _build(self, folder: Path) -> Any:
        from torch.utils import cpp_extension

        options, names = self._request["options"], self._request["files"]
        Path("build").mkdir(exist_ok=True)
        return cpp_extension.load(
            "candidate",
            [str(folder / name) for name in names if name.endswith((".cu", ".cpp", ".cc"))],
            extra_cflags=options["cflags"],
            extra_cuda_cflags=["-O3", *options["cuda_cflags"], *self._request["flags"]],
            extra_include_paths=list(map(str, [folder, *self._request["includes"]])),
            extra_ldflags=options["ld_flags"],
            build_directory=str(Path("build").resolve()),
        )


class Solve(WithoutModule):
    def __init__(self, request: Json, device: torch.device) -> None:
        self._request = request
        library, sm = Path("candidate.so").resolve(), request["sm"]
        if not library.exists():
            architecture = f"{sm}{'a' * (sm in (90, 100))}"
            command = [
                f"{os.environ['CUDA_HOME']}/bin/nvcc",
                *["-O3", "-std=c++17", "-shared", "-Xcompiler", "-fPIC", "-o", "partial.so"],
                f"-gencode=arch=compute_{architecture},code=sm_{architecture}",
                *(f"-I{folder}" for folder in request["includes"]),
                _written(Path("candidate.cu"), request["text"]),
                *_libraries(request["text"]),
                *request["flags"],
            ]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode != 0:
                raise RuntimeError(f"nvcc failed:\n{done.stdout}{done.stderr}")
            Path("partial.so").replace(library)
        self._solve = getattr(ctypes.CDLL(str(library)), "solve", None)
        if self._solve is None:
            raise reject("bad_interface", 'it exports no `solve`; declare that `extern "C"`')

    def run(self, outputs: Tensors) -> Any:
        arguments = []
        for (kind, value), name in zip(
            self._request["arguments"], self._request["types"], strict=True
        ):
            if kind == "value":
                # An integer of any width travels in a whole register.
                arguments.append(_NARROW_C_TYPES.get(name, ctypes.c_int64)(value))
            else:
                tensor = (self.inputs if kind == "input" else outputs)[value]
                arguments.append(ctypes.c_void_p(tensor.data_ptr()))
        assert self._solve is not None
        self._solve(*arguments)
        return self._written(outputs)


def _written(path: Path, text: str) -> str:
    """Leaves a file that is up to date alone, so that its build is."""
    if not path.exists() or path.read_text("utf-8") != text:
        path.write_text(text, "utf-8")
    return str(path)


def _libraries(text: str) -> list[str]:
    headers = {"cublas_v2.h": "-lcublas", "cublasLt.h": "-lcublasLt", "cudnn.h": "-lcudnn"}
    return [flag for header, flag in headers.items() if header in text]


LOADERS: dict[str, Callable[[Json, torch.device], Loaded]] = {
    "module": Module,
    "function": Function,
    "extension": Extension,
    "solve": Solve,
    "solution": Solution,
    "solution_extension": SolutionExtension,
}
