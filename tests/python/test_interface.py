"""sce.optimize and the backend of torch.compile, with kernels that really run."""

import copy
import dataclasses
import fcntl
import inspect
import json
import os
import pickle
import warnings

import pytest
import torch
import torch.nn.functional as F
from eager_twin import assert_like_eager
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import sce


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.drop, self.act = nn.BatchNorm1d(24), nn.Dropout(), nn.LeakyReLU(0.5)

    def forward(self, x, scale=2.0):
        y = self.act(self.drop(self.norm(x))).clamp(max=float("inf")) * scale
        return {"y": y + torch.arange(24, device=x.device), "rows": len(x)}


@dataclasses.dataclass
class Batch:
    values: torch.Tensor


class Stateful(nn.Module):
    """Does what forward() may do besides returning tensors."""

    table = None

    def __init__(self):
        super().__init__()
        self.register_buffer("h", torch.zeros(16))
        self.register_buffer("mean", torch.zeros(16))

    def forward(self, cache, batch):
        if self.table is None:
            self.table = torch.arange(16.0, device=cache.device)
        self.h = self.h + batch.values
        self.mean.mul_(0.9).add_(cache.mean(0))
        cache[2] = self.h
        self.last = cache.sum(0) + self.table
        return cache[1:3], Batch(self.last * 2)


def draw_for_block(device):
    return torch.randn(9, 32, device=device)[:, :24], 3.0


def test_frozen_weights_are_a_snapshot_but_a_cache_is_not(flags, device):
    class Cached(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale, self.norm = nn.Parameter(torch.randn(24)), nn.BatchNorm1d(24)
            self.register_buffer("cache", torch.zeros(24))

        def forward(self, x):
            return self.norm(x) * self.scale.exp() + self.cache

    module, x = Cached().to(device).eval(), torch.randn(9, 24, device=device)
    before, fast = copy.deepcopy(module), sce.optimize(module, x, flags, frozen=True)
    assert fast.result["frozen_weights"]
    for tensor in (module.scale, module.norm.running_mean, module.cache, before.cache):
        tensor.add_(1)
    torch.testing.assert_close(fast(x), before(x))


def optimized_block(flags, device):
    block = Block().to(device).eval()
    return sce.optimize(block, draw_for_block(device), flags), block


def test_a_module_is_optimized_once_and_follows_its_weights(flags, device, monkeypatch):
    fast, _ = optimized_block(flags, device)
    assert fast.result["status"] == ("verified" if device.type == "cuda" else "emulated")
    assert not fast.result["fallback_ops"]

    monkeypatch.setenv("SCE_PROGRAM", "false")
    fast, block = optimized_block(flags, device)
    block.norm.weight.uniform_()
    assert_like_eager(copy.deepcopy(fast), block, lambda: draw_for_block(device))
    x, _ = draw_for_block(device)
    with torch.inference_mode():
        assert_like_eager(fast, copy.deepcopy(block), lambda: draw_for_block(device), calls=1)
    for arguments in [(x, 4.0), (x[:5], 3.0)]:
        with pytest.warns(match="not like the example"):
            torch.testing.assert_close(fast(*arguments), block(*arguments))
    with torch.enable_grad(), pytest.warns(match="gradients"):
        assert fast(x, 3.0)["y"].requires_grad
    with pytest.raises(sce.SceError, match="`sce run` failed"):
        sce.optimize(block, (x, 4.0), flags)


def test_it_takes_keywords_and_keeps_the_originals_methods_and_attributes(flags, device, caplog):
    class Generating(Block):
        def generate(self, x):
            return self(x=self.forward(scale=3.0, x=x)["y"].repeat(1, 2)[:, :24], scale=3.0)["y"]

    block, x = Generating().to(device).eval(), torch.randn(9, 48, device=device)[:, :24]
    with caplog.at_level("INFO", "sce"):
        fast = sce.optimize(block, {"x": x}, flags, kwargs={"scale": 3.0}, mode="reduce-overhead")
    assert "[1/1]" in caplog.text
    assert isinstance(fast, Generating) and fast.norm is block.norm
    assert list(fast.state_dict()) == list(block.state_dict())
    assert inspect.signature(fast.forward) == inspect.signature(block.forward)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "PyTorch runs")
        torch.testing.assert_close(fast.generate(x), block.generate(x))
    with pytest.warns(match="not like the example"):
        fast.generate(x[:4])
    fast.train()
    assert block.training


