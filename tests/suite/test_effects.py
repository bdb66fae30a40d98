"""What forward() does besides computing becomes part of the graph, or is refused at its line."""

import os
import sys

import pytest
import torch
import torch.nn.functional as F

from sce_judge.foreign.subject import describe
from sce_torch.export_graph import export_graph
from sce_torch.problem import ProblemError, load

PROBLEM = """\
import dataclasses, random, numpy, torch
import torch.nn.functional as F
CALLS, TOTAL = 0, torch.zeros(4)
Stats = dataclasses.make_dataclass("Stats", ["mean"])
class Model(torch.nn.Module):
    step = 0
    def __init__(self):
        super().__init__()
        self.first, self.seen, self.table, self.drop = True, [], None, torch.nn.Dropout()
        self.weights, self.pair = [torch.randn(4), {{"b": torch.randn(4)}}], (torch.ones(4),) * 2
        self.register_buffer("h", torch.zeros(4))
    def forward(self, x, y):
        global CALLS
        z = x + 1
        {statement}
        return z
def get_inputs():
    return {inputs}
"""
TWO = "[torch.randn(3, 4), torch.randn(3, 4)]"


def problem_of(tmp_path, statement, inputs=TWO):
    path = tmp_path / "problem.py"
    path.write_text(PROBLEM.format(statement=statement, inputs=inputs))
    return load({"file": str(path)})


@pytest.mark.parametrize(
    ("statement", "changed"),
    [
        ("x[1] = y[0]", ["input0"]),
        ("torch.add(x, 1, out=y)", ["input1"]),
        ("y.t().unbind(0)[2].zero_()", ["input1"]),
        ("self.h.data.mul_(0.9).add_(x.mean(0))", ["h"]),
        ("self.h.data = self.h * 2", ["h"]),
        ("self.h = self.h + x[0]", ["h"]),
        ("self.h += x[0]; y.detach().neg_()", ["input1", "h"]),
        ("self.weights[1]['b'].add_(1)", ["weights.1.b"]),
        ("self.weights[0] = self.weights[0] * 2", ["weights.0"]),
        ("self.first = True; self.h = self.h.to(x.device); z = z * self.weights[0]", []),
    ],
)
def test_a_changed_tensor_is_an_output_with_pytorchs_value(tmp_path, statement, changed):
    problem = problem_of(tmp_path, statement)
    graph = export_graph(problem)
    slots = [output["updates"] for output in graph["outputs"][1:]]
    assert [graph["inputs"][slot]["name"] for slot in slots] == changed
    instance = problem.instantiate("cpu", seed=0)
    outputs = instance.call(instance.tensors)
    instance.model(*instance.arguments)
    torch.testing.assert_close(outputs[1:], [instance.current()[slot] for slot in slots])


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("self.first = False", "changes `self.first`"),
        ("self.step += 1", "changes `self.step`"),
        ("Model.step += 1", "changes `self.step`"),
        ("CALLS += 1", "changes `globals.*CALLS"),
        ("self.seen.append(z)", "changes `self.seen"),
        ("self.table = torch.arange(4)", "changes `self.table`"),
        ("self.last = z", "changes `self.last`"),
        ("self.h = torch.cat([self.h, x[0]])", "`self.h` another shape"),
        ("self.h = None", "`self.h` another shape"),
        ("self.pair = (x[0] + 1, x[1] + 1)", "`self.pair.0` another tensor"),
        ("TOTAL.add_(x[0])", "outside the model"),
        ("TOTAL[1:].zero_()", "outside the model"),
        ("x.t_()", "shape of an argument"),
        ("z = z + torch.randn_like(x.t()).t()", "random numbers"),
        ("torch.rand(3)", "random numbers that nothing uses"),
        ("z = z[torch.randperm(3)]", "random numbers"),
        ("z = z * random.random()", "random numbers"),
        ("z = z * numpy.random.rand()", "random numbers"),
        ("z = self.drop(z)", r"dropout .* eval\(\)"),
        ("z = F.scaled_dot_product_attention(x, y, y, dropout_p=0.1)", "dropout"),
        ("return z, Stats(x.mean(0))", "returns a Stats"),
    ],
)
def test_what_no_kernel_can_do_is_refused_at_its_line(tmp_path, statement, cause):
    with pytest.raises(ProblemError, match=rf"problem\.py:15: cannot be exported: .*{cause}"):
        export_graph(problem_of(tmp_path, statement))


