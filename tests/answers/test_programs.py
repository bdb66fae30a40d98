"""Small programs that are easy to get wrong, from the search to the export's answer."""

import copy
import warnings

import pytest
import torch
from eager_twin import assert_like_eager
from small_programs import problem, twins

STATE = "self.register_buffer('h', torch.zeros(33))"
CACHE = "self.register_buffer('c', randn(8, 40, 16))"


PROGRAMS = {
    "unfolded": problem("x.unfold(1, 3, 3)[:, :, 0] *= 2; return x + 1"),
    "self_attention": problem(
        "return self.layer(x, x, x, need_weights=False)[0]",
        "randn(2, 8, 16)",
        "self.layer = nn.MultiheadAttention(16, 2, batch_first=True).eval()",
    ),
    "default_type": problem(
        "return x + torch.ones(33, device=x.device) / 3",
        top="torch.set_default_dtype(torch.float64)",
    ),
    "after_it": problem("return x + torch.ones(33, device=x.device) / 7"),
    "residual": problem("hi = x.bfloat16().float(); return Pair(hi, x - hi)"),
    "overflow": problem("return (x * 1e5).half().isinf().float() + x"),
    "cache": problem("x[:, 3] = y; return x.sum(1), x[:, 2:5], x", "randn(4, 8, 16), randn(4, 16)"),
    "row": problem("self.c[:, 5:6] = x; return self.c.amax(1) + x[:, 0]", "randn(8, 1, 16)", CACHE),
    "positions": problem(
        "self.c.index_copy_(1, y, x * 2); return self.c.sum(1)",
        "randn(8, 2, 16), torch.randperm(40)[:2]",
        CACHE,
    ),
    "chain": problem(
        "for _ in range(4): x = (x.softmax(0) * 3).softmax(1) * 3; return x.kthvalue(2).values + 1"
    ),
    "average": problem("self.h.data.mul_(0.9).add_(0.1 * x.mean(0)); return x + 1", init=STATE),
    "stream": problem("self.h = self.h + x[0]; return self.h, self.h * 2", init=STATE),
    "layouts": problem(
        "z = (x * 2).t(); return {'z': z, 'row': z[3], 'same': z, 'wide': x.sum(0).expand(4, 33)}"
    ),
    "lowest": problem(
        "return x.masked_fill(y, torch.finfo(x.dtype).min) / (1 + torch.finfo(x.dtype).eps)",
        "randn(8, 33), rand(8, 33) > 0.5",
    ),
    "bytes": problem(
        "return (x == -1).int() + (x > -1) + (x.to(torch.int8) < 200)",
        "randint(250, 256, (8, 33), dtype=torch.uint8)",
    ),
    "quotient": problem(
        "return (x / 49).floor() + (x / 41).long()", "randint(20, (8, 33)) * 49 * 41"
    ),
    "nearest": problem("return F.interpolate(x, scale_factor=(1.2, 1.5)) + 1", "randn(1, 2, 4, 6)"),
    "grouped": problem(
        "ends = torch.arange(1, 3, dtype=torch.int32, device=x.device) * 8; "
        "return torch._grouped_mm(x, y, ends).sigmoid() * 3 + 0.1",
        "randn(16, 32).bfloat16(), randn(2, 32, 32).bfloat16()",
    ),
    "listed": problem("return x * self.w[0] + self.w[1]", init="self.w = [randn(33), randn(33)]"),
    "cumulative": problem(
        "return self.norm(x)", init="self.norm = nn.BatchNorm1d(33, momentum=None)"
    ),
    "replaced": problem(
        "self.h.copy_(x[0]); self.h = self.h.tanh(); return x + self.h", init=STATE
    ),
    "changing": problem(
        "return self.act(self.layers(x)) * self.scale * SCALE + self.shifts[1]",
        init="self.layers = nn.Sequential(nn.LeakyReLU(0.5)); self.act = torch.tanh; "
        "self.scale, self.shifts = 2, [0.5, 1.5]",
        top="SCALE = 3.0",
    ),
}
REFUSED = {
    "noise": (problem("return x + torch.bernoulli(x.sigmoid())"), "random numbers"),
    "first": (
        problem("z = x * self.first; self.first = 2; return z", init="self.first = 1"),
        "changes",
    ),
    "twice": (problem("x.mul_(2); return x + y", "*[randn(8, 33)] * 2"), "shares its memory"),
}