def test_the_cache_keeps_what_was_used_last_or_is_in_use(tmp_path):
    for age, name in enumerate("abcd"):
        (tmp_path / name).mkdir()
        (tmp_path / f"{name}.lock").touch()
        os.utime(tmp_path / f"{name}.lock", (0, 100 - age))
    with (tmp_path / "d.lock").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        sce.program.trim(tmp_path, 2)
    assert sorted(path.name for path in tmp_path.iterdir() if path.is_dir()) == ["a", "b", "d"]


def test_the_original_is_what_is_pickled(flags, device):
    fast, block = optimized_block(flags, device)
    loaded = pickle.loads(pickle.dumps(fast))
    assert type(loaded) is Block and torch.equal(loaded.norm.weight, block.norm.weight)


def test_shapes_that_keep_changing_start_no_search_each(flags, device, monkeypatch):
    searched = []

    def refuse(problem, *_, **__):
        searched.append("any" if problem.sizes else len(problem.tensors[0]))
        raise sce.SceError("this is a test")

    monkeypatch.setattr(sce.dynamo, "make_kernels", refuse)
    fast = torch.compile(lambda x: x.sin(), backend=sce.backend, mode="max-autotune")
    with pytest.warns(match="PyTorch runs"):
        for length in [*range(2, 30), *[17] * 40]:
            x = torch.randn(length, device=device)
            assert torch.equal(fast(x), x.sin())
    assert searched == [2, "any", 3, 4, 17]


@pytest.mark.parametrize(
    "change",
    [
        lambda block: setattr(block.act, "negative_slope", 0.0),
        lambda block: setattr(block, "act", nn.Tanh()),
        lambda block: block.act.register_forward_hook(lambda _, __, y: y * 10),
        lambda block: block.register_forward_pre_hook(lambda _, given: (-given[0], given[1])),
    ],
    ids=["attribute", "child", "hook", "own hook"],
)
def test_a_later_change_is_noticed(flags, device, change):
    fast, block = optimized_block(flags, device)
    assert_like_eager(fast, copy.deepcopy(block), lambda: draw_for_block(device))
    arguments = draw_for_block(device)
    before = block(*arguments)
    change(block)
    with pytest.warns(match="the module or PyTorch's settings have changed"):
        torch.testing.assert_close(fast(*arguments), block(*arguments))
    assert not torch.equal(before["y"], block(*arguments)["y"])


def test_a_hook_sees_each_call_and_nothing_else(flags, device):
    block, seen = Block().to(device).eval(), []
    block.register_forward_hook(lambda _, __, result: seen.append(result["y"]))
    fast = sce.optimize(block, draw_for_block(device), flags)
    assert not seen
    results = [fast(*draw_for_block(device))["y"] for _ in range(2)]
    assert len(seen) == 2 and all(a is b for a, b in zip(seen, results, strict=True))


def test_state_writes_and_objects_follow_pytorch_and_tracing_changes_none(flags, device):
    def draw():
        return torch.randn(4, 16, device=device), Batch(torch.randn(16, device=device))

    model, eager, example = Stateful().to(device), Stateful().to(device), draw()
    kept = example[0].clone()
    fast = sce.optimize(model, example, flags)
    assert model.table is None and not model.h.any() and torch.equal(example[0], kept)
    for _ in range(3):
        ours, theirs = copy.deepcopy(arguments := draw()), arguments
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "PyTorch runs")
            (view, result), (_, wanted) = fast(*ours), eager(*theirs)
        assert view.data_ptr() == ours[0][1].data_ptr()
        torch.testing.assert_close(
            [result.values, ours[0], model.h, model.mean, model.last],
            [wanted.values, theirs[0], eager.h, eager.mean, eager.last],
        )


