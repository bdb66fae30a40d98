"""`sce ablate` as a user meets it, with no GPU."""

import csv
import json

import pytest

MODEL = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return x * 2

def get_inputs():
    return [torch.randn(64, 128)]
"""
SMALL = ["--seeds", 1, "--epochs", 1, "--generations", 1, "--population", 1, "--repeats", 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either --suite or --problem"),
        ("--suite kernelbench-l1 --arms no_rg", "did you mean 'no_rag'"),
        ("--suite kernelbench-l1 --repeats 1", "--repeats must be from 2"),
        ("--suite kernelbench-l1 --no-rag", "--no-rag"),
        ("--resume", "--out"),
        ("--resume --out nowhere", "ablation.json"),
    ],
)
def test_bad_usage_says_why_and_leaves_nothing(sce, tmp_path, arguments, message):
    code, output, errors = sce("ablate", *arguments.split())
    assert (code, output) == (2, "")
    assert message in errors
    assert not (tmp_path / "runs").exists()


def test_it_resumes_labels_its_estimates_and_leaves_the_history_alone(sce, tmp_path):
    (tmp_path / "=my model.py").write_text(MODEL)
    command = ["ablate", "--problem", "=my model.py", *SMALL, "--arms", "random", "--out", "my out"]
    code, output, errors = sce(*command, "--time-limit", 0.001)
    assert code == 1 and "4 searches unfinished" in errors
    assert sce(*command)[0] == 2
    assert "search.seed is 3" in sce(*command, "--resume", "--seed", 3)[2]

    code, output, errors = sce("ablate", "--out", "my out", "--resume", "--time-limit", 0)
    assert code == 0, errors
    assert "not measurements" in output and "Random search" in output
    record = (tmp_path / "my out/ablation.json").read_text()
    assert "estimate_ms" in record and "latency_ms" not in record
    assert [search["evaluations"] for search in json.loads(record)["searches"]] == [2] * 4
    assert not (tmp_path / "data/sce/history").exists()
    with (tmp_path / "my out/ablation.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["name"] for row in rows} == {"all", "'=my model"}
    assert {row["measured"] for row in rows} == {"false"}

    figures = json.loads(sce(*command, "--resume", "--json")[1])
    assert (figures["unfinished"], list(figures["arms"])) == (0, ["full", "random"])


def test_language_models_play_every_arm_but_the_control(sce, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    command = ["ablate", "--problem", "model.py", *SMALL, "--arms", "no_roofline,random"]
    code, _, errors = sce(*command, "--llm", "mailbox/m", "--llm-only", "--out", "out")
    assert code == 3 and "4 searches wait for replies" in errors

    def prompt(arm):
        return min(tmp_path.glob(f"out/searches/001-{arm}-0/mailbox/*.prompt.txt")).read_text()

    assert "FLOP/byte" in prompt("full") and "FLOP/byte" not in prompt("no_roofline")
    searches = json.loads((tmp_path / "out/ablation.json").read_text())["searches"]
    assert [(search["arm"], search["evaluations"]) for search in searches] == [("random", 4)] * 2


def test_an_ablation_with_a_language_model_runs_to_its_end(sce, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    tile = {"name": "tile", "parameters": {"threads": 1024, "unroll": 8}}
    model = tmp_path / "model"
    model.write_text(f"#!/bin/sh\ncat >/dev/null\necho '{json.dumps({'techniques': [tile]})}'\n")
    model.chmod(0o755)
    two_parents = ["--seeds", 1, "--epochs", 1, "--generations", 1, "--population", 3]
    command = ["ablate", "--problem", "model.py", *two_parents, "--repeats", 2]
    command += ["--arms", "no_crossover", "--json"]
    code, output, errors = sce(*command, "--llm", f"command/{model}", "--out", "out")
    assert (code, json.loads(output)["unfinished"]) == (0, 0), errors
    for arm in ("full", "no_crossover"):
        search = tmp_path / f"out/searches/001-{arm}-0"
        assert '"origin":"llm_' in (search / "journal.jsonl").read_text()
        assert ("-cross_code" in (search / "transcript.jsonl").read_text()) == (arm != "full")
