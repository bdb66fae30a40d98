"""Calls a candidate, or else the problem's own code, once while a profiler is switched on.

Its one argument is a JSON file with `task`, `candidate`, `gpu` and `cache_dir`. Nothing is confined
here, since a profiler needs what the sandbox denies.
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from sce_judge.foreign import scratch
from sce_judge.foreign.hosted import Request, plan_build
from sce_judge.host.loaders import LOADERS
from sce_judge.task import Task


def _profile(call: Callable[[], Any], prepare: Callable[[], Any] = lambda: None) -> None:
    prepare()
    call()  # Compiles and tunes.
    prepare()
    torch.cuda.synchronize()
    with torch.cuda.profiler.profile():
        call()
        torch.cuda.synchronize()


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text("utf-8"))
    task, device = Task(job["task"]), torch.device("cuda", job["gpu"])
    torch.cuda.set_device(device)
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = task.tf32.matmul
    torch.backends.cudnn.allow_tf32 = task.tf32.convolution
    instance = task.problem.instantiate(device, seed=0)
    if job["candidate"] is None:
        _profile(instance.forward)
        return
    major, minor = torch.cuda.get_device_capability(device)
    build = plan_build(task, Request(**job["candidate"]), major * 10 + minor)
    outputs = [torch.zeros(o.shape, dtype=o.dtype, device=device) for o in task.outputs]
    with scratch.scratch_folder(Path(job["cache_dir"], "candidates"), build.key) as folder:
        os.chdir(folder)
        os.environ.update(build.environment)
        loaded = LOADERS[build.load["kind"]](build.load, device)
        loaded.bind(instance.tensors)
        _profile(lambda: loaded.run(outputs), lambda: loaded.prepare(outputs))


if __name__ == "__main__":
    main()
