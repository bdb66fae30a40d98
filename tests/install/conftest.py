import os
import subprocess

import pytest
from checkout import BUILD, ROOT


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build_dir():
    return BUILD


@pytest.fixture(scope="session")
def prefix(build_dir, tmp_path_factory):
    """An installation that was moved afterwards, to a path with a space."""
    folder = tmp_path_factory.mktemp("install")
    subprocess.run(["cmake", "--install", build_dir, "--prefix", folder / "first"], check=True)
    return (folder / "first").rename(folder / "my sce")


@pytest.fixture
def run(tmp_path):
    """Runs a command in an empty folder, with empty data and cache folders. None unsets."""

    def run(*argv, **variables):
        own = {"XDG_DATA_HOME": tmp_path / "my data", "XDG_CACHE_HOME": tmp_path / "my cache"}
        merged = {**os.environ, **own, **variables}
        env = {name: str(value) for name, value in merged.items() if value is not None}
        return subprocess.run(
            argv, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=600
        )

    return run


@pytest.fixture
def fake_program(tmp_path):
    """Writes a shell script into a folder that the test can put on PATH."""

    def fake_program(name, body):
        path = tmp_path / "fakes" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/bash\n{body}\n")
        path.chmod(0o755)
        return path

    return fake_program
