"""A gated MLP with its norm and its residual, for docs/tutorial.md."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, width=256):
        super().__init__()
        self.norm = nn.RMSNorm(width)
        self.gate_up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(2 * width, width, bias=False)
        self.bfloat16()

    def forward(self, x):
        gate, up = self.gate_up(self.norm(x)).chunk(2, dim=-1)
        return x + self.down(nn.functional.silu(gate) * up)


def get_inputs():
    return [torch.randn(128, 256, dtype=torch.bfloat16)]
