"""`sce suite`, and with it the choice of problems that other commands share."""

import os
import subprocess

import pytest
from checkout import SCE

from sce_torch import catalogue


@pytest.fixture
def suite(tmp_path):
    def run(*arguments):
        command = [SCE, "suite", *arguments]
        environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")}
        return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)

    return run


def test_a_checkout_is_compared_and_listed_past_its_bad_file(suite, tmp_path):
    level = tmp_path / "a checkout" / "KernelBench" / "level1"
    level.mkdir(parents=True)
    sources = {i: catalogue.entries("kernelbench-l1")[i].source("full") for i in (5, 19, 20)}
    (level / "5_same.py").write_text(sources[5] + "print('{')\n")
    (level / "19_other_draw.py").write_text(sources[19].replace("rand(M", "torch.randn(M"))
    (level / "20_other_slope.py").write_text(sources[20].replace("0.01", "0.02"))
    arguments = ["--suite-dir", tmp_path / "a checkout", "--problems", "20, 5,19-20"]

    compared = suite("compare", *arguments)
    assert compared.returncode == 1, compared.stderr
    draw, slope, total = compared.stdout.splitlines()
    assert "randn" in draw
    assert "negative_slope" in slope
    assert total == "1 of 3 problems agree"

    (level / "19_other_draw.py").write_text("def broken(:")
    listed = suite("list", *arguments)
    assert listed.returncode == 2
    assert "19_other_draw.py:1: syntax error" in listed.stderr
    rows = [line.split()[:2] for line in listed.stdout.splitlines()]
    assert rows == [["5", "matmul"], ["20", "activation"]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--suite", "kernelbench-11"], "did you mean 'kernelbench-l1'"),
        (["--suite", "kernelbench-l2"], "--suite-dir"),
        (["--suite-dir", "/no/such/folder"], "no such folder"),
        (["--problems", "101"], "the numbers run from 1 to 100"),
        (["--problems", "5-3"], "'5-3' is neither"),
        (["--problems", "1,,2"], "'' is neither"),
        (["--problems", "1-99999999999"], "is neither"),
        (["--problem", "missing.py"], "missing.py: cannot be read"),
        (["--problem", "a.py", "--suite", "kernelbench-l1"], "either --suite"),
    ],
)
def test_a_bad_choice_of_problems(suite, arguments, message):
    result = suite("list", *arguments)
    assert result.returncode == 2
    assert message in result.stderr
