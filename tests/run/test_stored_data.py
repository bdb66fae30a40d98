"""What release 0.1.0 stored opens whole.

Its program wrote the archive in /srv/demo: two runs without a GPU, the second with a stand-in for a
language model; their history, which also has three measured records; and an export of that.
"""

import json
import tarfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def stored(tmp_path):
    with tarfile.open(Path(__file__).with_name("written_by_0.1.0.tar.xz")) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            content = archive.extractfile(member).read()
            if Path(member.name).name in ("run.json", "run-config.yaml", "results.json"):
                content = content.replace(b"/srv/demo", bytes(tmp_path))
            (tmp_path / member.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / member.name).write_bytes(content)


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize("way", ["store", "store without CURRENT", "export"])
def test_a_history_keeps_every_field(sce, tmp_path, way):
    history = "new" if way == "export" else "history"
    if way == "export":
        assert sce("strategies", "import", "exported.jsonl", "--history", history)[0] == 0
    if way == "store without CURRENT":
        (tmp_path / "history/store/CURRENT").unlink()
    code, output, errors = sce("strategies", "export", "--history", history)
    assert code == 0 and ("damaged" in errors) == ("CURRENT" in way), errors
    _, *before = lines((tmp_path / "exported.jsonl").read_text())
    _, *now = lines(output)
    assert len(before) == 4 and "hidden_gate" in before[-1]["optimized_source"]
    assert before[-1] in now
    if way != "export":  # There the starter has brought the measured ones first.
        assert now[:4] == before


def test_a_run_is_resumed_reported_and_exported(sce, tmp_path):
    journal = (tmp_path / "native/journal.jsonl").read_text()
    code, output, errors = sce("run", "--out", "native", "--resume", "--json")
    assert code == 0, errors
    assert json.loads(output)["problems"][0]["status"] == "emulated"
    assert (tmp_path / "native/journal.jsonl").read_text() == journal

    assert sce("report", "native", "--out", "page.html")[0] == 0
    assert "cluster_rows" in (tmp_path / "page.html").read_text()
    code, _, errors = sce("export", "native")
    assert code == 0, errors
    assert "hidden_gate" in (tmp_path / "native/export/sce_001_gate.h").read_text()
    code, _, errors = sce("verify", "native")
    assert code == 3 and "cuda:0" in errors  # It has read the run, and lacks only the GPU.


def test_an_unfinished_run_goes_on_from_its_journal(sce, tmp_path):
    journal = tmp_path / "native/journal.jsonl"
    begun = "".join(journal.read_text().splitlines(keepends=True)[:-1])
    journal.write_text(begun)
    (tmp_path / "native/results.json").unlink()
    code, output, errors = sce("run", "--out", "native", "--resume", "--json")
    assert code == 0, errors
    assert json.loads(output)["problems"][0]["status"] == "emulated"
    assert journal.read_text().startswith(begun)


def test_a_strategy_file_gives_the_same_techniques(sce, tmp_path):
    file = tmp_path / "native/kernels/001_gate.strategy.json"
    command = f"run --problem gate.py --strategy {file} --seeds 0 --epochs 0 --out again --json"
    code, output, errors = sce(*command.split())
    assert code == 0, errors
    (problem,) = json.loads(output)["problems"]
    assert problem["strategy"]["regions"] == json.loads(file.read_text())["regions"]


def test_a_model_written_kernel_is_compiled_again_and_exported(sce, tmp_path):
    kernel = tmp_path / "written/kernels/001_shift.cu"
    source = kernel.read_text()
    kernel.unlink()
    (tmp_path / "written/results.json").unlink()
    command = "run --out written --resume --llm command/false --json"
    code, output, errors = sce(*command.split())
    assert code == 0, errors
    (problem,) = json.loads(output)["problems"]
    assert (problem["written_in"], kernel.read_text()) == ("cuda", source)
    code, _, errors = sce("export", "written")
    assert code == 0, errors
    assert "x[i] < 0.f ? 0.f : x[i]" in (tmp_path / "written/export/sce_001_shift.cu").read_text()
