"""Builds, runs and scores one program of this workload. It is yours to edit.

    python3 evaluate.py --program_path PROGRAM --results_dir FOLDER

sce reads metrics.json and correct.json from FOLDER. `public` and `text_feedback` go into prompts;
`private` never does. The commands and patterns come from workload.yaml and the site: sce passes
them in SCE_WORKLOAD, and leaves them in evaluate.json for a call by hand.
"""

from __future__ import annotations

import argparse
import fcntl
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
MOST_OUTPUT_BYTES = 16 << 20
SHOWN_CHARACTERS = 3000
BUILD_TIMEOUT_S = 900


def score(time_ms: float) -> float:
    """Higher is better."""
    return 10000 / (1 + time_ms)


class Failure(Exception):
    """The program gets no score. The message shows both ends of its output."""

    def __init__(self, reason: str, output: str) -> None:
        half = SHOWN_CHARACTERS // 2
        if len(output) > SHOWN_CHARACTERS:
            output = f"{output[:half]}\n[...]\n{output[-half:]}"
        super().__init__(f"{reason}. Its output:\n{output.strip() or '(none)'}")


def execute(what: str, command: list[str], folder: Path, log: Path, timeout_s: float) -> str:
    """The output of a command that succeeds."""
    stopped = ""
    with log.open("wb") as sink:
        try:
            process = subprocess.Popen(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink
            )
        except OSError as error:
            raise Failure(f"{what} did not start", str(error)) from error
    deadline = time.monotonic() + timeout_s
    while process.poll() is None and not stopped:
        time.sleep(0.02)
        if time.monotonic() > deadline:
            stopped = f"did not end in {timeout_s:g} s"
        elif log.stat().st_size > MOST_OUTPUT_BYTES:
            stopped = f"printed more than {MOST_OUTPUT_BYTES >> 20} MiB"
    if stopped:
        process.terminate()  # Unlike a kill, this lets mpirun end its ranks.
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()
    with log.open(errors="replace") as source:
        output = source.read(MOST_OUTPUT_BYTES)
    if stopped or process.returncode != 0:
        raise Failure(f"{what} {stopped or f'ended with exit code {process.returncode}'}", output)
    return output


def read_time_ms(output: str, plan: dict[str, Any]) -> float:
    """The time of a run that passed: the slowest that it printed, or the ranks' weighted mean."""
    if plan["fail_pattern"] and re.search(plan["fail_pattern"], output, re.MULTILINE):
        raise Failure("the program failed its verification", output)
    if not re.search(plan["pass_pattern"], output, re.MULTILINE):
        raise Failure(f"nothing matches the pass pattern `{plan['pass_pattern']}`", output)

    times_ms: dict[int | None, float] = {}
    weights = dict(enumerate(plan["rank_weights"]))
    for match in re.finditer(plan["time_pattern"], output, re.MULTILINE):
        named = match.groupdict()
        try:
            ms = float(named.get("ms") or match.group(1))
            rank = int(named["rank"]) if named.get("rank") else None
            if rank is not None and named.get("weight"):
                weights[rank] = float(named["weight"])
        except (IndexError, TypeError, ValueError):
            ms = math.nan
        if not 0 < ms < math.inf:
            raise Failure(f"the time pattern finds no time above zero in `{match[0]}`", output)
        times_ms[rank] = max(ms, times_ms.get(rank, 0))
    if not times_ms:
        raise Failure(f"nothing matches the time pattern `{plan['time_pattern']}`", output)
    if not weights:
        return max(times_ms.values())
    if missing := [rank for rank in weights if rank not in times_ms]:
        raise Failure(f"weights need a time from each rank: `Rank {missing[0]} Time: X ms`", output)
    if min(weights.values()) < 0 or not 0 < sum(weights.values()) < math.inf:
        raise Failure("the ranks' weights are negative or all zero", output)
    return sum(weight * times_ms[rank] for rank, weight in weights.items()) / sum(weights.values())


def measure(program: Path, results: Path, plan: dict[str, Any]) -> list[float]:
    """The time of each run."""
    with tempfile.TemporaryDirectory(prefix="build-", dir=results) as name:
        build = Path(name)
        shutil.copyfile(program, build / plan["source"])
        execute("the build", plan["build"], build, results / "build.log", BUILD_TIMEOUT_S)
        command = [*plan["launch"], str(build / "program"), *plan["arguments"]]
        Path(plan["lock"]).parent.mkdir(parents=True, exist_ok=True)
        with open(plan["lock"], "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Builds may overlap; timed runs may not.
            log = results / "run.log"
            return [
                read_time_ms(execute("the program", command, HERE, log, plan["timeout_s"]), plan)
                for _ in range(plan["runs"])
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Builds, runs and scores one program.")
    parser.add_argument("--program_path", type=Path, required=True)
    parser.add_argument("--results_dir", type=Path, required=True)
    arguments = parser.parse_args()
    results = arguments.results_dir.resolve()
    results.mkdir(parents=True, exist_ok=True)
    plan = json.loads(os.environ.pop("SCE_WORKLOAD", "") or (HERE / "evaluate.json").read_bytes())
    os.environ.update(plan["environment"])
    for name in ("time_pattern", "pass_pattern", "fail_pattern"):
        try:
            re.compile(plan[name])
        except re.error as error:
            parser.error(f"output.{name} in workload.yaml is no regular expression: {error}")

    metrics: dict[str, Any] = {"combined_score": None, "public": {}, "private": {}}
    error_text = None
    try:
        times_ms = measure(arguments.program_path, results, plan)
        time_ms = statistics.median(times_ms)
        metrics["combined_score"] = score(time_ms)
        metrics["public"] = {"time_ms": time_ms, "runs_ms": times_ms}
        metrics["text_feedback"] = f"It passed, in {time_ms:.6g} ms."
    except Failure as failure:
        metrics["text_feedback"] = error_text = str(failure)
    (results / "metrics.json").write_text(json.dumps(metrics, indent=1))
    (results / "correct.json").write_text(
        json.dumps({"correct": error_text is None, "error": error_text})
    )


if __name__ == "__main__":
    main()
