"""The wheel holds the program, and works away from the checkout."""

import site
import sys

EXAMPLE = """
import sce, torch

fast = sce.optimize(torch.nn.Tanh(), torch.randn(8, 33), ["--epochs", "0", "--seeds", "1"])
print(fast.result["status"], sce.program.find_program())
"""


def test_the_python_example_runs_from_a_wheel(build_dir, root, run, tmp_path):
    environment = tmp_path / "my venv"
    assert run(sys.executable, "-m", "venv", "--without-pip", environment).returncode == 0
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "torch.pth").write_text(
        f"import site; site.addsitedir({site.getsitepackages()[0]!r})"
    )
    python = environment / "bin" / "python"
    install = ["-m", "pip", "install", "--no-deps", "--no-build-isolation", root]
    result = run(python, *install, SCE_BUILD_DIR=build_dir, XDG_CACHE_HOME=None)
    assert result.returncode == 0, result.stdout + result.stderr

    away = {"SCE_PYTHON": None, "SCE_PROGRAM": None, "SCE_BUILD_DIR": None}
    result = run(python, "-c", EXAMPLE, CUDA_VISIBLE_DEVICES="", **away)
    assert result.stdout == f"emulated {environment}/bin/sce\n", result.stderr
    assert str(python) in run(environment / "bin" / "sce", "setup", **away).stderr
