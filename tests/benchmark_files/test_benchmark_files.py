"""Other benchmarks' problems and solutions, written here as their documents describe them."""

import importlib.util
import json
import subprocess
import sys

import pytest
import torch
from checkout import SCE
from emulated_gpu import ON_GPU, equipped

from sce_torch import problem

DEFINITION = {
    "name": "scaled_halves",
    "axes": {
        "rows": {"type": "var"},
        "width": {"type": "expr", "expression": "2 * half"},
        "half": {"type": "const", "value": 8},
    },
    "inputs": {
        "x": {"shape": ["rows", "width"], "dtype": "float32"},
        "order": {"shape": ["rows"], "dtype": "int64"},
        "scale": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": {"shape": ["rows", "half"], "dtype": "float32"}},
    "custom_inputs_entrypoint": "make",
    "reference": "import torch\n"
    "def make(axes, device):\n"
    "    return {'order': torch.randperm(axes['rows'], device=device)}\n"
    "def run(x, order, scale):\n"
    "    return (x[:, :8] * x[:, 8:] * scale)[order]\n",
}
INPUTS = {"x": {"type": "random"}, "order": {"type": "custom"}}
WORKLOADS = [
    {"axes": {"rows": rows}, "inputs": INPUTS | {"scale": {"type": "scalar", "value": 0.5}}}
    for rows in (5, 12)
]
TASK = """
files:
  - {"name": "submission.py", "source": "@SUBMISSION@"}
  - {"name": "utils.py", "source": "../utils.py"}
  - {"name": "reference.py", "source": "reference.py"}
tests:
  - {"size": 3, "negate": False, "seed": 1}
benchmarks:
  - size: 40
    negate: true
    seed: 2
"""
REFERENCE = """
import torch
from utils import FACTOR

def generate_input(size, negate, seed):
    generator = torch.Generator(device="cuda").manual_seed(seed)
    x = torch.rand(size, device="cuda", generator=generator)
    return -x if negate else x, torch.empty_like(x)

def ref_kernel(data):
    return data[0] * FACTOR
"""
SUBMISSION = """
from utils import FACTOR

def custom_kernel(data):
    x, out = data
    out[...] = x * {}
    return out
"""
CHALLENGE = """
import torch
from core.challenge_base import ChallengeBase, RandTensor

class Challenge(ChallengeBase):
    def reference_impl(self, x, total, y, n):
        y.copy_(x[:n] * 2)
        total.add_(x.sum())

    def get_solve_signature(self):
        return {"x": (0, "in"), "total": (0, "inout"), "y": (0, "out"), "n": (0, "in")}

    def generate_performance_test(self):
        total, y = torch.rand(1, device=self.device), torch.empty(6, device=self.device)
        return {"x": RandTensor((50,), 1, 2), "total": total, "y": y, "n": 6}
"""
CHALLENGE_BASE = """
class ChallengeBase:
    def __init__(self, device="cuda"):
        self.device = device

class RandTensor:
    def __init__(self, shape, low, high):
        self.shape, self.low, self.high, self.dtype = shape, low, high, "float32"
"""


def lines(rows):
    return "\ufeff" + "".join(json.dumps(row) + "\r\n" for row in rows)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("my benchmarks")
    files = {
        "sol/definition.json": json.dumps(DEFINITION),
        "sol/workload.jsonl": lines(WORKLOADS),
        "definitions/misc/halves.json": json.dumps(DEFINITION),
        "workloads/misc/halves.jsonl": lines({"workload": each} for each in WORKLOADS),
        "lonely/definition.json": json.dumps(DEFINITION),
        "tasks/utils.py": "FACTOR = 3",
        "tasks/triple/task.yml": TASK,
        "tasks/triple/reference.py": REFERENCE,
        "core/challenge_base.py": CHALLENGE_BASE,
        "easy/double/challenge.py": CHALLENGE,
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return root


def sce(folder, *arguments):
    return subprocess.run([SCE, *arguments], cwd=folder, capture_output=True, text=True)


def verdict(folder, file, name, text, *flags):
    (folder / name).write_text(text)
    flags += ("--json", "--allow-library", "--no-baselines", "--device", "cpu")
    done = sce(folder, "eval", "--problem", file, "--candidate", name, *flags)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)["reason"]


def solve(folder, file, out, *flags):
    flags += ("--epochs", "0", "--seeds", "1", "--no-baselines", "--history", "history")
    done = sce(folder, "run", "--problem", file, "--out", out, *flags)
    assert done.returncode == 0, done.stderr
    done = sce(folder, "export", out, "--format", "solution")
    assert done.returncode == 0, done.stderr
    return folder / done.stdout.strip()


def load(file):
    """With kernels that really run."""
    spec = importlib.util.spec_from_file_location(file.stem, file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    for key in module._TEXTS:
        equipped(sys.modules[type(module._model(key)).__module__])
    return module


@pytest.mark.filterwarnings("error:PyTorch runs")
@pytest.mark.parametrize(
    ("file", "language", "flags", "sizes"),
    [
        ("sol/definition.json", "languages", (), (5, 7, 11, 12)),
        ("definitions/misc/halves.json", "language", ("--problems", "1-2"), (5, 12)),
    ],
)
def test_a_definition_gets_one_solution_for_its_ranges_or_workloads(
    folder, file, language, flags, sizes
):
    solution = json.loads(solve(folder, file, f"run_{language}", *flags).read_text())
    assert solution["definition"] == "scaled_halves" and language in solution["spec"]
    (folder / "main.py").write_text(solution["sources"][0]["content"])
    run = load(folder / "main.py").run
    for rows in sizes:
        with torch.device("cuda" if ON_GPU else "cpu"):
            x, order = torch.randn(rows, 16), torch.randperm(rows)
        torch.testing.assert_close(run(x, order, 0.5), (x[:, :8] * x[:, 8:] / 2)[order])


def test_a_task_gets_a_submission(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder / "tasks")
    kernel = load(solve(folder, "tasks/triple/task.yml", "task", "--problems", "1")).custom_kernel
    x, y = (torch.randn(size, device="cuda" if ON_GPU else "cpu") for size in (40, 7))
    torch.testing.assert_close(kernel((x, torch.empty_like(x))), x * 3)
    with pytest.warns(UserWarning, match="PyTorch runs"):
        torch.testing.assert_close(kernel((y, y)), y * 3)
    del sys.modules["utils"]


def test_a_solution_of_several_files_is_judged(folder):
    main = "from parts.gate import gate\ndef go(x, order, scale, y): y[:] = gate(x)[order] * scale"
    gate = "def gate(x): return x[:, :8] * x[:, 8:]"
    sources = [{"path": "main.py", "content": main}, {"path": "parts/gate.py", "content": gate}]
    text = json.dumps({"spec": {"entry_point": "main.py::go"}, "sources": sources})
    assert verdict(folder, "sol/definition.json", "s.json", text, "--workload", "2") == "accepted"


@pytest.mark.parametrize(("factor", "reason"), [("FACTOR", "accepted"), ("3.01", "wrong_result")])
def test_a_submission_is_judged(folder, factor, reason):
    assert verdict(folder, "tasks/triple/task.yml", "s.py", SUBMISSION.format(factor)) == reason


def test_a_challenge_is_a_problem_and_its_solve_is_judged(folder):
    instance = problem.load({"file": str(folder / "easy/double/challenge.py")}).instantiate("cpu")
    assert 1 <= instance.tensors[0].min() < instance.tensors[0].max() <= 2
    text = "def solve(x, total, y, n):\n    y[:] = 2 * x[:n]\n    total += x.sum()\n"
    assert verdict(folder, "easy/double/challenge.py", "solve.py", text) == "accepted"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("suite list --problem lonely/definition.json", "put them in"),
        ("suite list --problem sol/definition.json --problems 5", "from 1 to 4"),
        ("suite list --problem sol/definition.json tasks/utils.py", "a run of its own"),
    ],
)
def test_a_file_that_cannot_be_used_gets_the_cause(folder, arguments, message):
    done = sce(folder, *arguments.split())
    assert done.returncode == 2 and message in done.stderr
