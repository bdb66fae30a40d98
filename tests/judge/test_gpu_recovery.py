"""On a GPU, a kernel that faults or hangs costs only itself."""

import os
import subprocess

import pytest
from checkout import BUILD

from sce_judge.bench import Bench
from sce_judge.generated import Generated
from sce_judge.screen import screen
from sce_judge.session import Session

KERNELS = """
extern "C" __global__ void right(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }
extern "C" __global__ void faults(const float* x, float* y) { __trap(); }
extern "C" __global__ void hangs(const volatile float* x, float* y) { while (x[0] == x[0]) {} }
"""


@pytest.mark.skipif(not os.environ.get("SCE_TEST_GPU"), reason="set SCE_TEST_GPU=1; needs nvcc")
def test_the_next_kernel_is_judged_as_if_nothing_had_happened(court, tmp_path):
    (tmp_path / "k.cu").write_text(KERNELS)
    subprocess.run(["nvcc", "-cubin", "-arch=native", "k.cu"], cwd=tmp_path, check=True)
    runner = str(BUILD / "bin" / "sce-runner")
    session = Session({"cache_dir": tmp_path, "runner": runner, "gpu": 0, "compile_helpers": 0})
    task = court.task("x * 2", "rand(128)")
    buffers = [
        {"name": role, "role": role, "type": "float32", "elements": 128, "arena_offset_bytes": 0}
        for role in ("input", "output")
    ]
    launch = {"binary": str(tmp_path / "k.cubin"), "buffers": [0, 1], "blocks": 1, "threads": 128}
    launch |= {"cluster_blocks": 1, "shared_bytes": 0}
    batch = [
        Generated(
            session,
            {"buffers": buffers, "steps": [{"launch": launch | {"entry": entry}}]},
            task,
        )
        for entry in ("faults", "right", "hangs", "right")
    ]
    reasons = [each.verdict.reason for each in screen(Bench(session, task, batch), batch, 0)]
    session.close()
    assert reasons == ["fault", "accepted", "timeout", "accepted"]
