"""Prints, as one line of JSON, what `sce doctor` needs to know about this Python."""

import json
import os
import sys
import sysconfig
from collections.abc import Callable


def torch_version() -> str:
    import torch

    return str(torch.__version__)


def torch_gpu() -> str:
    import torch

    if torch.version.cuda is None:
        raise RuntimeError("this PyTorch was built without CUDA")
    torch.ones(1, device="cuda").item()
    return f"CUDA {torch.version.cuda}"


def triton_version() -> str:
    import triton

    if not os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")):
        raise RuntimeError("Triton is there, but not Python.h, which it compiles against")
    return str(triton.__version__)


def attempt(probe: Callable[[], str]) -> dict[str, object]:
    try:
        return {"ok": True, "text": probe()}
    except Exception as error:
        return {"ok": False, "text": (str(error).strip() or repr(error)).splitlines()[0]}


if __name__ == "__main__":
    probes = (torch_version, torch_gpu, triton_version)
    json.dump({probe.__name__: attempt(probe) for probe in probes}, sys.stdout)
