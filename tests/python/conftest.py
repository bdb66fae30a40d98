"""The package with a cache of its own. Its kernels run on the GPU, or else in the emulator."""

import pytest
import torch
from checkout import SCE
from emulated_gpu import ON_GPU, equipped

from sce import program


@pytest.fixture(scope="session")
def device():
    return torch.device("cuda" if ON_GPU else "cpu")


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("my home")


@pytest.fixture
def flags(home, monkeypatch):
    monkeypatch.setenv("SCE_PROGRAM", str(SCE))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    kernels = program.Kernels
    monkeypatch.setattr(program, "Kernels", lambda file, *rest: kernels(equipped(file), *rest))
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield [
            "--epochs",
            "0",
            "--seeds",
            "1",
            "--no-baselines",
            "--own-kernels",
            "--history",
            str(home / "history"),
        ]
