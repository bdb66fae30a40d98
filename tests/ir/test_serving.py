"""How the layers that people serve are cut, and what their floors count."""

import pytest
import torch
from lowering_harness import FUSED, check, lower, problem_of
from test_chains import check_emulated
from widened import call_in_float64

from sce_torch.export_graph import export_graph
from sce_torch.problem import load

SDPA = "F.scaled_dot_product_attention"
HEADS = "randn(2, 4, 256, 8), randn(2, 2, 256, 8), randint(1, 257, (2, 1, 1, 1))"
POSITIONS = "(torch.arange(256)[:, None] - torch.arange(256))"


@pytest.mark.parametrize(
    ("number", "regions"),
    [
        *((number, "attention") for number in (4, 10, 12, 13, 14, 15)),
        (32, "contract"),
        (34, "contract"),
        (35, "contract"),
        (42, "row"),
        (43, "row"),
    ],
)
def test_a_layer_is_one_region(number, regions):
    problem = load({"suite": "serving", "id": number, "shape": "small"})
    graph = export_graph(problem)
    assert lower(graph).regions == regions


def test_one_query_of_many_heads_on_one_key_head_is_fused():
    inputs = "randn(1, 6, 1, 8).half(), randn(1, 1, 20, 8).half()"
    for forward in (f"{SDPA}(x, y, y, enable_gqa=True)", "(x @ y.mT).softmax(-1) @ y"):
        assert check(problem_of(forward, inputs), tolerance=0.1).regions == "attention"


def test_a_thin_product_outside_attention_stays_a_row():
    inputs = "randn(3, 1, 8).half(), randn(3, 20, 8).half()"
    problem = problem_of("(x @ y.mT).softmax(-1)", inputs)
    assert "contract" not in lower(export_graph(problem)).regions


def test_a_sum_that_is_returned_is_made_in_its_norm():
    problem = problem_of("(s := x + y), F.layer_norm(s, [8])", "randn(6, 7, 8), randn(7, 8)")
    assert check(problem, tolerance=1e-5).regions == "row"


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear"])
@pytest.mark.parametrize("factor", [2, 3])
def test_upsampling_by_a_whole_factor_has_integer_positions(mode, factor):
    forward = f"F.interpolate(x, scale_factor={factor}, mode='{mode}')"
    lowered = check(problem_of(forward, "randn(1, 2, 5, 9)"), tolerance=1e-3)
    assert mode == "bilinear" or "float32(" not in lowered.text


@pytest.mark.parametrize(
    ("mask", "share", "reads_keys"),
    [
        ("is_causal=False", 1, True),
        ("is_causal=True", 0.5, True),
        (f"attn_mask={POSITIONS}.abs() < 64", 0.43, True),
        (f"attn_mask={POSITIONS} > 128", 0.125, False),
        ("attn_mask=torch.arange(256) < z", 0, False),
    ],
)
def test_the_floor_leaves_masked_work_out(mask, share, reads_keys):
    lowered = lower(export_graph(problem_of(f"{SDPA}(x, y, y, {mask}, enable_gqa=True)", HEADS)))
    assert lowered.flops / (4 * 8 * 256 * 256 * 8) == pytest.approx(share, abs=0.02)
    assert lowered.read_bytes == (4 * (8 + 4) * 256 * 8 if reads_keys else 0)


@pytest.mark.parametrize(
    ("forward", "inputs"),
    [
        ("x.index_add(0, y, z, alpha=2)", "randn(5, 16), randint(0, 5, (9,)), randn(9, 16)"),
        ("x.scatter_add(1, y, z)", "randn(4, 7), randint(0, 7, (3, 9)), randn(4, 10)"),
        ("x.index_add(1, torch.arange(8) // 2, x * 2).softmax(1)", "randn(3, 8)"),
        ("F.embedding(y, x)", "randn(5, 16), randint(0, 5, (9,))"),
        (
            "x.index_add(1, y, z).relu().mT",
            "randn(2, 5, 3, 4), randint(0, 5, (9,)), randn(2, 9, 3, 4)",
        ),
        (
            "x.index_put((y, y[:, None]), z, True)",
            "randn(5, 6, 9), randint(-5, 5, (4,)), randn(4, 9)",
        ),
    ],
)
def test_rows_that_data_picks_are_read_and_added_by_kernels(forward, inputs):
    problem = problem_of(forward, inputs)
    check(problem, tolerance=1e-5)
    check_emulated(problem, FUSED, how=1)


TIES = "randint(-2, 3, (5, 12)) / randint(0, 2, (5, 12))"  # With infinities, NaN and both zeros.
INDICES = "randint(-5, 5, (7,))"


