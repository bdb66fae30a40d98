"""Runs exported kernels on the first GPU with SCE_TEST_GPU=1, and otherwise in the emulator."""

import json
import subprocess

import pytest
import torch
from checkout import SCE
from emulated_gpu import ON_GPU, load_export


@pytest.fixture(scope="session")
def device():
    return torch.device("cuda" if ON_GPU else "cpu")


@pytest.fixture(scope="session")
def search(tmp_path_factory):
    """Takes problems' texts by name. Gives their rows, and a function that loads an export."""

    def run(problems, *flags):
        folder = tmp_path_factory.mktemp("answers")
        for name, text in problems.items():
            (folder / f"{name}.py").write_text(text)
        command = [SCE, "run", "--problem", *(f"{name}.py" for name in problems)]
        command += ["--epochs", "0", *(flags or ("--seeds", "1", "--precision", "strict"))]
        command += ["--history", "history", "--out", "run"]
        command += ["--no-baselines"] if ON_GPU else ["--device", "cpu"]
        subprocess.run(command, cwd=folder)
        subprocess.run([SCE, "export", "run", "--format", "modelnew"], cwd=folder)
        rows = json.loads((folder / "run" / "results.json").read_text())["problems"]

        def load(name):
            (file,) = (folder / "run" / "export").glob(f"sce_???_{name}.py")
            return load_export(file)

        load.run = folder / "run"
        return {row["name"]: row for row in rows}, load

    return run
