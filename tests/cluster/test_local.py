"""`sce run` on several GPUs of one machine, with stand-ins for the driver and the judge."""

import re
import subprocess
from pathlib import Path

import pytest
from checkout import BUILD

HERE = Path(__file__).parent
# The GPU "b" has this UUID.
SMI = """#!/bin/sh
[ "$1" = --id=GPU-62626262-6262-6262-6262-626262626262 ] && echo "{}" || echo "0, 0"
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = (HERE / "stand_in_driver.cc.in").read_text()
    users = [HERE / "../.." / name for name in ("judge/cuda_driver.cc", "runtime/driver.h")]
    needed = {name for user in users for name in re.findall(r'"(cu\w+)"\)', user.read_text())}
    source += "".join(
        f'extern "C" int {name}() {{ return 1; }}\n' for name in needed if f"{name}(" not in source
    )
    command = ["g++", "-shared", "-fPIC", "-xc++", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=source, text=True, check=True)
    return folder


@pytest.fixture
def gpus(run, driver, tmp_path):
    run.variables |= {"LD_LIBRARY_PATH": str(driver), "CUDA_VISIBLE_DEVICES": "c,b,a"}
    smi = tmp_path / "bin" / "nvidia-smi"
    smi.parent.mkdir()

    def set_use_of_b(answer):
        smi.write_text(SMI.format(answer))
        smi.chmod(0o755)

    set_use_of_b("[N/A], [N/A]")
    return set_use_of_b


def test_every_gpu_gets_one_pinned_process_and_a_worker(run, gpus):
    run.start("--executor", "local", "--workers", "3")
    assert run.result()["team"]["workers"] == 3
    pins = [run.environment_of(job)["CUDA_VISIBLE_DEVICES"] for job in run.jobs_asked("screen")]
    assert sorted(pins) == ["a", "b", "c"]


def test_gpus_of_two_models_are_refused(run, gpus):
    (run.control / "model-a").write_text("Another")
    run.start("--device", "cuda:0,2")
    code, errors = run.end()
    assert code == 3 and "Another" in errors and "cannot be compared" in errors
    assert not run.jobs_asked("screen")


def test_a_busy_gpu_is_refused_among_several_and_warned_of_alone(run, gpus):
    gpus("30000, 97")
    run.start("--device", "cuda:0,1")
    code, errors = run.end()
    assert code == 3 and "job gpu1-1: its GPU is not idle" in errors
    run.start("--device", "cuda:1", "--resume")
    assert run.result()["status"] == "verified"
    assert "cuda:1 is not idle" in (run.out / "sce.log").read_text()


def test_a_mig_instance_is_not_busy_with_its_neighbours_work(run, gpus):
    gpus("30000, [N/A]")
    run.variables["IS_MIG"] = "1"
    run.start("--device", "cuda:0,1")
    assert run.result()["status"] == "verified"


def test_exclusive_process_mode_is_named(driver):
    environment = {"LD_LIBRARY_PATH": str(driver), "CUDA_VISIBLE_DEVICES": "a"}
    command = [BUILD / "bin" / "sce-runner", "--separate", "0"]
    done = subprocess.run(command, env=environment, input="", capture_output=True, text=True)
    assert done.returncode == 3 and "compute mode" in done.stderr


def test_each_worker_asks_the_model_for_its_own_direction(run, gpus):
    run.search.remove("--no-roofline")
    flags = ["--workers", "2", "--llm", "mailbox/any", "--resume"]
    answered = {}
    for _ in range(2):  # The first population, then the round.
        run.start(*flags)
        assert run.end()[0] == 3
        asked = [file for file in run.out.glob("mailbox/*.prompt.txt") if file not in answered]
        for file in asked:
            answered[file] = file.read_text()
            reply = file.with_name(file.name.replace("prompt", "reply"))
            reply.write_text('{"techniques": [{"region": 0, "name": "streaming_stores"}]}')
    run.start(*flags)
    directions = run.result()["team"]["rounds"][0]["directions"]
    told = [re.search(r"Change only the kernel's (.*?):", answered[file])[1] for file in asked]
    assert sorted(told) == sorted(directions * 2)


def test_a_team_with_no_gpu_labels_its_times_as_estimates(run):
    run.start("--workers", "2")
    assert run.result()["status"] == "emulated"
    pages = [page.read_text() for page in run.out.glob("team_notes/019_*/**/*.md")]
    times = re.findall(r"(estimated )?[\d.e-]+ ms", "".join(pages))
    assert len(pages) == 6 and set(times) == {"estimated "}


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        ("--device cuda:0,0", 2, "twice"),
        ("--device cuda:0,", 2, "cuda:0,1"),
        ("--executor slrum", 2, "did you mean 'slurm'"),
        ("--executor slurm --profile", 2, "--profile"),
        ("--executor slurm", 3, "needs sbatch"),
        ("--workers 65", 2, "from 0 to 64"),
    ],
)
def test_bad_usage_says_why_and_leaves_nothing(run, flags, code, message):
    run.variables["PATH"] = "/nowhere"
    run.start(*flags.split())
    returned, errors = run.end()
    assert returned == code and message in errors
    assert not run.out.exists()
