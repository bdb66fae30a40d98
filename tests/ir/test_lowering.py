"""Every row of the ATen table and every kind of fusion, against PyTorch in float64."""

import pytest
import torch
from lowering_harness import FUSED, UNFUSED, check, lower, problem_of

from sce_runtime.fallback import SceFallback, sce_view_in
from sce_torch import catalogue
from sce_torch.export_graph import export_graph
from sce_torch.problem import load

TWO = "randn(6, 7, 8), randn(7, 1)"
INTEGERS = "randint(-9, 9, (6, 7)), randint(1, 5, (7,), dtype=torch.int32) * 2 - 5"
SPECIAL = (
    "torch.tensor([[1, torch.nan, 3, torch.nan], [2, 2, -torch.inf, 0], [torch.inf, 0, 0, 5]])"
)
IMAGES = "randn(2, 4, 9, 10)"
LABELS = "randn(9, 5), randint(0, 5, (9,))"
HEADS = "randn(2, 4, 6, 8), randn(2, 4, 7, 8), randn(2, 4, 7, 8)"

# Each is forward()'s result, then the inputs, then the layer.
OPERATORS = {
    "unary": (
        "[getattr(torch, n)(x) for n in 'abs exp exp2 expm1 log log2 log10 log1p sqrt rsqrt sin cos"
        " tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc sigmoid sign sgn frac lgamma"
        " floor ceil trunc round neg reciprocal isnan isinf isfinite logical_not'.split()]",
    ),
    "binary": (
        "[getattr(torch, n)(x, y) for n in 'add sub mul div atan2 hypot copysign fmod remainder"
        " floor_divide fmax fmin logaddexp xlogy minimum maximum pow eq ne lt le gt ge logical_and"
        " logical_or logical_xor'.split()]",
        TWO,
    ),
    "activations": (
        "[getattr(F, n)(x * 9) for n in 'relu relu6 leaky_relu elu selu celu gelu silu mish glu"
        " hardtanh hardsigmoid hardswish logsigmoid softsign tanhshrink softshrink hardshrink"
        " softplus'.split()], F.gelu(x, approximate='tanh'), F.softplus(x, 3, 2),"
        " F.threshold(x, .1, 7)",
    ),
    "scalars": (
        "2 - x, 2 / x, 2 ** x, x ** 3, x ** -2, x ** .5, x ** 0, x.add(y, alpha=3), x.clamp(min=y),"
        " x.clamp_max(.2), x.div(.3, rounding_mode='trunc'), x.lerp(y, .25), x.addcmul(x, y)",
        TWO,
    ),
    "integers": (
        "x + y, x / y, x // y, x % y, x.fmod(y), x & y, x | y, x ^ y, ~x, x ** 2, x << 2, x * 1.5,"
        " x < 2.5, x.to(torch.uint8) + 250, x.sum(0), y.cumsum(0), x.bool().sum(), x @ x.T",
        INTEGERS,
    ),
    "booleans": (
        "(m := x > 0) + (y > 0), m * (y > 0), ~m, m.any(1), m.all(), m.cumsum(2), m.max(1),"
        " torch.where(m, x, 2), x.masked_fill(m, -torch.inf), m.float().mean()",
        TWO,
    ),
    "nan and ties": (
        "x.max(1), x.min(1), x.argmax(), x.amin(0), x.relu(), x.clamp(0, 1), x.softmax(1),"
        " x.logsumexp(1), x.cummax(1)[0], x.nan_to_num(1, 2, 3), F.max_pool1d(x, 2, 1)",
        SPECIAL,
    ),
    "views": (
        "x.permute(2, 0, 1).reshape(4, -1), x[1:, -3, ::3], x.flip(0, 2), x.repeat(2, 1, 2, 1),"
        " x.unfold(2, 3, 2), x.diagonal(-1, 2, 0), x.split(3, 1), x.unbind(0), x.roll(3, 2),"
        " x[:, :1].expand(-1, 3, -1), x.triu(1), x.tril(-2), x.as_strided((3, 4), (5, 2), 7)",
    ),
    "pads": (
        "F.pad(x, (2, -1, 0, 3), value=4), F.pad(x, (3, 2), 'reflect'),"
        " F.pad(x, (1, 2, 2, 0), 'replicate'), F.pad(x, (2, 1), 'circular')",
    ),
    "joins": (
        "torch.cat([x, x[:, :0], x.exp(), x[:, :2].long()], 1), torch.stack([x, -x, x], -1).sum(1)",
    ),
    "indexing": (
        "x[y], x[:, y], x[y, :, y], x[:, y[:, None], y], x.index_select(2, y.abs()),"
        " x.gather(1, y.abs().view(1, 4, 1).expand(3, 4, 8)), F.embedding(y.abs(), x[0])",
        "randn(6, 7, 8), randint(-6, 6, (4,))",
    ),
    "one hot": ("torch.zeros_like(x).scatter(1, y[:, None], 1.5) * x", LABELS),
    "factories": (
        "x * torch.arange(8) + torch.arange(1, 3, .25) + torch.full((7, 1), 2.5) + torch.eye(7, 8),"
        " x * torch.tensor([1., -2, 3, 4, 5, 6, 7, 8]), x.new_ones(3), x + torch.tensor(.5)",
    ),
    "in place": ("x.mul_(2)[1:3, ::2].add_(1), x[0].zero_(), x + 0, F.relu(x, inplace=True)",),
    "aliases": ("x, x, x.T, x.detach(), (t := x + 1), t", "randn(6, 7)"),
    "strided inputs": (
        "x + y, x.sum(0), x.softmax(1), x @ y.T, x.cumsum(0), x.argmax(), x * z",
        "randn(9, 6).T, randn(8, 20)[2:, 1:19:2], randn(9).expand(6, 9)",
    ),
    "sizes 0 and 1": (
        "x.sum(1), x.prod(1), x.mean(1), x + 1, x @ x.T, y.softmax(1), y.argmax(1), y.var(1),"
        " y.cumsum(1), z.sum(), z.softmax(0), z.cumsum(0), z * y",
        "randn(6, 0), randn(6, 1), randn(())",
    ),
    "reductions": (
        "x.sum((0, 2)), x.mean(), x.prod(1), x.amax((1, 2), True), x.var(1), x.std((0, 1), False),"
        " torch.var_mean(x, 2), x.norm(), x.norm(1, 0), x.norm(3, 1), x.norm(torch.inf, 2),"
        " x.norm(0, 1), x.permute(2, 0, 1).argmin(), x.cumprod(1), x.flatten().cumsum(0)",
    ),
    "losses": (
        "F.mse_loss(x, y), F.l1_loss(x, y), F.smooth_l1_loss(x, y, beta=.5, reduction='sum'),"
        " F.huber_loss(x, y, 'none', .7), F.binary_cross_entropy_with_logits(x, y.sigmoid()),"
        " F.cosine_similarity(x, y), F.kl_div(x, y.abs(), reduction='sum')",
        "randn(6, 7), randn(6, 7)",
    ),
    "labels": (
        "F.cross_entropy(x, y, x[0].abs(), ignore_index=2), F.nll_loss(x, y, reduction='none'),"
        " F.cross_entropy(x, y, label_smoothing=.1), F.cross_entropy(x[0], y[0]),"
        " F.cross_entropy(x.T.reshape(1, 5, 3, 3), y.view(1, 3, 3))",
        LABELS,
    ),
    "products": (
        "x @ y, x @ y[:, 0], x[0, 0] @ y, x[0, 0] @ y[:, 0], x @ y[:, :3], x[..., :2] @ y[:2],"
        " torch.baddbmm(y[0], x, y.expand(6, 8, 9), beta=2, alpha=3), y.T @ x.mT,"
        " torch.einsum('abc,adc->dab', x, x), (x[0] @ y).T.contiguous()",
        "randn(6, 7, 8), randn(8, 9)",
    ),
    "attention": (
        "(a := F.scaled_dot_product_attention)(x, y, z, scale=.3), a(x, y, z, is_causal=True),"
        " a(x, y, z, x[0, 0, :, :7] > 1), a(x, y, z, x[:, :1, :, :7]), a(x[0], y[0], z[0,...,:5]),"
        " a(x, y[:, :2], z[:, :2], enable_gqa=True), a(x, y, z).transpose(1, 2).flatten(2)",
        HEADS,
    ),
    "pools": (
        "F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True), F.avg_pool2d(x, (9, 10)),"
        " F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d(x, 3, 2, 1, True, False),"
        " F.avg_pool2d(x[0], 2, divisor_override=3), F.adaptive_avg_pool2d(x, (3, 5)),"
        " F.adaptive_avg_pool2d(x, (4, 7)), F.adaptive_max_pool2d(x, (4, 3)), F.lp_pool2d(x, 2, 2),"
        " F.max_pool3d(x, 2, dilation=(1, 2, 3))",
        IMAGES,
    ),
    "resampling": (
        "F.interpolate(x, scale_factor=2), F.interpolate(x, (18, 20), mode='bilinear'),"
        " F.interpolate(x, (5, 13), mode='bicubic'),"
        " F.pixel_shuffle(x, 2), F.unfold(x, 3, padding=1)",
        IMAGES,
    ),
    "convolutions": (
        "[each(x) for each in layer]",
        IMAGES,
        "nn.ModuleList([nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), 2),"
        " nn.Conv2d(4, 8, 3, groups=4), nn.Conv2d(4, 2, 4, padding='same'),"
        " nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, 2), nn.ConvTranspose2d(4, 4, 2, 3, groups=4),"
        " nn.Conv3d(2, 3, 2), nn.Conv2d(4, 2, 3, padding=1, padding_mode='reflect')])",
    ),
    "norms": (
        "[each(x) for each in layer]",
        IMAGES,
        "nn.ModuleList([nn.BatchNorm2d(4), nn.BatchNorm2d(4).eval(), nn.GroupNorm(2, 4),"
        " nn.InstanceNorm2d(4, affine=True, track_running_stats=True), nn.LayerNorm((9, 10)),"
        " nn.LayerNorm(10, elementwise_affine=False), nn.RMSNorm(10, 1e-6), nn.PReLU(4),"
        " nn.LocalResponseNorm(3)])",
    ),
    "transformer": ("layer(x)", "randn(6, 2, 8)", "nn.TransformerEncoderLayer(8, 2, 16, 0.0)"),
    "recurrent": ("layer(x)", "randn(3, 6, 8)", "nn.LSTM(8, 5)"),
}

