"""What a file with a `reference` function means, in each of the forms that it is written in."""

import json

import pytest
import torch

from sce_judge.foreign.reference import as_problem
from sce_torch.problem import load
from sce_torch.problem_text import ProblemError

ROWS = """
import torch

def reference(x, y, R, C):
    y.copy_(torch.softmax(x, dim=-1).view(-1))
"""
SETUP = """
def setup(R=8, C=64, seed=42, dtype=torch.float32, **unused):
    torch.manual_seed(seed)
    x = torch.randn((R, C), device="cuda", dtype=dtype)
    y = torch.empty((R, C), device="cuda", dtype=dtype)
    return {"inputs": {"x": x, "y": y, "R": int(R), "C": int(C)}, "outputs": ["y"]}
"""
KERNEL = """
import torch
import triton
import triton.language as tl

@triton.jit
def row(x, y, pitch, C, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    place = tl.program_id(0) * pitch + column
    values = tl.load(x + place, mask=column < C, other=-float("inf"))
    raised = tl.exp(values - tl.max(values, 0))
    tl.store(y + place, raised / tl.sum(raised, 0), mask=column < C)

def solve(x, y, R: int, C: int):
    row[(R,)](x, y, x.stride(0), C, BLOCK=triton.next_power_of_2(C))
"""


@pytest.fixture
def problem_of(tmp_path):
    def make(reference, kernel="", suffix=".py", **values):
        (tmp_path / "ref.py").write_text(reference)
        candidate = tmp_path / f"kernel{suffix}"
        candidate.write_text(kernel)
        settings = {name: str(value) for name, value in values.items()}
        text = as_problem(str(tmp_path / "ref.py"), str(candidate) if kernel else "", settings)
        (tmp_path / "problem.py").write_text(text)
        return load({"file": str(tmp_path / "problem.py")})

    return make


def called(problem, seed=0):
    torch.manual_seed(seed)
    inputs = problem.make_inputs("cpu")
    return inputs, problem.module.Model()(*(tensor.clone() for tensor in inputs))


@pytest.mark.parametrize(
    ("reference", "kernel"),
    [(ROWS + SETUP, KERNEL), (ROWS + SETUP, ""), (ROWS, KERNEL + SETUP)],
    ids=["in the reference", "with no kernel", "in the kernel"],
)
def test_setup_gives_the_shapes(problem_of, reference, kernel):
    problem = problem_of(reference, kernel, R=5, dtype="float16")
    (x,), (y,) = called(problem)
    assert (x.shape, x.dtype) == ((5, 64), torch.float16)
    assert torch.equal(y, torch.softmax(x, dim=1))
    assert not torch.equal(called(problem, seed=1)[0][0], x)

    assert problem.module.SOLVE_RESIZES
    problem.module.R, problem.module.C = 3, 7
    (x,), (y,) = called(problem)
    assert y.shape == (3, 7) and torch.equal(y, torch.softmax(x, dim=1))


def test_setup_may_derive_scalars_and_order_its_tensors_otherwise(problem_of):
    reference = """
import torch

def reference(**given):
    given["total"] += given["a"].sum(1) * given["scale"] + given["b"]

def setup(n=6):
    tensors = {"total": torch.ones(n), "b": torch.rand(n), "a": torch.rand(n, 2 * n + 1)}
    return {"inputs": tensors | {"scale": 1 / n, "width": 2 * n + 1}, "outputs": ("total",)}
"""
    solve = "void solve(const float* a, const float* b, float* total, int width, float scale) {}"
    problem = problem_of(reference, solve, ".cu", n=4)
    (a, b, before), (total,) = called(problem)
    assert a.shape == (4, 9) and torch.allclose(total, before + a.sum(1) / 4 + b)
    module = problem.module
    assert (module.width, module.SOLVE_RESIZES) == (9, False)
    assert (module.SOLVE_OUTPUTS, module.SOLVE_IN_PLACE) == ([2], {0: 2})


@pytest.mark.parametrize(
    ("reference", "kernel", "values", "message"),
    [
        (ROWS, KERNEL, {}, r"depends on their shapes; write x.view\(R, C\)"),
        (ROWS + SETUP, KERNEL, {"rows": 3}, r"--set rows: setup\(\) takes R, C"),
        (ROWS + SETUP.replace("R=8", "R"), KERNEL, {}, "add --set R=VALUE"),
        (ROWS + SETUP.replace('"inputs"', '"given"'), KERNEL, {}, r"setup\(\) must return"),
        (ROWS + SETUP.replace('"y": y', '"y": x'), KERNEL, {}, "share memory"),
        (ROWS + SETUP, KERNEL.replace("(x, y, R", "(x, y, z, R"), {}, "make them the same"),
        (ROWS + SETUP, "def run_kernel(**given): pass", {}, "sce calls `solve`"),
    ],
)
def test_what_has_no_one_meaning_is_refused(problem_of, reference, kernel, values, message):
    with pytest.raises(ProblemError, match=message):
        problem_of(reference, kernel, **values)


