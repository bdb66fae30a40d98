"""Lowers a problem, runs its regions on the interpreter and compares them with PyTorch."""

import array
import json
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import torch
from checkout import BUILD
from widened import call_in_float64

from sce_torch.export_graph import export_graph
from sce_torch.problem import Problem
from sce_torch.problem_text import Source

FUSED = "1 1 0 ,"
UNFUSED = "0 0 1 ,"
FOLDED = "1 1 0 fold_norms,fold_pools,fold_reductions"
RELAID = "1 1 2 separate_epilogues,channels_last,reorder_sums,norms_in_loaders"

TEMPLATE = """
import torch
import torch.nn.functional as F
from torch import nn, randint, randn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = {layer}

    def forward(self, x, y=None, z=None):
        layer = self.layer
        return {forward}

def get_inputs():
    return [{inputs}]
"""


def problem_of(forward, inputs="randn(6, 7, 8)", layer="None"):
    return Problem(Source(forward, TEMPLATE.format(forward=forward, inputs=inputs, layer=layer)))


def _storage_bytes(tensor):
    count = tensor.untyped_storage().nbytes() // tensor.element_size()
    return array.array("d", tensor.as_strided([count], [1], 0).double().tolist()).tobytes()


def lower(graph, options=FUSED, tensors=(), how=0):
    """With `tensors`, the result also has the program's outputs, flat and in float64.

    interpret_main.cc explains `how`.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "graph.json").write_text(json.dumps(graph))
        for i, tensor in enumerate(tensors):
            (folder / f"input{i}").write_bytes(_storage_bytes(tensor))
        command = [BUILD / "bin" / "ir_interpret"]
        line = subprocess.check_output(command, input=f"{options} {how} {folder}\n", text=True)
        assert line.startswith("{"), line
        outputs = [folder / f"output{i}" for i in range(len(list(folder.glob("output*"))))]
        return SimpleNamespace(
            **json.loads(line),
            text=(folder / "program.txt").read_text(),
            outputs=[
                torch.tensor(array.array("d", path.read_bytes()), dtype=torch.float64)
                for path in outputs
            ],
        )


def check(problem, options=(FUSED,), tolerance=1e-6):
    """Returns the lowering under the first options."""
    graph = export_graph(problem)
    instance = problem.instantiate("cpu", seed=0)
    for slot, tensor in zip(instance.slots, instance.tensors, strict=True):
        if slot.kind == "parameter":
            tensor.normal_(0, 0.5)  # A norm's weights start at one, which would hide a mix-up.
    expected = call_in_float64(instance, instance.tensors)
    lowerings = [lower(graph, each, instance.tensors) for each in options]
    for lowered in lowerings:
        assert not lowered.calls, lowered.text
        for actual, wanted in zip(lowered.outputs, expected, strict=True):
            torch.testing.assert_close(
                actual,
                wanted.double().flatten(),
                rtol=tolerance,
                atol=tolerance * 1e-2,
                equal_nan=True,
                msg=lambda message, text=lowered.text: f"{message}\n{text}",
            )
    return lowerings[0]


def check_emulated(problem, options, how, change=lambda x: x, precision="tf32"):
    """Returns the regions and the strategy as text."""
    instance = problem.instantiate("cpu", seed=how)
    change(instance.tensors[0])
    lowered = lower(export_graph(problem), f"{options},{precision}", instance.tensors, how)
    exact = call_in_float64(instance, instance.tensors)
    for actual, wanted in zip(lowered.outputs, exact, strict=True):
        torch.testing.assert_close(
            actual,
            wanted.double().flatten(),
            rtol=3e-3,
            atol=3e-3 * wanted.nan_to_num(0, 0, 0).abs().max().item(),
            equal_nan=True,
            msg=lambda message: f"{message}\n{lowered.text}",
        )
    return lowered.text