# The regions that each must come to.
FUSIONS = [
    ("contract", "F.gelu(layer(x)) + x", "randn(6, 7, 8)", "nn.Linear(8, 8)"),
    ("contract", "(x.mT @ (x * 2)).triu().transpose(0, 1).flatten(1)"),
    ("contract", "(t := x @ x.mT), t.relu()"),
    ("map contract", "x.tanh() @ x.mT"),
    ("contract contract", "torch.cat([(x @ x.mT).relu(), x[:, :, :7] @ x], 2)"),
    ("row", "x[0] @ x[1, :3].T"),
    ("row", "(x * 2).log_softmax(1).exp().permute(1, 2, 0)"),
    ("row", "x.max(1), x.mean(1)"),
    ("row row", "x.sum(0), x.sum(1)", "randn(6, 6)"),
    ("row map", "x - x.sum(0)[:, None].flatten()[torch.tensor([1, 0, 2])]", "randn(6, 3)"),
    ("row", "F.silu(layer(x))", IMAGES, "nn.GroupNorm(2, 4)"),
    ("row row", "F.cross_entropy(x, y)", LABELS),
    ("scan", "x.flip(1).cumsum(1).flip(1) * x"),
    ("scan", "torch.cat([torch.ones(6, 2, 8), x.cumprod(1)], 1)"),
    ("map scan", "torch.cat([torch.ones(6, 1, 8), x.cumsum(1)], 1)"),
    ("conv window", "F.max_pool2d(F.mish(layer(x)), 2) * 2", IMAGES, "nn.Conv2d(4, 3, 3)"),
    ("attention", "F.scaled_dot_product_attention(x, y, z, is_causal=True).tanh()", HEADS),
    ("attention", "F.scaled_dot_product_attention(x, y, z, x[:, :1, :, :7])", HEADS),
    ("attention", "(x @ y.mT / 3).softmax(-1) @ z", HEADS),
    ("contract row contract", "(p := (x @ y.mT).softmax(-1)) @ z, p", HEADS),
    ("contract row contract", "(x @ y.mT).softmax(-2) @ z", HEADS),
    ("map", "x.exp(), x + 1"),
    ("", "x + 1", "randn(0, 3)"),
]


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_match_pytorch(name):
    check(problem_of(*OPERATORS[name]), (FUSED, UNFUSED))


