"""A backward pass is held to autograd on the model itself, not only to its own trace."""

import pytest
import torch

from sce_judge import draws
from sce_judge.arithmetic import Exact
from sce_judge.evaluator import Evaluator
from sce_torch.training import forms

BACKWARD = {"pass": "backward", "recomputes": False}


def verify_the_trace(court, layer):
    task = court.task("self.layer(x)", "randn(6, 40)", layer, **BACKWARD)
    return court.verify(task, lambda _, *inputs: task.training.passes.backward.forward(*inputs))


def test_a_wrong_derivative_is_found_although_the_pass_agrees_with_itself(court, monkeypatch):
    assert "autograd" in verify_the_trace(court, "nn.LayerNorm(40)").draws

    def forgetting_the_mean(context, incoming, *_):
        return context.saved_tensors[1] * incoming, None, None, None, None

    monkeypatch.setattr(forms._Standardize, "backward", staticmethod(forgetting_the_mean))
    verdict = verify_the_trace(court, "nn.LayerNorm(40, 1e-6)")
    assert verdict.reason == "wrong_result" and "autograd, the gradient of input0" in verdict.detail


@pytest.mark.parametrize(
    "mask", ["x.new_empty(6, 1).bernoulli_(0.7)", "(rand(6, 1) + 0.7).floor()"]
)
def test_stochastic_depth_has_the_same_mask_in_both_passes(court, mask):
    task = court.task(
        f"x + self.layer(x) * {mask}", "randn(6, 40)", "nn.Linear(40, 40)", **BACKWARD
    )
    verdict = court.verify(task, lambda _, *inputs: task.training.passes.backward.forward(*inputs))
    assert "autograd" in verdict.draws and task.training.passes.plan["has_dropout"]


def test_a_convolutions_gradients_come_in_slices(court):
    layer = "nn.Conv2d(3, 4, 3, bias=False)"
    task = court.task("self.layer(x.sin()).cos()", "randn(6, 3, 8, 8)", layer, **BACKWARD)
    bench = court.bench(task)
    bench.draw(draws.Draw("stock"))
    sliced, whole = (
        Evaluator(task.trace, bench.inputs, Exact(torch.float32), n) for n in (64, 1e6)
    )
    for output in range(2):
        for piece in sliced.pieces(output):
            torch.testing.assert_close(piece.values, piece.of(whole.output(output)))
