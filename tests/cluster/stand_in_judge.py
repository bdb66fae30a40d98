"""Takes the place of the judge's process in a job, under the control of files in a folder.

It waits before each request for as long as `hold-OP` exists. With no GPU it passes requests on to
the real judge. With one it makes its answers up, and a time is only a hash of the binary.
"""

import json
import os
import subprocess
import sys
import time
import zlib
from pathlib import Path
from typing import Any

ACCEPTED = {"reason": "accepted", "detail": ""}
RATES = ["read_bytes", "write_bytes", "copy_bytes", "peak_bytes"]
RATES += ["fp32_flops", "tf32_flops", "fp16_flops"]
DEVICE = {
    "sm": 90,
    "multiprocessors": 132,
    "max_threads_per_sm": 2048,
    "shared_bytes_per_block": 232448,
    "shared_bytes_per_sm": 233472,
    "l2_bytes": 50 << 20,
    "memory_bytes": 80 << 30,
    "torch_version": "none",
    "ceilings": {f"{rate}_per_s": 1e13 for rate in RATES},
}


def made_up(request: dict[str, Any], control: Path) -> dict[str, Any]:
    if request["op"] == "device":
        model = control / f"model-{os.environ['CUDA_VISIBLE_DEVICES']}"
        return DEVICE | {"name": model.read_text() if model.exists() else "Stand-in"}
    if request["op"] != "screen":
        return {"verdict": ACCEPTED}
    launches = [each["steps"][0]["launch"] for each in request["executables"]]
    binaries = [Path(launch["binary"]).read_bytes() for launch in launches]
    timed = {"verdict": ACCEPTED, "calls": 1, "step_ms": []}
    return {"screenings": [timed | {"latency_ms": 1 + zlib.crc32(b) / 2**32} for b in binaries]}


def main(control: Path, arguments: list[str]) -> None:
    options = json.loads(arguments[-1])
    job = Path(options["log"]).parent.name
    (control / f"environment-{job}").write_text(json.dumps(dict(os.environ)))
    real = None
    print(json.dumps({"ready": True}), flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        with (control / f"requests-{job}").open("a") as log:
            print(request["op"], file=log)
        while (control / f"hold-{request['op']}").exists():
            time.sleep(0.02)
        if "gpu" in options:
            print(json.dumps(made_up(request, control)), flush=True)
            continue
        if real is None:
            pipe = subprocess.PIPE
            real = subprocess.Popen(
                [sys.executable, *arguments], stdin=pipe, stdout=pipe, text=True
            )
            real.stdout.readline()
        print(line, end="", file=real.stdin, flush=True)
        print(real.stdout.readline(), end="", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