@pytest.mark.parametrize("case", FUSIONS, ids=lambda case: case[1])
def test_fusion(case):
    regions, *problem = case
    lowered = check(problem_of(*problem))
    assert sorted(lowered.regions.split()) == sorted(regions.split()), lowered.text


def test_options_cut_the_program():
    graph = export_graph(problem_of("((x + 1) @ x.mT).relu().softmax(2)"))
    assert lower(graph).regions == "contract row"
    assert lower(graph, "1 1 1 ,").regions == "map contract row"
    assert lower(graph, "0 1 0 ,").regions == "map contract map row"
    assert lower(graph, "1 0 0 ,").regions == "contract row row"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_statistics_of_narrow_floats_do_not_overflow(dtype):
    inputs = f"(torch.rand(3, 400) * 200 + 200).to(torch.{dtype})"
    check(problem_of("x.mean(1), x.std(1), F.avg_pool1d(x, 300, 50)", inputs), tolerance=1e-2)


def test_a_long_chain_is_cut_to_a_depth_that_can_be_recursed_over():
    lowered = check(problem_of("[x := x.sin() for _ in range(250)][-1]", "randn(3)"))
    assert lowered.regions == "map map map"


def test_the_work_in_a_chain_of_softmaxes_grows_with_its_length():
    def exponentials(length):
        forward = f"[x := x.softmax(1).T for _ in range({length})][-1]"
        return check(problem_of(forward, "randn(5, 5)")).text.count("exp(")

    assert exponentials(40) < 2.5 * exponentials(20)