@pytest.mark.parametrize(
    ("forward", "inputs"),
    [
        ("x.topk(3)", "randn(5, 40)"),
        ("x.topk(10, 0, largest=False)", "randn(14, 3)"),
        ("x.topk(20)", "randn(2, 33)"),
        ("x.topk(11).values, x.topk(11, largest=False).values", TIES),
        ("x.sort(stable=True), x.sort(dim=0, descending=True, stable=True)", TIES),
        ("x.argsort(stable=True), x.int().topk(2).values", "randint(-4, 4, (50,))"),
        ("x.sort(dim=0, stable=True)", "randint(-9, 9, (530, 2)) / 2"),
        ("x.topk(30)", "randn(300)"),
        ("x.scatter(1, y, z)", "randn(4, 7), randint(0, 7, (4, 3)), randn(4, 3)"),
        ("x.scatter(0, y, z)", "randn(4, 7), randint(0, 4, (9, 5)), randn(9, 6)"),
        ("x.index_copy(1, y, z)", "randn(3, 6, 8), torch.randperm(6)[:4], randn(3, 4, 8)"),
        ("x.index_put((y,), z)", f"randn(5, 8), {INDICES}, randn(7, 8)"),
        ("x.index_put((y, y[:, None]), z, True)", f"randn(5, 6, 4), {INDICES}, randn(4)"),
        ("x.index_put((x[:, 0] > 0,), y)", "randn(9, 4), randn(())"),
    ],
)
def test_sorts_and_scatters_need_no_fallback(forward, inputs):
    problem = problem_of(forward, inputs)
    check(problem, tolerance=1e-5)
    check_emulated(problem, FUSED, how=1)