def test_random_numbers_are_refused_at_the_users_line(flags, device):
    block = Block().to(device).eval()
    block.drop.train()
    line = Block.forward.__code__.co_firstlineno + 1
    with pytest.raises(sce.SceError, match=rf"test_interface.py:{line}: .*eval\(\)"):
        sce.optimize(block, draw_for_block(device), flags)


def test_a_random_number_that_nothing_uses_still_moves_the_generator(flags, device):
    class LayerDrop(nn.Module):
        def forward(self, x):
            chance = torch.rand([])
            return x if self.training and chance < 0.1 else x.tanh()

    module, x = LayerDrop().eval(), torch.randn(9, 24, device=device)
    results = []
    for each in (module, sce.optimize(module, x, flags)):
        torch.manual_seed(1)
        results.append((each(x), torch.rand(3)))
    torch.testing.assert_close(*results)


def test_the_callers_own_values_are_judged_and_reach_no_file(flags, device, home):
    module, x = nn.Softplus().eval(), torch.randn(11, 24, device=device)
    fast = sce.optimize(module, x, flags)
    assert "given" in fast.result["draws"]
    row = bytes(x[0].cpu().view(torch.uint8).tolist())
    assert not [file for file in home.rglob("*") if file.is_file() and row in file.read_bytes()]


@pytest.mark.parametrize("sizes", [(4,), pytest.param((4, 3), marks=pytest.mark.thorough)])
def test_the_backend_keeps_views_across_a_graph_break(flags, device, sizes):
    def step(cache, x):
        slot, y = cache[: len(x)], x.relu()
        torch._dynamo.graph_break()
        slot.add_(y)
        return slot

    fast = torch.compile(step, backend=sce.backend, options={"flags": flags})
    for rows in sizes:
        caches, x = torch.zeros(2, 8, 32, device=device), torch.randn(rows, 32, device=device)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "PyTorch runs")
            assert fast(caches[0], x).data_ptr() == caches.data_ptr()
        step(caches[1], x)
        assert caches.any() and torch.equal(*caches)


def test_the_problem_is_the_users_own_calls_in_the_users_precision(flags, device):
    class Attention(nn.Module):
        @torch.inference_mode()
        def forward(self, q):
            with sdpa_kernel([SDPBackend.FLASH_ATTENTION]), torch.autocast("cuda", enabled=False):
                return F.scaled_dot_product_attention(q, q, q, is_causal=True)

    def draw():
        return [torch.randn(1, 16, 2, 16, device=device).bfloat16().transpose(1, 2)]

    fast = sce.optimize(Attention(), draw(), flags)
    assert_like_eager(fast, Attention(), draw, atol=2e-2, rtol=2e-2)
    assert "scaled_dot_product_attention(" in (fast.folder / f"{fast.folder.name}.py").read_text()
    assert fast.result["precision"] == "16-bit" and "attention" in fast.result["strategy_text"]
    assert "precision: torch" in (fast.folder / "run-config.yaml").read_text().replace('"', "")


def test_tokens_share_a_search_but_a_failure_or_another_version_is_not_kept(flags, device):
    table = nn.Embedding(50, 8).to(device)

    def optimized(highest):
        tokens = torch.randint(highest, (3, 5), device=device)
        fast = sce.optimize(table, tokens, flags)
        assert torch.equal(fast(tokens), table(tokens))
        return fast.folder, (fast.folder / "run.json").stat().st_mtime_ns

    folder, begun = optimized(50)
    assert optimized(7) == (folder, begun)
    results = json.loads((folder / "results.json").read_text())
    results["problems"][0]["status"] = "failed"
    (folder / "results.json").write_text(json.dumps(results))
    _, again = optimized(50)
    assert again > begun
    results = json.loads((folder / "results.json").read_text())
    results["versions"]["sce"] = "0.0.1"
    (folder / "results.json").write_text(json.dumps(results))
    assert optimized(50)[1] > again
