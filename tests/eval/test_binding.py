"""How a .cu file's function and a reference file are read."""

import random

import pytest
from problems import source_of

from sce_judge.foreign import signature
from sce_judge.foreign.binding import bind
from sce_judge.foreign.reference import as_problem
from sce_torch.problem_text import ProblemError

CONV = source_of("self.layer(x)", "rand(1, 2, 9, 9)", "nn.Conv2d(2, 3, 3, (1, 2), 1, bias=False)")
EXTENSION = """
// torch::Tensor old(torch::Tensor x) { return x; }
static at::Tensor pad(const at::Tensor& x) { return x; }
torch::Tensor conv(torch::Tensor input, c10::optional<torch::Tensor> bias, torch::Tensor weight,
                   int stride_w, std::vector<int64_t> stride, int padding, float gain = 0.5f) {
  return pad(input);
}
"""


def test_an_extension_takes_what_the_module_holds(task_of):
    bound = bind(task_of(CONV), "a.cu", EXTENSION, "", {})
    assert bound["function"] == "conv" and bound["declaration"].startswith("torch::Tensor conv(")
    values = [value for _, value in bound["arguments"]]
    assert values == [0, None, 1, 2, [1, 2], 1, 0.5]


def test_a_file_with_a_binding_keeps_it(task_of):
    text = EXTENSION + 'PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", &pad, "x"); }'
    bound = bind(task_of(CONV), "a.cu", text, "", {})
    assert (bound["function"], bound["declaration"]) == ("forward", None)


@pytest.mark.parametrize(
    ("text", "values", "message"),
    [
        (EXTENSION.replace(" = 0.5f", ""), {}, "add --set gain=VALUE"),
        (EXTENSION, {"gian": "1"}, "its parameters are"),
        (EXTENSION, {"padding": "wide"}, "is no int"),
        (EXTENSION.replace("pad(input)", "input"), {}, "--entry one of pad, conv"),
        ("__global__ void kernel() {}", {}, "has neither"),
        ('extern "C" void solve(const float* x, float* y) {}', {}, "the problem's 2 and 1"),
    ],
)
def test_what_cannot_be_bound_says_how_to_fix_it(task_of, text, values, message):
    with pytest.raises(ProblemError, match=message):
        bind(task_of(CONV), "a.cu", text, "", values)


def test_parameters_survive_any_spacing_and_comments():
    for seed in range(200):
        draw = random.Random(seed)
        wanted = [
            (f"p{i}", draw.choice(["float", "long long"]), draw.random() < 0.5, draw.random() < 0.5)
            for i in range(draw.randint(0, 6))
        ]
        words = ["void", "solve", "("]
        for name, kind, is_const, is_pointer in wanted:
            words += ["const"] * is_const + kind.split() + ["*", "__restrict__"] * is_pointer
            words += [name, ","]
        words = [*words[: len(words) - bool(wanted)], ")", "{}"]
        text = "".join(w + draw.choice([" ", "\n\t", " /* a, b) */ ", " // (\n"]) for w in words)
        found = signature.find_solve(text)
        assert [(p.name, p.type, p.is_const, p.is_pointer) for p in found] == wanted, text


@pytest.mark.parametrize(
    ("parameters", "body", "lengths", "in_place"),
    [
        ("const float* B, float* C, int N", "C[:] = A + B", [10**6] * 3, {}),
        ("float* C, int N", "C[0] = A.sum()", [10**6, 1], {}),
        ("float* B, float* C, int N", "torch.add(A, B.cuda(), out=C)", [10**6] * 3, {}),
        ("float* C, int N", "C += A", [10**6] * 3, {0: 1}),
        (
            "const float* B, float* C, int M, int K, int N",
            "torch.matmul(A.view(M, K), B.view(K, N), out=C.view(M, N))",
            [8 * 4096, 4096 * 4096, 8 * 4096],
            {},
        ),
    ],
)
def test_a_reference_becomes_a_problem(task_of, tmp_path, parameters, body, lengths, in_place):
    path = tmp_path / "reference.py"
    path.write_text(
        f'"""extern "C" void solve(const float* A, {parameters});"""\nimport torch\n'
        f"def reference(*, A, C, B=None, M=0, K=0, N=0, **kwargs):\n    {body}\n"
    )
    task = task_of(as_problem(str(path), "", {"M": "8"} if "int M" in parameters else {}))
    assert [layout.shape[0] for layout in task.inputs + task.outputs] == lengths
    assert in_place == task.problem.module.SOLVE_IN_PLACE