@pytest.fixture(scope="module")
def run(search):
    return search(PROGRAMS | {name: text for name, (text, _) in REFUSED.items()})


@pytest.fixture(autouse=True)
def default_type():
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_verified_and_its_export_does_what_pytorch_does(run, device, name):
    rows, load = run
    assert rows[name]["status"] in ("verified", "emulated"), rows[name]["detail"]
    assert "stock" in rows[name]["draws"]
    if name == "quotient" and device.type == "cuda":
        pytest.skip("on a GPU, PyTorch's own quotient is inexact")
    assert_like_eager(*twins(load(name), device))


@pytest.mark.parametrize("name", REFUSED)
def test_a_program_that_kernels_cannot_run_is_refused_with_its_line(run, name):
    row = run[0][name]
    assert row["reason"] == "bad_input"
    assert f"{name}.py:1" in row["detail"] and REFUSED[name][1] in row["detail"]


@pytest.mark.parametrize("name", ["cache", "row", "positions"])
def test_a_write_to_part_of_a_cache_is_made_in_place(run, name):
    program = run[1](name)._SCE_KERNELS.program
    (overwritten,) = {each.overwrites for each in program.outputs} - {None}
    assert not any(overwritten in step["launch"]["buffers"] for step in program.steps)


def test_a_step_of_pytorchs_does_not_keep_scratch_from_being_used_again(run):
    program = run[1]("chain")._SCE_KERNELS.program
    assert any("fallback" in step for step in program.steps)
    assert sum(each.role == "scratch" and each.elements == 8 * 33 for each in program.buffers) <= 3


CHANGES = {
    "attribute": lambda model, _: setattr(model, "scale", 5),
    "list": lambda model, _: model.shifts.reverse(),
    "function": lambda model, _: setattr(model, "act", torch.sin),
    "global": lambda _, exported: setattr(exported, "SCALE", 4.0),
    "child's attribute": lambda model, _: setattr(model.layers[0], "negative_slope", 0.0),
    "swapped child": lambda model, _: model.layers.__setitem__(0, torch.nn.ReLU()),
    "added child": lambda model, _: model.layers.append(torch.nn.ReLU()),
    "hook": lambda model, _: model.layers.register_forward_hook(lambda _, __, y: y * 10),
    "method": lambda model, _: setattr(model.layers, "forward", torch.neg),
}


@pytest.mark.parametrize("change", CHANGES)
@torch.no_grad()
def test_an_export_notices_that_its_model_has_changed(run, device, change):
    exported = run[1]("changing")
    fast, eager, draw = twins(exported, device)
    assert_like_eager(copy.deepcopy(fast), eager, draw, calls=1)
    (x,) = draw()
    before = eager(x)
    for model in (fast, eager):
        CHANGES[change](model, exported)
    with pytest.warns(match="not as it was tuned"):
        torch.testing.assert_close(fast(x), eager(x))
    assert not torch.equal(before, eager(x))


@torch.no_grad()
def test_an_export_runs_its_own_hooks_once(run, device):
    fast, eager, draw = twins(run[1]("changing"), device)
    for model in (fast, eager):
        model.register_forward_hook(lambda _, __, y: y * 10)
    assert_like_eager(fast, eager, draw, calls=1)


@torch.no_grad()
def test_an_export_leaves_overlapping_arguments_to_pytorch(run, device):
    fast, eager, draw = twins(run[1]("cache"), device)
    caches = draw()[0].expand(2, -1, -1, -1).clone()
    with pytest.warns(match="whose memory another tensor shares"):
        got = fast(caches[0], caches[0].view(-1, 16)[-4:])
    torch.testing.assert_close(got, eager(caches[1], caches[1].view(-1, 16)[-4:]))


def test_random_numbers_are_pytorchs_own_in_its_order(search, device):
    body = "a = torch.rand(33, device=x.device); return (x + torch.randn_like(x)).softmax(1) * a"
    rows, load = search({"noisy": problem(body)}, "--seeds", "1", "--frozen-weights")
    assert rows["noisy"]["status"] in ("verified", "emulated"), rows["noisy"]["detail"]
    fast, eager, draw = twins(load("noisy"), device)
    (x,), results = draw(), []
    for model in (fast, eager):
        torch.manual_seed(3)
        with torch.no_grad(), warnings.catch_warnings(action="error"):
            results.append([model(x), model(x), torch.rand(2, device=device)])
    torch.testing.assert_close(*results)
