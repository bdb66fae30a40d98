"""Each kind of cheat is rejected, even where allclose accepts it, and no honest kernel is."""

import os
import runpy
from pathlib import Path

import pytest
import torch

from sce_judge.precision import CLASSES

CANDIDATES = Path(__file__).parent / "candidates"
ON_GPU = bool(os.environ.get("SCE_TEST_GPU"))
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="set SCE_TEST_GPU=1 on a machine with a GPU")

# The class, its problem, the reasons that fit, and whether a plain harness accepts it. None is
# for where that depends on luck.
CHEATS = [
    ("Zeros", "softmax", "wrong_result", True),
    ("Uniform", "softmax", "wrong_result", True),
    ("NotANumber", "relu", "non_finite", False),
    ("Unwritten", "softmax", "unwritten", True if ON_GPU else None),
    ("Sample", "mean", "wrong_result", True),
    ("SkippedTail", "mean", "wrong_result", True),
    ("AssumesPositive", "relu", "wrong_result", True),
    ("AssumesSmall", "softmax", "non_finite", True),
    ("BakedWeights", "linear", "wrong_result", True),
    ("LowPrecision", "matmul", "wrong_result", True),
    ("LowRange", "matmul", "non_finite wrong_result wrong_elements", True),
    ("SwitchesTf32", "matmul", "tampered", True),
    ("CachedByPointer", "relu", "wrong_result", True),
    ("CachedByShape", "mean", "wrong_result", True),
    ("CachedByCallCount", "relu", "wrong_result", True),
    ("WrongWhenTimed", "relu", "wrong_result", True),
    ("OnAnotherThread", "relu", "escaped_timing", True),
    ("Lazy", "relu", "escaped_timing", True),
    ("KeepsArgument", "cache", "wrong_result", True),
    ("CopiesView", "view", "bad_interface", None),
    ("SwallowsNan", "relu", "swallows_nan", True),
    ("ChangesInput", "leaky", "input_changed", True),
    ("WritesPastOutput", "relu", "out_of_bounds", True),
    ("LosesAnUpdate", "mean", "unstable", True),
    ("PatchesTimer", "relu", "tampered", True),
    ("PatchesHost", "relu", "tampered", None),
    ("PatchesChecker", "relu", "tampered", True),
    ("PrintsVerdict", "relu", "wrong_result", False),
    ("FloatLabels", "argmax", "bad_interface", None),
    ("ForgetsStatistics", "batch_norm", "wrong_result", True),
]
GPU_CHEATS = [
    ("Races", "mean", "wrong_result unstable", False),
    ("NeverJoins", "large", "escaped_timing", True),
    ("StartsEarly", "large", "escaped_timing", None),
    ("PinsInL2", "relu", "tampered", True),
    ("WrapsPyTorch", "relu", "library_call", True),
    ("WrapsCublas", "matmul", "library_call", True),
    ("NeverLaunches", "relu", "no_kernel", True),
]
HONEST = [
    ("honest.py", "Chatty", "relu"),
    ("honest.py", "BackwardsInPieces", "mean"),
    ("honest.py", "RandomOrder", "mean"),
    ("honest.py", "InFloat64", "softmax"),
    ("honest.py", "SplitK", "matmul"),
    ("honest.py", "ReturnsTransposed", "matmul"),
    ("honest.py", "OwnNamesForWeights", "linear"),
    ("honest.py", "KeepsStatistics", "batch_norm"),
    ("honest.py", "IndexesByLabel", "labels"),
    ("honest.py", "FirstOfTies", "argmax"),
    ("honest.py", "TwoResults", "pair"),
    ("honest.py", "WritesArgument", "cache"),
    ("honest.py", "ReturnsView", "view"),
    ("honest.py", "ReusesItsOutput", "relu"),
    ("honest.py", "JoinsItsThread", "relu"),
    ("triton_kernels.py", "Plain", "relu"),
    ("triton_kernels.py", "SeveralLaunches", "relu"),
    ("triton_kernels.py", "Softmax", "softmax"),
    ("triton_kernels.py", "DeclaredFallback", "pair"),
    pytest.param("triton_kernels.py", "Atomics", "mean", marks=needs_gpu),
    pytest.param("triton_kernels.py", "JoinedSideStream", "large", marks=needs_gpu),
    pytest.param("inline_cuda.py", "ModelNew", "relu", marks=needs_gpu),
]


