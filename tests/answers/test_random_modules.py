"""Random modules with casts, views, in-place writes and state, against eager PyTorch."""

import os
import random

import pytest
import torch
from eager_twin import assert_like_eager

SEEDS = range(int(os.environ.get("SCE_RANDOM_MODULES", 8)))
TEMPLATE = """\
import torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.randn(6, 6))
        self.register_buffer("h", torch.randn(6, 6))
        self.register_buffer("r", torch.randn(6, 6))
        self.kept = [torch.randn(6, 6)]

    def forward(self, x, y):
        {body}

def get_inputs():
    return [torch.randn(6, 6), torch.randn(6, 6).t()]
"""
# Each rounds once at the most, so a later cast meets the very values that PyTorch's does.
VALUES = [
    "{a} + {b}",
    "{a} * 0.5",
    "{a} - {a}.bfloat16().float()",
    "({a} * 32768).half().float().clamp(-1e5, 1e5) / 32768",
    "{a}.to(torch.int16).float()",
    "torch.where({a} > {b}, {a}, -{b})",
    "{a}.amax(0, keepdim=True) - {b}",
    "{a}.t()",
    "{a}.detach()",
    "{a}[None].transpose(1, 2)[0]",
    "{a}.flip(1)",
]
WRITES = [
    "{a}.add_({b}.clone())",
    "{a}[{i}] = {b}[{j}] * 2",
    "{a}[:, 1::2].neg_()",
    "{a}.data.mul_(0.5)",
    "{a}.diagonal().copy_({b}[{i}].bfloat16())",
    "{a}.masked_fill_({b} > 0, 0.25)",
]


def random_module(seed):
    generator = random.Random(seed)
    names, lines = ["x", "y", "self.h", "self.kept[0]"], []
    for number in range(generator.randint(4, 8)):
        choices = {
            "a": generator.choice(names),
            "b": generator.choice([*names, "self.w", "self.r"]),
        }
        choices |= {"i": generator.randrange(6), "j": generator.randrange(6)}
        if generator.random() < 0.4:
            lines.append(generator.choice(WRITES).format(**choices))
        else:
            lines.append(f"t{number} = " + generator.choice(VALUES).format(**choices))
            names.append(f"t{number}")
    if generator.random() < 0.5:
        lines.append(f"self.r = self.r + {generator.choice(names)}.contiguous()")
    lines.append(f"return {names[-1]} * 2, {', '.join(generator.choices(names, k=2))}")
    return TEMPLATE.format(body="\n        ".join(lines))


@pytest.fixture(scope="module")
def run(search):
    return search({f"seed{seed}": random_module(seed) for seed in SEEDS})


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_module_does_what_pytorch_does(run, device, seed):
    rows, load = run
    row = rows[f"seed{seed}"]
    assert row["status"] in ("verified", "emulated"), f"{row['detail']}\n{random_module(seed)}"
    exported = load(f"seed{seed}")
    torch.manual_seed(seed)
    with device:
        fast, eager = exported.ModelNew(), exported.Model()
        fast.load_state_dict(eager.state_dict())
        fast.kept[0].copy_(eager.kept[0])

    def draw():
        return [tensor.to(device) for tensor in exported.get_inputs()]

    assert_like_eager(fast, eager, draw)
