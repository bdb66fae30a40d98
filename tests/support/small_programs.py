"""Problem files from a line or two of code, and their exports beside eager PyTorch."""

import textwrap

import torch

TEMPLATE = """\
import collections
import torch
import torch.nn.functional as F
from torch import nn, rand, randint, randn
{top}
Pair = collections.namedtuple("Pair", "left right")

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        {init}

    def forward(self, x, y=None):
{forward}

def get_inputs():
    return [{inputs}]
"""


def problem(forward, inputs="randn(8, 33)", init="pass", top=""):
    body = textwrap.indent(forward.replace("; ", "\n"), " " * 8)
    return TEMPLATE.format(forward=body, inputs=inputs, init=init, top=top)


def twins(exported, device):
    models = []
    for kind in (exported.ModelNew, exported.Model):
        torch.manual_seed(0)
        with device:
            models.append(kind())

    def draw():
        with device:
            return exported.get_inputs()

    return *models, draw