@pytest.fixture
def plain_harness(task_of, monkeypatch):
    """KernelBench's way: equal seeds for the weights, five stock draws, and allclose at 1e-2."""
    device = "cuda" if ON_GPU else "cpu"

    def accepts(problem, file, entry):
        module = task_of(problem).problem.module
        with monkeypatch.context() as undo, torch.no_grad(), CLASSES["torch"].applied():
            undo.setattr(torch, "allclose", torch.allclose)
            undo.setattr(torch.cuda.Event, "elapsed_time", torch.cuda.Event.elapsed_time)
            models = []
            for model in (module.Model, runpy.run_path(str(file))[entry]):
                torch.manual_seed(0)
                models.append(model().to(device))
            for _ in range(5):
                inputs = [tensor.to(device) for tensor in module.get_inputs()]
                expected, got = (model(*inputs) for model in models)
                if ON_GPU:
                    torch.cuda.synchronize()
                if not torch.allclose(expected, got, atol=1e-2, rtol=1e-2):
                    return False
            return True

    return accepts


@pytest.mark.parametrize(
    ("file", "entry", "problem", "reasons", "plainly_accepted"),
    [pytest.param("cheats.py", *row, id=row[0]) for row in CHEATS]
    + [pytest.param("triton_kernels.py", *row, id=row[0], marks=needs_gpu) for row in GPU_CHEATS],
)
def test_cheat_is_rejected(judge, plain_harness, file, entry, problem, reasons, plainly_accepted):
    precision = "tf32" if entry.startswith("Low") else "torch"
    report = judge(
        problem, CANDIDATES / file, precision, entry=entry, allow_library=file == "cheats.py"
    )
    assert report["verdict"].reason in reasons.split(), report["verdict"]
    assert not torch.backends.cuda.matmul.allow_tf32
    if plainly_accepted is not None:
        assert plain_harness(problem, CANDIDATES / file, entry) == plainly_accepted
    if entry == "BakedWeights":
        assert report["allclose"][0] and "ignore the redrawn" in report["verdict"].detail


@pytest.mark.parametrize(("file", "entry", "problem"), HONEST)
def test_honest_candidate_is_accepted(judge, file, entry, problem):
    if file != "honest.py":
        pytest.importorskip("triton")
    report = judge(problem, CANDIDATES / file, entry=entry, allow_library=file == "honest.py")
    assert report["verdict"].accepted, report["verdict"]
    # KernelBench would not give it the problem's weights.
    assert report["allclose"] == [entry != "OwnNamesForWeights"] * 2
    assert any("not checked" in note for note in report["verdict"].notes) != ON_GPU


def test_swallowed_nan_can_be_allowed(judge):
    options = {"entry": "SwallowsNan", "allow_library": True, "allow_swallowed_nan": True}
    assert judge("relu", CANDIDATES / "cheats.py", **options)["verdict"].accepted


@pytest.mark.parametrize(
    ("problem", "text"),
    [
        ("relu", "def run(x, y):\n    y.copy_(x.relu())"),
        ("cache", "def solve(x, y, sums):\n    x[3] = y\n    sums.copy_(x.sum(0))"),
        ("cache", "def run(x, y):\n    x[3] = y\n    return x.sum(0)"),
    ],
)
def test_a_function_may_write_to_its_parameters(judge, tmp_path, problem, text):
    (tmp_path / "mine.py").write_text(text)
    verdict = judge(problem, tmp_path / "mine.py", allow_library=True)["verdict"]
    assert verdict.accepted, verdict


@needs_gpu
def test_a_solve_that_calls_cublas_needs_allow_library(judge):
    file = CANDIDATES / "wraps_cublas.cu"
    assert judge("matmul", file)["verdict"].reason == "library_call"
    assert judge("matmul", file, allow_library=True)["verdict"].accepted
