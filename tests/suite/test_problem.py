"""Loading, calling and exporting problems, in this process."""

import pytest
import torch

from sce_torch.export import export_specs
from sce_torch.export_cache import GraphCache
from sce_torch.export_graph import export_graph
from sce_torch.problem import ProblemError, load

STATEFUL = """\
import torch
import torch.nn.functional as F

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = torch.nn.BatchNorm1d(width)
        self.drop = torch.nn.Dropout(0.5)
        self.shift = torch.randn(width).cuda()

    def forward(self, pair, scale):
        x = pair[0].relu_() * scale + pair[1]
        return {"y": F.dropout(self.drop(self.norm(x))).float() + self.shift}

def get_inputs():
    return [(torch.randn(ROWS, 4, device="cuda"), torch.randint(2, 5, (9,))[1::2]), 2.5]

def get_init_inputs():
    return [4]

ROWS = 6
"""


def saved(tmp_path, text, name="my problem.py"):
    path = tmp_path / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return {"file": str(path), "without_dropout": True}


def test_a_call_is_pure_and_returns_the_updated_state(tmp_path):
    instance = load(saved(tmp_path, STATEFUL)).instantiate("cpu", seed=1)
    kinds = [slot.kind for slot in instance.slots]
    assert kinds == ["user"] * 2 + ["parameter"] * 2 + ["buffer"] * 3 + ["constant"]
    before = [tensor.clone() for tensor in instance.tensors]
    outputs = instance.call(instance.tensors)
    torch.testing.assert_close(instance.tensors, before, rtol=0, atol=0)
    assert instance.dropout_disabled
    assert instance.effects.updates == (-1, 0, 4, 5, 6)
    torch.testing.assert_close(instance.forward(), outputs)
    torch.testing.assert_close([instance.tensors[i] for i in (0, 4, 5, 6)], outputs[1:])


def test_export_allocates_nothing_and_records_layout_and_distribution(tmp_path):
    graph = export_graph(load(saved(tmp_path, STATEFUL.replace("ROWS = 6", "ROWS = 2**40"))))
    assert graph["tensors"][0]["shape"] == [2**40, 4]
    assert graph["tensors"][1] == {"dtype": "int64", "shape": [4], "strides": [2], "offset": 1}
    assert "randint(2,5,[9]" in graph["inputs"][1]["distribution"]
    assert [output["updates"] for output in graph["outputs"]] == [-1, 0, 4, 5, 6]
    assert graph["dropout_disabled"]


@pytest.mark.parametrize(
    "data",
    [
        STATEFUL.encode("utf-8-sig"),
        STATEFUL.replace("\n", "\r\n").replace("    ", "\t").encode(),
        STATEFUL.replace("\n", "\r").encode(),
    ],
    ids=["bom", "crlf and tabs", "cr"],
)
def test_a_file_as_people_save_it(tmp_path, data):
    assert load(saved(tmp_path, data)).module.ROWS == 6


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "latin-1"])
def test_another_encoding_is_named(tmp_path, encoding):
    with pytest.raises(ProblemError, match="my problem.py:1: is not UTF-8; save it as UTF-8"):
        load(saved(tmp_path, f"# caf\xe9\n{STATEFUL}".encode(encoding)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ROWS = 6", "ROWS = (", r":21: syntax error"),
        ("class Model", "class Net", r": defines no `Model`"),
        ("def get_inputs", "def inputs", r": defines no `get_inputs`"),
        ("(0.5)", "(5)", r":8: Model's constructor raised ValueError: dropout probability"),
        (
            "* scale",
            "* (scale if pair[0].sum() > 0 else 1)",
            r":12: cannot be exported: its control",
        ),
        ("* scale", "[pair[0][:, 0] > 0]", r":12: cannot be exported"),
        ("* scale", "@ pair[0]", r":12: forward\(\) raised RuntimeError"),
        ("x = pair", "return\n        x = pair", r": forward\(\) returns no tensor"),
        ("ROWS = 6", "raise SystemExit(0)", r":21: running the file raised SystemExit"),
        ("ROWS = 6", "\0\1\2", r": is not text"),
        ("ROWS = 6", "#" * (5 << 20), r": a problem file may have at most 4 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, old, new, message):
    with pytest.raises(ProblemError, match=r"my problem\.py" + message):
        export_graph(load(saved(tmp_path, STATEFUL.replace(old, new))))


def test_an_endless_program_is_refused_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("sce_torch.problem_effects.MAX_OPERATIONS", 200)
    endless = STATEFUL.replace("x = pair", "while True: scale = pair[0] + scale\n        x = pair")
    with pytest.raises(ProblemError, match=r"my problem\.py:12: .*more than .* operations"):
        export_graph(load(saved(tmp_path, endless)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_problem_that_hangs_or_crashes_costs_only_itself(tmp_path):
    texts = ["import time\ntime.sleep(600)", "import os\nos._exit(9)", STATEFUL]
    specs = [saved(tmp_path, text, f"{i}.py") for i, text in enumerate(texts)]
    hung = list(export_specs(specs[:1], GraphCache(None), jobs=1, timeout_s=0.2))
    assert "0.py: loading it took more than 0.2 s" in hung[0]["error"]
    crashed, good = export_specs(specs[1:], GraphCache(None), jobs=1)
    assert "1.py: Python died" in crashed["error"]
    assert good["graph"]["outputs"]


def test_the_cache_goes_by_content_and_survives_damage(tmp_path):
    cache = GraphCache(str(tmp_path))
    cache.put("import torch", {"graph": 1})
    assert cache.get("import torch") == {"graph": 1}
    assert cache.get("import torch ") is None
    (entry,) = tmp_path.iterdir()
    entry.write_text("{")
    assert cache.get("import torch") is None
