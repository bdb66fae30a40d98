"""`sce run --executor slurm` against a real two-node Slurm."""

import os
import signal
import time

import pytest

CONFIG = """
machine: {{executor: slurm}}
slurm: {{partition: {partition}, account: kernels, time_limit: "00:17:00", gres: "gpu:1", cpus: 1,
        poll_s: 0.2, lost_after_s: {lost_after_s}}}
"""


@pytest.fixture
def submit(run, tmp_path):
    def submit(*flags, partition="gpus", lost_after_s=120):
        text = CONFIG.format(partition=partition, lost_after_s=lost_after_s)
        (tmp_path / "slurm.yaml").write_text(text)
        run.start("--config", "slurm.yaml", *flags)

    return submit


def test_a_refused_job_says_why_and_the_run_can_be_corrected(cluster, run, submit):
    submit(partition="nowhere")
    code, errors = run.end()
    assert code == 3 and "invalid partition" in errors and "slurm keys" in errors
    submit("--resume")
    assert run.result()["status"] == "verified"


def test_ctrl_c_cancels_its_own_jobs_and_no_other(cluster, run, submit):
    run.variables["OPENAI_API_KEY"] = "sk-not-for-jobs"
    run.hold("screen")
    submit("--slurm-jobs", "3")
    (job,) = run.until(lambda: run.jobs_asked("screen"))
    run.until_logged("started job", 3)
    assert list(cluster.jobs("%P %a %l %b").values()) == ["gpus kernels 17:00 gres:gpu:1"] * 3
    assert "sk-not-for-jobs" not in str(run.environment_of(job))
    (other,) = cluster.ask("sbatch", "--parsable", "--hold", "-p", "gpus", "--wrap", "true")

    run.process.send_signal(signal.SIGINT)
    code, errors = run.end()
    assert code == -signal.SIGINT and "--resume" in errors
    assert list(cluster.jobs()) == [other]
    assert run.journal() == []  # Killing a judge is no verdict on a candidate.


def test_a_restarted_coordinator_takes_over_its_jobs(cluster, run, submit):
    run.hold("verify")
    submit("--workers", "2")
    run.until(lambda: run.jobs_asked("verify"))
    run.until_logged("is ready", 2)
    jobs, before = cluster.jobs(), run.journal()
    run.process.kill()
    run.end()

    submit("--workers", "2", "--resume")
    run.until_logged("is ready", 4)
    assert cluster.jobs() == jobs
    run.hold("verify", False)
    assert run.result()["team"]["workers"] == 2
    assert run.jobs_asked("screen") == run.jobs_asked("device") == set(jobs)
    assert run.journal()[: len(before)] == before
    assert cluster.jobs() == {}


def test_a_cancelled_job_is_replaced(cluster, run, submit):
    run.hold("screen")
    submit("--slurm-jobs", "1")
    (job,) = run.until(lambda: run.jobs_asked("screen"))
    cluster.ask("scancel", job)
    run.until(lambda: run.jobs_asked("screen") - {job})
    run.hold("screen", False)
    assert run.result()["search"]["failures"] == 0
    assert "CANCELLED" in (run.out / "executor" / f"slurm-{job}.log").read_text()


def test_a_result_that_is_delivered_twice_counts_once(cluster, run, submit):
    run.hold("screen")
    run.hold("verify")
    submit(lost_after_s=4)
    (job,) = run.until(lambda: run.jobs_asked("screen"))
    cluster.cut_off_node(cluster.jobs()[job])
    pid = run.pid_of(job)
    os.kill(pid, signal.SIGSTOP)
    try:
        run.hold("screen", False)
        run.until(lambda: run.jobs_asked("verify"))  # So another job has done the screening.
    finally:
        os.kill(pid, signal.SIGCONT)
    run.until_logged(f"dropping a result of job {job},")
    run.hold("verify", False)
    assert run.result()["search"]["screened"] == 4


def test_a_run_survives_a_node_that_is_killed(cluster, run, submit):
    """With the real judge, which emulates."""
    run.hold("flags")
    submit("--device", "cpu", lost_after_s=4)
    (job,) = run.until(lambda: run.jobs_asked("flags"))
    node = cluster.jobs()[job]
    cluster.kill_node(node, run.pid_of(job))
    run.hold("flags", False)
    assert run.result()["status"] == "emulated"
    assert {run.environment_of(each)["SLURMD_NODENAME"] for each in run.jobs_asked("verify")} == (
        {"n1", "n2"} - {node}
    )


# Slurm's commands for a site with several clusters, on which a job stays queued. Real ones would
# need an accounting database.
ELSEWHERE = """#!/bin/sh
program=${0##*/}
echo $program $(printf '%s\\n' "$@" | grep -e '^--clusters=' | tail -n 1) >> "${0%/*}/calls"
case $program in
sbatch) echo '77;east' ;;
squeue) [ -z "$(grep sbatch "${0%/*}/calls")" ] || printf 'CLUSTER: east\\n77\\n' ;;
esac
"""


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        ("--qos=short --clusters=east,west", {}),
        ("-M east,west", {"SBATCH_CLUSTERS": "north"}),
        ("none", {"SLURM_CLUSTERS": "east,west"}),
    ],
)
def test_jobs_are_followed_and_cancelled_on_their_cluster(start, tmp_path, options, variables):
    (tmp_path / "bin").mkdir()
    for program in ("sbatch", "squeue", "scancel"):
        (tmp_path / "bin" / program).write_text(ELSEWHERE)
        (tmp_path / "bin" / program).chmod(0o755)
    calls = tmp_path / "bin/calls"
    (tmp_path / "site.yaml").write_text(f"slurm: {{jobs: 1, poll_s: 0.1, options: '{options}'}}")
    command = "run --suite kernelbench-l1 --problems 19 --executor slurm --config site.yaml"
    process = start(*command.split(), **variables)
    try:
        while not calls.exists() or calls.read_text().count("squeue") < 4:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
    finally:
        process.terminate()
        process.communicate(timeout=120)
    lines = calls.read_text().splitlines()
    assert [line for line in lines if line != "squeue --clusters=east,west"] == [
        "sbatch --clusters=east,west",
        "scancel --clusters=east",
        "scancel --clusters=west",
    ]
