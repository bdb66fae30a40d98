"""How the layers that people serve are cut, and what their floors count."""

import pytest
from lowering_harness import FUSED, check, lower, problem_of
from test_chains import check_emulated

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
    ],
)
def test_rows_that_data_picks_are_read_and_added_by_kernels(forward, inputs):
    problem = problem_of(forward, inputs)
    check(problem, tolerance=1e-5)
    check_emulated(problem, FUSED, how=1)
