"""The confined process that hosts a candidate, and the conversation with it."""

import json
import os
import pickle
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

import sce_judge
import sce_runtime
import sce_torch
from sce_judge.verdict import Rejected, reject

# All that a candidate sees of the environment. No key is among it.
_PASSED_ON = [
    "PATH",
    "LD_LIBRARY_PATH",
    "LANG",
    "LC_ALL",
    "CC",
    "CXX",
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "TRITON_PTXAS_PATH",
    "OMP_NUM_THREADS",
    "MAX_JOBS",
]
_SYSTEM = [
    "/bin",
    "/dev/urandom",
    "/dev/random",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/opt",
    "/proc",
    "/sbin",
    "/sys",
    "/usr",
]
_FILE_BYTES, _PROCESSES = 4 << 30, 256
_OUTPUT_BYTES, _REPLY_BYTES, _KEPT_OUTPUT_BYTES = 64 << 20, 64 << 20, 1 << 20


@dataclass(frozen=True)
class Confinement:
    program: str  # sce-sandbox.
    scratch: Path
    readable: Sequence[Path]
    memory_bytes: int
    environment: dict[str, str]
    inherited_fds: Sequence[int] = ()


def _readable(environment: dict[str, str]) -> list[str]:
    """The system, Python and the tools, but no folder that holds the user's home or work."""
    added = os.environ.get("PYTHONPATH", "").split(":")
    tools = [sys.prefix, sys.base_prefix, *(path for path in sys.path if path not in added)]
    for name in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH"):
        tools += environment.get(name, "").split(":")
    private = [Path.home(), Path.cwd()]
    return _SYSTEM + [
        path
        for path in tools
        if os.path.isabs(path) and not any(own.is_relative_to(path) for own in private)
    ]


class Confined:
    """Methods raise Rejected if the process dies, stalls or passes a limit. It is then ended."""

    def __init__(self, confinement: Confinement) -> None:
        scratch = str(confinement.scratch)
        packages = [
            str(Path(one.__path__[0]).parent) for one in (sce_judge, sce_runtime, sce_torch)
        ]
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        environment |= {"HOME": scratch, "TMPDIR": scratch, "USER": "candidate"}
        environment |= {"PYTHONPATH": ":".join([*packages, str(Path(torch.__file__).parents[1])])}
        environment |= confinement.environment
        self._reports, report = os.pipe()
        # The CUDA driver names its threads.
        devices = ["/dev/null", "/dev/zero", "/dev/dxg", "/proc/self/task"]
        settings = {
            "readable": [*_readable(environment), *packages, *map(str, confinement.readable)],
            "writable": [scratch, *devices, *map(str, Path("/dev").glob("nvidia*"))],
            "memory_bytes": confinement.memory_bytes,
            "file_bytes": _FILE_BYTES,
            "processes": _PROCESSES,
            "report": report,
        }
        host = [sys.executable, "-P", "-m", "sce_judge.host"]
        self._child = subprocess.Popen(
            [confinement.program, json.dumps(settings), *host],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=scratch,
            env=environment,
            pass_fds=(report, *confinement.inherited_fds),
            bufsize=0,
        )
        os.close(report)
        offered = json.loads(os.read(self._reports, 4096).partition(b"\n")[0] or "{}")
        self.isolation: list[str] = [name for name, works in offered.items() if works is True]
        self.output = b""  # The end of what it has printed.
        self._output_bytes = 0

    def ask(self, request: dict[str, Any], timeout_s: float) -> dict[str, Any]:
        child = self._child
        assert child.stdin is not None and child.stdout is not None and child.stderr is not None
        os.set_blocking(child.stdin.fileno(), False)
        deadline_s = time.monotonic() + timeout_s
        unsent, line, sources = pickle.dumps(request), b"", [child.stdout, child.stderr]
        while not line.endswith(b"\n"):
            left_s = deadline_s - time.monotonic()
            if left_s <= 0:
                raise self._end("timeout", f"it did not end within {timeout_s:.0f} s")
            ready, writable, _ = select.select(sources, [child.stdin] * bool(unsent), [], left_s)
            try:
                unsent = unsent[child.stdin.write(unsent) or 0 :] if writable else unsent
            except BrokenPipeError:
                unsent = b""
            for source in ready:
                data = source.read(1 << 16) or b""
                if source is child.stderr:
                    self._keep(data)
                    sources = sources if data else [child.stdout]
                elif not data:
                    raise self._died()
                else:
                    line += data
            if len(line) > _REPLY_BYTES:
                raise self._end("tampered", "it wrote to the judge's pipe")
        try:
            return dict(json.loads(line))
        except (ValueError, TypeError, RecursionError):
            raise self._end("tampered", "it wrote to the judge's pipe") from None

    def close(self) -> None:
        """Ends the process and all that it started."""
        if self._reports >= 0:
            self._child.terminate()
            self._child.wait()
            for pipe in (self._child.stdin, self._child.stdout, self._child.stderr):
                assert pipe is not None
                pipe.close()
            os.close(self._reports)
            self._reports = -1

    def _keep(self, data: bytes) -> None:
        self.output = (self.output + data)[-_KEPT_OUTPUT_BYTES:]
        self._output_bytes += len(data)
        if self._output_bytes > _OUTPUT_BYTES:
            raise self._end("resource_limit", f"it printed more than {_OUTPUT_BYTES >> 20} MiB")

    def _end(self, reason: str, detail: str) -> Rejected:
        self.close()
        return reject(reason, detail)

    def _died(self) -> Rejected:
        code = self._child.wait()
        if passed := json.loads(os.read(self._reports, 4096) or "{}").get("passed"):
            return self._end("resource_limit", f"it took more than {passed}")
        assert self._child.stderr is not None
        os.set_blocking(self._child.stderr.fileno(), False)
        self.output += self._child.stderr.read(1 << 16) or b""
        killed = 128 < code < 128 + signal.NSIG
        cause = signal.strsignal(code - 128) if killed else f"exit code {code}"
        last_words = self.output.decode(errors="replace").strip().rpartition("\n")[2][:300]
        return self._end("fault", f"its process ended ({cause}) {last_words}".strip())