def test_pytorch_runs_an_operator_with_no_lowering():
    lowered = lower(export_graph(problem_of("(x * 2).logcumsumexp(1) + x.T", "randn(4, 4)")))
    assert lowered.regions == "map fallback map"
    buffers = [torch.randn(16) for _ in range(4)]

    def tensor_of(view):
        return sce_view_in(buffers[view["buffer"]], view)

    for view, result in SceFallback(lowered.calls[0]).compute(tensor_of, torch.device("cpu")):
        tensor_of(view).copy_(result)
    assert torch.equal(buffers[3].view(4, 4), buffers[2].view(4, 4).logcumsumexp(1))


@pytest.mark.parametrize(
    ("elements", "forward", "inputs"),
    [
        (48, "x.T + 1", "randn(6, 8)"),
        (6, "x[::2, 1:3] * 2", "randn(6, 8)"),
        (8, "x.sum(0)", "randn(8).expand(6, 8)"),
        (8, "x.unfold(0, 3, 1).sum(1)", "randn(8)"),
        (2 * 6 * 6, "F.max_pool2d(x, 2, 4)", "randn(2, 11, 11)"),
        (2 * 7, "F.pad(x[:, :-1], (1, 0)).cumsum(1)", "randn(2, 8)"),
        (72, "(x @ y).triu()", "randn(6, 6), randn(6, 6)"),
        (45 + 2 * 9, "F.cross_entropy(x, y)", LABELS),
        # Lower bounds: the data may pick one row every time, never pick y, or ignore every label.
        (8 + 2 * 4, "x[y]", "randn(6, 8), randint(0, 6, (4,))"),
        (6, "torch.where(x > 0, x, y)", "randn(6), randn(6)"),
        (2 * 9, "F.cross_entropy(x, y, ignore_index=1)", LABELS),
        (0, "x.cumsum(0)[:2] + 1", "randn(9)"),
    ],
)
def test_least_bytes_read(elements, forward, inputs):
    assert lower(export_graph(problem_of(forward, inputs))).read_bytes == 4 * elements


def test_contraction_flops():
    assert lower(export_graph(problem_of("x @ x.mT"))).flops == 2 * 6 * 7 * 7 * 8
    transposed = problem_of("layer(x)", IMAGES, "nn.ConvTranspose2d(4, 6, 3, 2, groups=2)")
    assert lower(export_graph(transposed)).flops == 2 * (2 * 4 * 9 * 10) * 3 * 3 * 3


@pytest.mark.parametrize("number", range(1, 101))
def test_level_1_is_cut_alike_at_both_shapes_with_no_fallback(number):
    full, small = (
        lower(export_graph(load({"suite": "kernelbench-l1", "id": number, "shape": shape})))
        for shape in ("full", "small")
    )
    assert not full.calls
    assert full.regions == small.regions
    assert len(full.regions.split()) == {33: 2, 86: 2, 95: 2, 99: 2}.get(number, 1)
    # The two that only scale a matrix are products by their place in the suite alone.
    listed = catalogue.entries("kernelbench-l1")[number].family
    assert full.family == ("activation" if number in (5, 12) else listed)
