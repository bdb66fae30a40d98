"""Runs the built program as a user with no GPU and no keys would, in the test's own folder."""

import os
import signal
import subprocess

import pytest
from checkout import SCE


@pytest.fixture
def start(tmp_path):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AWS_") and not name.upper().endswith(("_API_KEY", "_PROXY"))
    }
    environment |= {"XDG_DATA_HOME": str(tmp_path / "data"), "CUDA_VISIBLE_DEVICES": ""}
    environment["PATH"] = f"{tmp_path}/bin:{environment['PATH']}"
    return lambda *arguments, **variables: subprocess.Popen(
        [SCE, *map(str, arguments)],
        cwd=tmp_path,
        env=environment | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background inherits a SIGINT that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.fixture
def sce(start):
    def run(*arguments, **variables):
        process = start(*arguments, **variables)
        output, errors = process.communicate(timeout=300)
        return process.returncode, output, errors

    return run


@pytest.fixture
def loopback_mpi(monkeypatch):
    """An Open MPI that stays on loopback and shares its cores."""
    settings = {"btl": "self,vader", "pml": "ob1", "oob_tcp_if_include": "lo"}
    for name, value in (settings | {"mpi_yield_when_idle": "1"}).items():
        monkeypatch.setenv(f"OMPI_MCA_{name}", value)
