"""The sliced float64 reference equals the problem's own code, and the draws keep to domains."""

import random

import pytest
import torch
from widened import call_in_float64

from sce_judge import compiler, draws, precision
from sce_judge.arithmetic import Exact
from sce_judge.convolution import convolve
from sce_judge.evaluator import SLICE_ELEMENTS, Evaluator
from sce_judge.trace import size_of

# One of each way of slicing: products, views, norms, pools, scans, losses and attention.
PROBLEMS = [4, 11, 18, 24, 33, 35, 37, 40, 41, 46, 49, 51, 75, 86, 91, 92, 95, 97, 99, 100]
EXACT = Exact(torch.float32)


def catalogue_task(court, number, shape):
    return court.task_of({"suite": "kernelbench-l1", "id": number, "shape": shape})


@pytest.mark.parametrize("number", PROBLEMS)
def test_slices_add_up_to_the_whole(court, number):
    task = catalogue_task(court, number, "small")
    bench = court.bench(task)
    bench.draw(draws.Draw("signed"))
    wholes = call_in_float64(task.template, bench.inputs)
    evaluator = Evaluator(
        task.trace, bench.inputs, EXACT, max(t.numel() for t in bench.inputs) // 5
    )
    for output, whole in enumerate(wholes):
        pieces = list(evaluator.pieces(output))
        assert sum(piece.values.numel() for piece in pieces) == whole.numel()
        for piece in pieces:
            torch.testing.assert_close(piece.values, piece.of(whole), rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("number", [20, 33, 37, 45, 76, 94, 97, 99])
def test_no_large_tensor_is_held_whole(court, number, monkeypatch):
    task = catalogue_task(court, number, "full")
    evaluator, sizes = Evaluator(task.trace, task.template.tensors, EXACT), []
    whole, along = evaluator._compute_whole, evaluator._pieces_along
    monkeypatch.setattr(evaluator, "_compute_whole", lambda n: sizes.append(size_of(n)) or whole(n))
    monkeypatch.setattr(evaluator, "_pieces_along", lambda *args: [next(along(*args))])
    sizes.append(next(evaluator.pieces(0)).values.numel())
    assert max(sizes) <= SLICE_ELEMENTS


def test_convolution_by_matrix_products():
    generator = random.Random(1)
    for _ in range(150):
        rank, groups = generator.randint(1, 3), generator.randint(1, 2)
        transposed = generator.random() < 0.6

        def each(low, high, rank=rank):
            return [generator.randint(low, high) for _ in range(rank)]

        stride, padding, dilation = each(1, generator.choice((1, 3))), each(0, 2), each(1, 2)
        extra = [generator.randrange(s) if transposed else 0 for s in stride]
        x = torch.randn(2, 2 * groups, *each(5, 7), dtype=torch.float64)
        channels = (2 * groups, 3) if transposed else (3 * groups, 2)
        weight = torch.randn(*channels, *each(1, 3), dtype=torch.float64)
        bias = torch.randn(3 * groups, dtype=torch.float64)
        args = (x, weight, bias, stride, padding, dilation, transposed, extra, groups)
        got = convolve(generator.choice((100, 10**6)), *args)
        torch.testing.assert_close(got, torch.convolution(*args))


def test_evidence_has_the_index_in_the_whole_output(court):
    task = court.task("x.softmax(0)", "rand(6, 40, 5)")
    x = torch.rand(6, 40, 5)
    got = x.softmax(0)
    got[4, 33, 2] += 1
    pieces = list(Evaluator(task.trace, [x], EXACT, 100).pieces(0))
    assert len(pieces) > 1 and pieces[0].dim == 1
    finding = precision.check_plainly(court.session.device, got, pieces, 1e-5)
    assert finding.totals.worst_index == (4 * 40 + 33) * 5 + 2


@pytest.mark.parametrize(
    ("forward", "inputs", "kinds"),
    [
        ("F.cross_entropy(x, y)", "rand(9, 5), randint(0, 5, (9,))", "FREE DISCRETE"),
        ("x * y", "rand(9, 5), randint(0, 2, (9, 5)).float() * 2 - 1", "FREE DISCRETE"),
        (
            "F.kl_div(x.log(), y, reduction='sum')",
            "rand(9, 5).softmax(1), rand(9, 5).softmax(0)",
            "PROBABILITY " * 2,
        ),
        ("(x + 1).sqrt().sum() + (y * y).sum().sqrt()", "rand(9), rand(9)", "POSITIVE FREE"),
        ("F.binary_cross_entropy(x, y)", "rand(9), rand(9)", "UNIT UNIT"),
        ("x.prod(1)", "rand(9, 500)", "FACTOR"),
    ],
)
def test_draws_stay_inside_the_domain(court, forward, inputs, kinds):
    task = court.task(forward, inputs)
    bench = court.bench(task)
    assert [domain.kind.name for domain in bench.domains] == kinds.split()
    for draw in draws.every_draw(task, bench.domains):
        bench.draw(draw)
        assert draw.kind == "nan" or not task.template.call(bench.inputs)[0].isnan().any(), draw


def test_the_uneven_draw_spans_forty_binary_orders(court):
    bench = court.bench(court.task("x + 1", "rand(400, 64)"))
    bench.draw(draws.Draw("uneven"))
    sizes = bench.inputs[0].abs().view(400, 2, 32).mean(2).log2()
    assert 17 < sizes.max() < 22 and -22 < sizes.min() < -17
    assert (sizes[:, 0] - sizes[:, 1]).abs().mean() == pytest.approx(8, abs=0.2)


def test_the_judges_kernels_compile_for_a_gpu(tmp_path):
    try:
        compiler.load_nvrtc()
    except OSError:
        pytest.skip("no NVRTC")
    cubin = compiler.build_cubin(90, tmp_path).read_bytes()
    assert all(name in cubin for name in (b"Draw", b"Checksum", b"Compare", b"Settle"))