@pytest.mark.parametrize(
    ("inputs", "refused"),
    [
        ("[torch.randn(3, 4)] * 2", True),
        ("[(a := torch.randn(4, 4))[:3], a[1:]]", True),
        ("list(torch.randn(2, 3, 4))", False),
    ],
)
def test_a_write_to_memory_with_two_names_is_refused(tmp_path, inputs, refused):
    export_graph(problem_of(tmp_path, "z = x * y", inputs))
    problem = problem_of(tmp_path, "x.mul_(2)", inputs)
    if not refused:
        assert export_graph(problem)["outputs"][1]["updates"] == 0
        return
    with pytest.raises(ProblemError, match=":15: .*input0, which shares its memory with input1"):
        export_graph(problem)


def test_tensors_inside_an_argument_object_are_refused(tmp_path):
    with pytest.raises(ProblemError, match=":17: .*inside a Stats"):
        export_graph(problem_of(tmp_path, "pass", "[torch.randn(3, 4), Stats(torch.randn(4))]"))


def test_a_problem_sees_its_own_surroundings_and_no_others(tmp_path):
    text = """
import os, torch
import torch.nn.functional as F
{top}
class Model(torch.nn.Module):
    def forward(self, x):
        import sizes
        return F.relu(x) * sizes.SCALE + torch.ones(2) * int(os.environ.get("SHIFT_OF_TEST", 0))
def get_inputs():
    return [-torch.ones(2)]
"""
    meddling = """
torch.set_default_dtype(torch.float64)
torch.set_float32_matmul_precision("medium")
torch.set_grad_enabled(False)
os.environ["SHIFT_OF_TEST"] = "10"
F.relu = torch.abs
"""
    relu, path, problems = F.relu, list(sys.path), []
    for scale, top in ((2, meddling), (3, "")):
        (folder := tmp_path / str(scale)).mkdir()
        (folder / "sizes.py").write_text(f"SCALE = {scale}")
        (folder / "problem.py").write_text(
            text.format(top=top).replace("-torch", "-+"[scale - 2] + "torch")
        )
        problems.append(load({"file": str(folder / "problem.py")}))
    results = [problem.instantiate("cpu").forward()[0] for problem in problems * 2]
    assert [(y[0].item(), y.dtype) for y in results] == [
        (12, torch.float64),
        (3, torch.float32),
    ] * 2
    assert (F.relu, sys.path, torch.get_default_dtype()) == (relu, path, torch.float32)
    assert torch.get_float32_matmul_precision() == "highest" and torch.is_grad_enabled()
    assert "SHIFT_OF_TEST" not in os.environ and "sizes" not in sys.modules


@pytest.mark.parametrize(
    "draw",
    [
        "torch.randn(3, 4, device='cuda', generator=torch.Generator(device='cuda').manual_seed(1))",
        "torch.randn(3, 4) * torch.rand(()).item()",
    ],
)
def test_inputs_may_be_drawn_with_a_generator_or_from_values(tmp_path, draw):
    problem = problem_of(tmp_path, "pass", f"[{draw}, None]")
    assert export_graph(problem)["tensors"][0]["shape"] == [3, 4]
    assert problem.instantiate("cpu").tensors[0].std() > 0


@pytest.mark.parametrize(
    "body",
    [
        "class Model(torch.nn.Module):\n    def forward(self, x):\n        return x * SCALE\n"
        "def get_inputs():\n    return [torch.ones(4)]",
        'def reference(*, x, y, N, **_):\n    """void solve(const float* x, float* y, int N)"""\n'
        "    y.copy_(x * SCALE)",
    ],
)
def test_the_copy_that_sce_optimize_makes_still_sees_the_files_beside_it(tmp_path, body):
    (folder := tmp_path / "my project").mkdir()
    (folder / "factors.py").write_text("FACTOR = 2")
    (folder / "scale.txt").write_text("3")
    top = "import pathlib, torch, factors\n"
    top += (
        "SCALE = factors.FACTOR * int(pathlib.Path(__file__).with_name('scale.txt').read_text())\n"
    )
    (folder / "ref.py").write_text(top + body)
    (tmp_path / "copy.py").write_text(describe(str(folder / "ref.py"), "", {})["problem"])
    instance = load({"file": str(tmp_path / "copy.py")}).instantiate("cpu")
    assert torch.equal(instance.forward()[0], instance.tensors[0] * 6)
