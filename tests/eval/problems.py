"""The problems that the test candidates are written for: forward(), its inputs, and a layer."""

import textwrap

MATRIX = "rand(23, 131)"
PROBLEMS = {
    "relu": ("torch.relu(x)", MATRIX),
    "leaky": ("F.leaky_relu(x, 0.1)", "randn(23, 131)"),
    "softmax": ("torch.softmax(x, 1)", "rand(4, 4099)"),
    "mean": ("x.mean(1)", "rand(5, 40001)"),
    "matmul": ("x @ y", "rand(40, 200), rand(200, 48)"),
    "linear": ("self.layer(x)", MATRIX, "nn.Linear(131, 17)"),
    "batch_norm": ("self.layer(x)", MATRIX, "nn.BatchNorm1d(131)"),
    "labels": ("F.cross_entropy(x, y)", f"{MATRIX}, randint(131, (23,))"),
    "argmax": ("x.argmax(1)", MATRIX),
    "pair": ("x.amin(0), x.T + 1", MATRIX),
    "cache": ("x[3].copy_(y).new_zeros(()) + x.sum(0)", f"{MATRIX}, rand(131)"),
    "view": ("x[2:], x + 1", MATRIX),
    "large": ("torch.relu(x)", "rand(2048, 4096)"),
}

TEMPLATE = """
    import torch
    import torch.nn.functional as F
    from torch import nn, rand, randint, randn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = {layer}

        def forward(self, x, y=None):
            return {forward}

    def get_inputs():
        return [{inputs}]

    def get_init_inputs():
        return []
"""


def source_of(forward, inputs, layer="None"):
    return textwrap.dedent(TEMPLATE).format(forward=forward, inputs=inputs, layer=layer)
