"""`sce report` and `sce paper`, and their pages in headless Chromium."""

import html
import json
import math
import re
import shutil
import subprocess

import pytest
from checkout import ROOT

PUBLISHED = ROOT / "paper_repro"
MARKUP = "</script><img src=x><b id=planted>{{code}}|"
MODEL = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return torch.tanh(x) - 1

def get_inputs():
    return [torch.randn(64, 256)]
"""
LOOK = """<script>
const texts = (selector) => [...document.querySelectorAll(selector)].map((n) => n.textContent);
const seen = {
  text: MAIN.innerText,
  planted: document.querySelectorAll("img, #planted").length,
  estimates: texts(".estimate"),
  charts: Object.values(Chart.instances).map((chart) => ({
    label: chart.canvas.getAttribute("aria-label"),
    inked: chart.ctx.getImageData(0, 0, chart.width, chart.height).data.some(Boolean),
    points: chart.data.datasets.map(({ data }) => data.map((point) => point?.y ?? point)),
  })),
  more: (() => { %s })(),
};
document.body.textContent = JSON.stringify(seen);
</script>"""


def look_at(page, script="", address=""):
    """What the page shows once its scripts have run. `more` is what `script` returns."""
    copy = page.with_name("looked at.html")
    copy.write_text(page.read_text() + LOOK % script)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += [f"--user-data-dir={page.parent / 'browser'}", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = ["chromium", *flags, "--enable-logging=stderr", "--dump-dom", copy.as_uri() + address]
    browser = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert ":CONSOLE" not in browser.stderr  # No error, and nothing that the page may not load.
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", browser.stdout, re.S)[1]))
    assert seen["planted"] == 0 and all(chart["inked"] for chart in seen["charts"])
    return seen


def published():
    return json.loads((PUBLISHED / "results.json").read_text())


def save(path, *objects):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(json.dumps(each) for each in objects) + "\n")


def test_a_measured_suite_sorts_and_keeps_markup_as_text(sce, tmp_path):
    results = published()
    first, failed = results["problems"][:2]
    usage = {"requests": 3, "input_tokens": 1200, "output_tokens": 30, "dollars": 0.25}
    first |= {"name": f"name{MARKUP}", "kernel": "kernels/k.cu", "written_in": "cuda", "llm": usage}
    first |= {"flops_per_byte": 50, "ridge_flops_per_byte": 100, "floor_ms": 1}
    first["lineage"] = [{"candidate": name, "parents": []} for name in "ac"]
    failed |= {"status": "failed", "latency_ms": None}
    save(tmp_path / "my run/results.json", results)
    lines = [
        {"candidate": "a", "latency_ms": 4, "source": "old line\n"},
        {"candidate": "b", "latency_ms": 1, "epoch": 1, "generation": 1},
        {"candidate": "c", "latency_ms": 2, "epoch": 1, "generation": 1, "source": "new line\n"},
    ]
    lines = [{"problem": 1, "stage": "screen", "outcome": "accepted"} | line for line in lines]
    lines.append(lines[1] | {"stage": "verify", "outcome": "fault", "detail": f"why{MARKUP}"})
    save(tmp_path / "my run/journal.jsonl", *lines, "cut short")
    (tmp_path / "my run/kernels").mkdir()
    (tmp_path / "my run/kernels/k.cu").write_text(f"// source{MARKUP}\n\nint x;\n\nint x;\n")

    assert sce("report", "my run")[:2] == (0, "my run/report.html\n")
    sort = """
        const button = [...document.querySelectorAll("button")].find((b) => b.innerText == "Time");
        const { rows } = button.closest("table").tBodies[0];
        const ids = () => [...rows].map((row) => Number(row.cells[0].innerText));
        return [1, 2].map(() => (button.click(), ids()));"""
    seen = look_at(tmp_path / "my run/report.html", sort, "#problem-1")
    for text in ("name", "why", "source"):
        assert text + MARKUP in seen["text"]
    for text in ("int x;\n\nint x;", "-old line", "+new line", "$0.2500", "1 of 3 were rejected"):
        assert text in seen["text"]
    assert "skipped: 1" in seen["text"] and seen["estimates"] == []

    points = {chart["label"]: chart["points"] for chart in seen["charts"]}
    assert points["Best time by generation"][0] == [4, 2]  # The rejected one is never the best.
    assert points["Roofline"][0] == [12.5, 25]
    assert len(points["Roofline"]) > 40
    times = {problem["id"]: problem["latency_ms"] for problem in results["problems"]}
    for ids, descending in zip(seen["more"], (False, True), strict=True):
        *ordered, last = [times[each] for each in ids]
        assert last is None and ordered == sorted(ordered, reverse=descending)


def test_a_run_leaves_a_report_whose_estimates_look_like_estimates(sce, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    code, _, errors = sce("run", "--problem", "model.py", "--epochs", 0)
    assert code == 0, errors
    (page,) = tmp_path.glob("runs/*/report.html")
    assert "sce_launch" in page.read_text()

    code, _, errors = sce("report", page.parent, "--explain", "--problems", 2)
    assert code == 2 and "problem 2 has no native winner" in errors
    code, _, errors = sce("report", page.parent, "--explain")
    assert code == 0, errors
    assert "latency_ms" not in page.with_name("explanations.json").read_text()
    seen = look_at(page)
    for text in ("Nothing here was timed", "Estimated by the cost model", "Against the plain"):
        assert text in seen["text"]
    times = re.findall(r"(≈ )?[\d.e-]+ ms\b", seen["text"].split("Source")[0])
    assert len(times) > 4 and all(times)

    page.unlink()
    page.mkdir()
    code, _, errors = sce("run", "--out", page.parent, "--resume")
    assert code == 0 and "no report was written" in errors


@pytest.mark.parametrize(
    ("arguments", "results", "message"),
    [
        ("report nowhere", {}, "no results.json here"),
        ("report run", {"problems": [{"id": "1"}]}, "damaged"),
        ("report run", {"format": 2}, "update sce"),
        ("report run --out run/results.json", {}, "ends in .html"),
        ("report run --problems 1", {}, "go with --explain"),
        ("report run --explain", {}, "no run here"),
        ("paper run", {"measured": False}, "make it on a GPU"),
        ("paper run", {"command": 7}, "damaged"),
        ("paper run", {"summary": {"frozen_weights": True}}, "without --frozen-weights"),
    ],
)
def test_bad_input_says_why_and_writes_nothing(sce, tmp_path, arguments, results, message):
    save(tmp_path / "run/results.json", published() | results)
    code, output, errors = sce(*arguments.split())
    assert (code, output) == (2, "") and message in errors
    assert [path.name for path in (tmp_path / "run").iterdir()] == ["results.json"]


def test_the_committed_tables_are_those_of_the_committed_results(sce, tmp_path):
    code, output, errors = sce("paper", PUBLISHED, "--out", "out")
    assert code == 0, errors
    for name in ("tables.md", "problems.csv"):
        rebuilt = (tmp_path / "out" / name).read_text()
        assert rebuilt == (PUBLISHED / name).read_text(), "run: scripts/sce paper paper_repro"


def test_the_papers_set_up_lacks_only_a_key(sce):
    code, _, errors = sce("run", "--suite", "kernelbench-l1", "--config", PUBLISHED / "set-up.yaml")
    assert code == 3 and "DEEPSEEK_API_KEY" in errors


def test_the_papers_figures_count_failures_and_only_confirmed_techniques(sce, tmp_path):
    results = published()
    product = results["problems"][0] | {"latency_ms": 1}
    results["problems"] = [
        product | {"eager_ms": 8, "name": MARKUP},
        product | {"eager_ms": 1, "id": 2, "unconfirmed_techniques": ["0:tensor_cores"]},
        product | {"eager_ms": 1, "id": 3},
        product | {"eager_ms": 9, "id": 4, "status": "failed"},
    ]
    save(tmp_path / "run/results.json", results)
    step = {"evaluation": 1, "candidate": "", "origin": "", "strategy": ""}
    searches = [
        {"problem": 1, "arm": arm, "seed": seed, "evaluations": 3, "rejected": 0}
        | {"improvements": [step | {"latency_ms": time_ms}]}
        for arm, time_ms in (("full", 3), ("no_rag", 4))
        for seed in (0, 1)
    ]
    ablation = {"format": 1, "command": [], "device": "GPU", "measured": True, "llm": ""}
    ablation |= {"starter_history": True, "arms": ["full", "no_rag"], "seeds": [0, 1], "wall_s": 1}
    ablation |= {"checkpoints": [1, 2, 3], "generations_per_epoch": 1, "searches": searches}
    ablation["problems"] = [{"id": 1, "name": MARKUP, "family": "", "hidden_records": 0}]
    save(tmp_path / "run/ablation.json", ablation)

    code, output, errors = sce("paper", "run")
    assert code == 0, errors
    cells = [[cell.strip() for cell in line.split(" | ")] for line in output.splitlines()]
    rows = {row[0].lstrip("| "): row[1:] for row in cells}
    means = [rows[name][1] for name in ("Arithmetic mean", "Geometric mean", "Median")]
    assert means == ["3.33×", "2.00×", "1.00×"]
    assert (rows["fast_0"][1], rows["fast_1"][1], rows["Tensor cores"][1]) == ("75%", "25%", "2")
    assert rows["RAG seeding"][2].startswith("25.0% (25.0 to 25.0)")
    assert rows["Roofline guidance"][2].startswith("not run")
    assert not re.search(r"(?<!\\)<", output)

    seen = look_at(tmp_path / "run/plots.html")
    assert MARKUP in seen["text"]
    points = {chart["label"]: chart["points"] for chart in seen["charts"]}
    assert math.isclose(points["Latency by evaluations"][3][0], 4 / 3)

    shutil.rmtree(tmp_path / "run")
    save(tmp_path / "run/ablation.json", ablation)
    assert sce("report", "run")[:2] == (0, "run/ablation.html\n")