@pytest.mark.parametrize("kind", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_a_kernel_rounds_to_fp8_as_pytorch_does(kind):
    values = torch.arange(256, dtype=torch.uint8).view(kind).float()
    between = (values[1:] + values[:-1]) / 2
    x = torch.cat([values, between, between * 1.0001, between * 0.9999, values * 1.2, values * 9])
    graph = export_graph(problem_of(f"x.to({kind}), x.to({kind}).float() * 2", f"randn({len(x)})"))
    for how in (0, 1):
        stored, doubled = lower(graph, tensors=[x], how=how).outputs
        for actual in (stored, doubled / 2):
            torch.testing.assert_close(actual, x.to(kind).double(), atol=0, rtol=0, equal_nan=True)


def test_a_cast_to_e4m3_overflows_to_nan_where_pytorchs_does():
    graph = export_graph(problem_of("x.to(torch.float8_e4m3fn)", "randn(3)"))
    graph["operations"][0]["arguments"][-1] = ["overflow_is_nan", True]
    (actual,) = lower(graph, tensors=[torch.tensor([464.0, 465.0, -1e9])]).outputs
    assert actual[0] == 448 and actual[1:].isnan().all()


@pytest.mark.parametrize("how", range(1, 5))
def test_int8_products_are_exact_under_any_strategy(how):
    x, y = (torch.randint(-128, 128, (rows, 272), dtype=torch.int8) for rows in (70, 72))
    inputs = "*(randint(9, (n, 272), dtype=torch.int8) for n in (70, 72))"
    graph = export_graph(problem_of("torch._int_mm(x, y.T)", inputs))
    (actual,) = lower(graph, tensors=[x, y], how=how).outputs
    assert torch.equal(actual, (x.double() @ y.double().T).flatten())


@pytest.mark.parametrize("how", range(1, 5))
@pytest.mark.parametrize(
    ("forward", "left"),
    [
        ("torch._scaled_mm(x, y.T, z, z, out_dtype=torch.float32)", torch.float8_e5m2),
        ("F.linear(x[:3], y.bfloat16()).float()", torch.bfloat16),
    ],
)
def test_fp8_operands_are_multiplied_under_any_strategy(forward, left, how):
    x, y = torch.randn(80, 272).to(left), torch.randn(80, 272).to(torch.float8_e4m3fn)
    inputs = f"randn(80, 272).to({left}), randn(80, 272).to({y.dtype}), randn(())"
    lowered = lower(
        export_graph(problem_of(forward, inputs)), tensors=[x, y, torch.ones(())], how=how
    )
    assert lowered.regions == "contract"
    (actual,) = lowered.outputs
    wanted = (x.double() @ y.double().T).flatten()[: len(actual)]
    torch.testing.assert_close(actual, wanted, atol=0.1, rtol=1e-2)


def bfloat16(*shapes):
    return ", ".join(f"randn{shape}.bfloat16()" for shape in shapes)


LINEARS = "nn.ModuleList(nn.Linear(72, n).bfloat16() for n in {})"
SIBLINGS = {
    "side by side": (
        "[each(x) for each in layer]",
        bfloat16((150, 72)),
        LINEARS.format((128, 64, 40)),
    ),
    "gate": ("F.silu(layer[0](x)) * layer[1](x)", bfloat16((150, 72)), LINEARS.format((200, 200))),
    "halves": (
        "(lambda gate, up: F.silu(gate) * up)(*layer[0](x).chunk(2, -1))",
        bfloat16((2, 75, 72)),
        LINEARS.format((400,)),
    ),
    "even and odd": (
        "(lambda both: both[:, ::2].sigmoid() * (both[:, 1::2] + y))(layer[0](x))",
        bfloat16((70, 72), (70, 1)),
        LINEARS.format((144,)),
    ),
    "experts": ("(x @ y).relu() * (x @ z)", bfloat16((2, 70, 72), (2, 72, 136), (2, 72, 136))),
}


def assert_close_in_bfloat16(lowered, expected):
    for actual, wanted in zip(lowered.outputs, expected, strict=True):
        atol = 1e-2 * wanted.abs().max().item()
        torch.testing.assert_close(actual, wanted.double().flatten(), rtol=1e-2, atol=atol)


@pytest.mark.parametrize("name", SIBLINGS)
def test_siblings_are_one_region_under_any_strategy(name):
    problem = problem_of(*SIBLINGS[name])
    graph, instance = export_graph(problem), problem.instantiate("cpu", seed=0)
    for how in (0, 1, 2, 4):
        lowered = lower(graph, "1 1 0 join_siblings", instance.tensors, how)
        assert lowered.regions == "contract"
        assert_close_in_bfloat16(lowered, call_in_float64(instance, instance.tensors))


@pytest.mark.parametrize(
    ("rows", "ends", "how"),
    [(300, (0, 140, 141, 300), 1), (9, (5, 5, 9, 9), 2), (200, (70, 200), 4), (190, (3, 131), 1)],
)
def test_grouped_products_take_empty_and_ragged_groups_in_place(rows, ends, how):
    inputs = f"{bfloat16((rows, 72), (len(ends), 40, 72))}, torch.tensor({ends}).int()"
    problem = problem_of("torch._grouped_mm(x, y.mT, z)", inputs)
    x, y, _ = tensors = problem.instantiate("cpu", seed=0).tensors
    matrices = [*y.double(), torch.zeros(40, 72).double()]
    parts = zip(x.double().tensor_split(ends), matrices, strict=True)
    expected = torch.cat([part @ matrix.T for part, matrix in parts])
    for each in (0, how):
        lowered = lower(export_graph(problem), FUSED, tensors, each)
        assert lowered.regions == "scan row contract"
        assert_close_in_bfloat16(lowered, [expected])


@pytest.mark.parametrize("how", [0, 1, 2, 4])
def test_each_block_of_an_fp8_product_has_its_scale(how):
    forward = "torch._scaled_mm(x, y.T, z[0].T, z[1].T, out_dtype=torch.bfloat16)"
    operands = "*(randn(n, 512).to(torch.float8_e4m3fn) for n in (80, 256))"
    problem = problem_of(forward, f"{operands}, [randn(4, 80), randn(2, 4)]")
    x, y, of_x, of_y = tensors = problem.instantiate("cpu", seed=0).tensors
    rows = x.double() * of_x.T.repeat_interleave(128, 1)
    columns = y.double() * of_y.repeat_interleave(128, 0).repeat_interleave(128, 1)
    lowered = lower(export_graph(problem), FUSED, tensors, how)
    assert lowered.regions == "contract"
    assert_close_in_bfloat16(lowered, [rows @ columns.T])


def test_the_floor_counts_even_and_odd_elements_both():
    problem = problem_of("x[:, 0::2] * x[:, 1::2]", "randn(6, 10)")
    assert lower(export_graph(problem)).read_bytes == 4 * 60


def test_a_convolution_is_checked_apart_from_the_norm_that_magnifies_its_rounding():
    forward = "F.batch_norm(F.conv2d(x, y), None, None, training=True)"
    problem = problem_of(forward, "randn(2, 8, 3, 3), randn(16, 8, 3, 3)")
    assert "conv2d" in lower(export_graph(problem)).checkpoints


@pytest.mark.parametrize(("experts", "is_listed"), [(4, False), (32, True)])
def test_a_checkpoint_is_not_bypassed_by_a_wider_use_of_its_value(experts, is_listed):
    normed = "(h := F.rms_norm(x, [32]).tanh())"
    forward = f"{normed} @ z, (h.float() @ y.T).softmax(-1).cumsum(0)"
    inputs = f"randn(16, 32).bfloat16(), randn({experts}, 32), randn(32, 32).bfloat16()"
    checkpoints = lower(export_graph(problem_of(forward, inputs))).checkpoints
    assert ("tanh" in checkpoints) == is_listed
