"""Real MPI programs, with the standard evaluator."""

import json
import random
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from checkout import ROOT

RING = ROOT / "docs/examples/workloads/ring.c"
STANDARD = runpy.run_path(str(ROOT / "workload/templates/evaluate.py"))


def test_two_ranks_evolve(workload, tmp_path, lines):
    seed = tmp_path / "my $ring.C"
    seed.write_bytes(b"\xef\xbb\xbf" + RING.read_bytes().replace(b"\n", b"\r\n"))
    checked = workload("init", seed, "--np", 2, "--set", "output.runs=1", "output.rank_weights=1,3")
    assert checked["score"] == pytest.approx(10000 / (1 + checked["time_ms"]))
    assert (checked["blocks"], checked["warnings"]) == (1, [])

    # Messages stand in for time, so that the outcome does not depend on the machine's load.
    counted = r"output.time_pattern=Rank (?P<rank>\d) sent (?P<ms>\d+) messages"
    result = workload("run", "my $ring", "--generations", 2, "--set", counted)
    chunk = int(result["best"]["tunables"]["CHUNK"])
    assert result["children"] == {"passed": 4, "failed": 0, "refused": 0}
    assert result["seed"]["time_ms"] == 1280 and result["speedup"] == chunk / 256 > 1
    out = Path(result["out"])
    assert f"#define CHUNK {chunk} " in (out / "best.c").read_text()
    assert (out / "gen_0/results/run.log").read_text().count("Verification: PASS") == 2
    assert [trial["origin"] for trial in lines(out / "journal.jsonl")][-2:] == ["final"] * 2


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('puts("took 3 ms\\nVerification: PASS");', ["matches the time pattern", "took 3 ms"]),
        ("not C;", ["the build ended with exit code", "main.c"]),
    ],
)
def test_a_seed_that_does_not_pass_shows_its_output(sce, tmp_path, body, expected):
    (tmp_path / "w.c").write_text(f"#include <stdio.h>\nint main() {{ {body} }}\n")
    code, output, errors = sce("workload", "init", "w.c", "--np", 1)
    assert (code, output) == (1, "") and all(part in errors for part in expected)
    by_hand = ["workloads/w/evaluate.py", "--program_path", "w.c", "--results_dir", "d"]
    subprocess.run([sys.executable, *by_hand], cwd=tmp_path, check=True)
    assert expected[0] in json.loads((tmp_path / "d/correct.json").read_text())["error"]


@pytest.mark.parametrize("interrupt", [False, True])
def test_no_rank_outlives_a_timeout_or_an_interrupt(start, tmp_path, interrupt):
    (tmp_path / "w.c").write_text(
        "#include <stdio.h>\n#include <unistd.h>\n"
        'int main() { FILE* f = fopen("pid", "w"); fprintf(f, "%d", getpid()); fclose(f);'
        " sleep(100); }\n"
    )
    limit = f"output.timeout_s={100 if interrupt else 3}"
    process = start("workload", "init", "w.c", "--np", 1, "--set", limit)
    pid = tmp_path / "workloads/w/pid"

    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def rank_is_gone():
        try:
            return not pid.exists() or not Path(f"/proc/{pid.read_text()}/cmdline").read_bytes()
        except OSError:
            return True

    if interrupt:
        wait_until(lambda: pid.exists() and pid.read_text())
        process.send_signal(signal.SIGINT)
    errors = process.communicate()[1]
    assert process.returncode == -signal.SIGINT if interrupt else "did not end in 3 s" in errors
    wait_until(rank_is_gone)


@pytest.fixture
def time_of(init):
    plan = json.loads((init() / "evaluate.json").read_text())
    return lambda output, **changes: STANDARD["read_time_ms"](output, plan | changes)


def test_times_of_ranks(time_of):
    passed = "Verification: PASS\n"
    draw = random.Random(1)
    for _ in range(100):
        times = [draw.uniform(1e-6, 1e3) for _ in range(draw.randint(1, 5))]
        weights = [draw.randint(1, 9) for _ in times]
        forms = [
            "Rank {} Time: {!r} ms\n",
            "[rank {}] Time:\t{:.17e}ms\n",
            " Rank {}: Time: {} ms\n",
        ]
        printed = [draw.choice(forms).format(*pair) for pair in enumerate(times)]
        printed += [passed, "Setup Time: 1e9 ms\n"]
        output = "".join(draw.sample(printed, len(printed)))
        mean = sum(t * w for t, w in zip(times, weights, strict=True)) / sum(weights)
        assert time_of(output) == max(times)
        assert time_of(output, rank_weights=weights) == pytest.approx(mean)

    own = r"rank (?P<rank>\d), (?P<weight>\d+) tokens\n(?P<ms>\S+)"
    assert time_of("rank 1, 30 tokens\n4\nrank 0, 10 tokens\n8\n" + passed, time_pattern=own) == 5
    assert time_of("ok in 2.5", time_pattern=r"in (\S+)", pass_pattern="^ok") == 2.5
    for output, changes in [
        ("Time: 1 ms\n", {}),
        (passed + "Verification: FAIL\nTime: 1 ms\n", {}),
        (passed + "Time: 0.0 ms\n", {}),
        (passed + "Time: nan ms\n", {}),
        (passed + "Time: 1,5 ms\n", {}),
        (passed + "Rank 0 Time: 1 ms\n", {"rank_weights": [1, 1]}),
    ]:
        with pytest.raises(STANDARD["Failure"]) as failure:
            time_of(output, **changes)
        assert output.strip() in str(failure.value)