@pytest.mark.parametrize(
    "change",
    [
        ("torch.manual_seed(seed)", "open(MARK, 'w')"),
        ("torch.manual_seed(seed)", "torch.save(R, MARK)"),
        ("seed=42", "open=open(MARK, 'w'), seed=42"),
    ],
)
def test_a_kernels_setup_that_does_more_is_never_run(problem_of, tmp_path, change):
    setup = SETUP.replace(*change).replace("MARK", repr(str(tmp_path / "mark")))
    with pytest.raises(ProblemError, match="outside the sandbox; copy it"):
        problem_of(ROWS.replace("(x, dim", "(x.view(R, C), dim"), KERNEL + setup)
    assert not (tmp_path / "mark").exists()


def test_a_signature_needs_no_void(problem_of):
    reference = '''"""Call solve(x) as in: solve(const int* x, int* y, int n)"""
def reference(*, x, y, n, **kwargs):
    y[:n] = x[:n] * 2
'''
    (x,), (y,) = called(problem_of(reference, n=9))
    assert (x.shape, x.dtype) == ((9,), torch.int32) and torch.equal(y, x * 2)


@pytest.mark.parametrize(
    ("values", "groups"), [({"groups": 3}, 3), ({}, 2)], ids=["given", "by default"]
)
def test_sizes_may_have_to_divide_each_other(problem_of, values, groups):
    reference = '''"""void solve(const float* x, float* y, int groups, int rows, int width)"""
def reference(x, y, groups, rows, width):
    y.copy_(x.view(rows, groups, width // groups).softmax(-1).flatten())
'''
    (x,), (y,) = called(problem_of(reference, rows=10, width=24, **values))
    assert torch.equal(y, x.view(10, groups, -1).softmax(-1).flatten())


def test_a_size_may_have_to_be_a_multiple(problem_of):
    reference = '''"""void solve(const float* x, float* y, int n)"""
def reference(x, y, n):
    y.copy_(x.view(n // 32, 32).flip(1).flatten())
'''
    (x,), (y,) = called(problem_of(reference, n=96))
    assert torch.equal(y, x.view(3, 32).flip(1).flatten())


@pytest.mark.parametrize(
    ("c_type", "bits"), [("unsigned int", 32), ("uint32_t", 32), ("unsigned short", 16)]
)
def test_unsigned_pointers_hold_unsigned_values(problem_of, c_type, bits):
    reference = f'''"""void solve(const {c_type}* x, {c_type}* y, float* z, int n)"""
import torch
def reference(x, y, z, n):
    y.copy_((x.long() + 3).to(torch.uint{bits}).long() // 2)
    z.copy_(x.float())
'''
    problem = problem_of(reference, n=2)
    (x,), _ = called(problem)
    assert x.element_size() * 8 == bits
    y, z = problem.module.Model()(torch.tensor([-1, -4], dtype=x.dtype))
    assert (y.dtype, y.tolist()) == (x.dtype, [1, 2 ** (bits - 1) - 1])
    assert z.tolist() == pytest.approx([2**bits - 1, 2**bits - 4])


def test_a_right_kernel_is_kept_and_one_for_flat_tensors_rejected(sce, tmp_path):
    (tmp_path / "ref.py").write_text(ROWS + SETUP)
    (tmp_path / "rows.py").write_text(KERNEL)
    command = "optimize rows.py --ref ref.py --set R=4 C=24 --out out --json"
    code, output, errors = sce(*command.split())
    assert code == 0, errors
    report = json.loads(output)
    assert [(each["name"], each["status"]) for each in report["versions"]] == [("v0", "emulated")]

    flat = KERNEL.replace("[(R,)]", "[(1,)]").replace("C, BLOCK=", "R * C, BLOCK=4 * ")
    (tmp_path / "flat.py").write_text(flat)
    command = "eval --problem ref.py --candidate flat.py --set R=4 C=24 seed=1 --device cpu --json"
    code, output, errors = sce(*command.split())
    assert (code, json.loads(output)["reason"]) == (1, "wrong_result"), errors
