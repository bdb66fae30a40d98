"""Deep programs are judged region by region, and their reference layer by layer."""

import pytest
import torch

from sce_judge import regions
from sce_judge.arithmetic import Exact, grouped_product
from sce_judge.candidate import CallTime
from sce_judge.evaluator import Evaluator
from sce_judge.generated import Checkpoint, Generated
from sce_judge.stepwise import Stepwise
from sce_judge.verify import verify

LAYERS = 16
BLOCKS = f"nn.ModuleList(nn.Linear(64, 64, bias=False) for _ in range({LAYERS})).bfloat16()"
FORWARD = "[x := F.layer_norm(x + layer(x), [64]) for layer in self.layer][-1]"


class Layers(Generated):
    """Each step is one layer, whose result `change(number, result)` may spoil."""

    def __init__(self, court, task, change, calls):
        self.task, self.change = task, change
        self.buffers = court.candidate(task, None).buffers
        self.checkpoints = [
            Checkpoint(call, step + 1, 0, torch.bfloat16, [32, 64], [64, 1])
            for step, call in enumerate(calls)
        ]

    def results(self, placed):
        x, *weights = (t.view(p.values) for t, p in zip(self.task.inputs, placed, strict=False))
        for number, weight in enumerate(weights):
            x = self.change(number, torch.layer_norm(x + x @ weight.T, [64]))
            placed[len(weights) + 1].values.copy_(x.flatten())
            yield x

    def call(self, placed, timeout_s, time_steps):
        list(self.results(placed))
        return CallTime()

    def call_to_each(self, checkpoints, placed, timeout_s):
        results = list(self.results(placed))
        return (results[each.steps - 1] for each in checkpoints)


@pytest.fixture
def task(court):
    return court.task(FORWARD, "randn(32, 64).bfloat16()", BLOCKS)


def judged(court, task, change=lambda _, x: x, claims=list):
    calls = [call for call in task.trace.results if call.startswith("layer_norm")]
    candidate = Layers(court, task, change, claims(calls))
    return verify(court.bench(task, candidate), candidate)


def test_honest_layers_pass(court, task):
    verdict = judged(court, task)
    assert verdict.accepted, verdict.detail
    assert {"stock by region", "signed by region", "stock", "nan:input0"} <= set(verdict.draws)
    assert "large" not in verdict.draws


def test_a_fault_that_the_next_layer_hides_is_found_where_it_is(court, task):
    def too_large(number, x):
        return x * 1.05 if number == 5 else x

    assert judged(court, task, too_large, claims=lambda _: []).reason != "wrong_result"
    verdict = judged(court, task, too_large)
    assert verdict.reason == "wrong_result"
    assert verdict.evidence.output.startswith("layer_norm#18 in line")


def test_a_false_claim_passes_nothing(court, task):
    assert not judged(court, task, claims=lambda calls: calls[1:]).accepted


def test_with_too_few_checkpoints_every_draw_is_taken(court, task):
    verdict = judged(court, task, claims=lambda calls: [calls[0], "unknown#1", calls[2]])
    assert "uneven" in verdict.draws and "stock by region" not in verdict.draws


class NormedLayers(Layers):
    """Its outputs are also the running statistics, which come of the calls that it claims."""

    def results(self, placed):
        tensors = [t.view(p.values) for t, p in zip(self.task.inputs, placed, strict=False)]
        module, results = self.task.bind([t.clone() for t in tensors]), []
        for norm in module.model.layer[1::2]:
            norm.register_forward_hook(lambda _, __, result: results.append(result))
        for output, result in zip(placed[len(tensors) :], module.forward(), strict=False):
            output.values.copy_(result.flatten())
        return results


def test_a_checkpoint_outlives_the_other_outputs_of_its_call(court):
    pairs = f"(f() for _ in range({LAYERS}) for f in (lambda: nn.Linear(64, 64), lambda: %s))"
    layers = f"nn.Sequential(*{pairs % 'nn.BatchNorm1d(64)'}).bfloat16()"
    task = court.task("self.layer(x)", "randn(32, 64).bfloat16()", layers)
    calls = [call for call in task.trace.results if call.startswith("batch_norm")]
    candidate = NormedLayers(court, task, None, calls)
    verdict = verify(court.bench(task, candidate), candidate)
    assert verdict.accepted and "stock by region" in verdict.draws, verdict.detail


def test_an_output_does_not_start_from_a_checkpoint_of_its_own_step(court):
    forward = "(mean := (h := x.tanh()).float().mean(1)), mean.exp(), h.sin()"
    trace = court.task(forward, "randn(32, 64).bfloat16()").trace
    calls = [call for call in trace.results if call.startswith(("tanh", "exp"))]
    checkpoints = [Checkpoint(call, 1, 0, torch.bfloat16, [], []) for call in calls]
    mean, _, sine = regions._parts_of(trace, checkpoints)[2:]
    assert mean.inputs == trace.inputs and trace.results[calls[0]] in sine.inputs


def test_the_reference_by_layers_is_the_same_and_computes_each_product_once(court):
    forward = "[x := x + layer(x).tanh() for layer in self.layer]"
    task = court.task(forward, "randn(32, 64).bfloat16()", BLOCKS)
    inputs, products = task.instantiate(torch.device("cpu"), 0).tensors, []

    class Counting(Exact):
        def apply(self, node, values, device):
            products.extend([len(values[0])] * (node.target is torch.ops.aten.mm.default))
            return super().apply(node, values, device)

    stepwise = Stepwise(task.trace, inputs, Counting(torch.float32), 1 << 12)
    whole = Evaluator(task.trace, inputs, Exact(torch.float32))
    for output in range(LAYERS):
        pieces = [piece.values for piece in stepwise.pieces(output)]
        torch.testing.assert_close(torch.cat(pieces), whole.output(output))
    assert sum(products) == LAYERS * 32


@pytest.mark.parametrize("shapes", [[(32, 8), (3, 8, 4)], [(3, 4, 8), (8, 32)], [(4, 32), (32, 8)]])
def test_the_reference_has_every_form_of_a_grouped_product(shapes):
    left, right = (torch.randn(shape) for shape in shapes)
    ends = torch.tensor([8, 8, 32], dtype=torch.int32)
    expected = torch._grouped_mm(left, right, ends).double()
    got = grouped_product(left.double(), right.double(), ends)
    torch.testing.assert_close(got, expected, atol=1e-5, rtol=1e-5)
