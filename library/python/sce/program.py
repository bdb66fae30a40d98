"""Has the sce program make kernels for a problem, through a cache on disk."""

import collections
import fcntl
import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import types
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sce.errors import SceError
from sce.layers import Layer, layers_of
from sce.problem_file import ProblemFile

_MOST_CACHED = 256
_SEARCH_S = 90  # With capturing and exporting, a graph is then ready within three minutes.
FROZEN = "--frozen-weights"
# The epochs of torch.compile's modes, if not sce's own. All of them replay CUDA graphs.
_EPOCHS = {
    "default": None,
    "reduce-overhead": None,
    "max-autotune": 6,
    "max-autotune-no-cudagraphs": 6,
}

_log = logging.getLogger("sce")


@dataclass(frozen=True)
class Kernels:
    exported: types.ModuleType  # The file that `sce export` wrote.
    result: dict[str, Any]  # The problem's row of results.json, for the first call's band.
    folder: Path  # The run directory.
    layers: list[Layer]


def find_program() -> str:
    """The wheel's own comes before one in PATH, which may be of another release."""
    if named := os.environ.get("SCE_PROGRAM"):
        return named
    candidates = [Path(__file__).resolve().parents[3] / "scripts" / "sce"]
    with suppress(importlib.metadata.PackageNotFoundError):
        files = importlib.metadata.files("sce") or []
        candidates += [
            Path(str(file.locate())) for file in files if file.parts[-2:] == ("bin", "sce")
        ]
    if found := next(filter(Path.is_file, candidates), None) or shutil.which("sce"):
        return os.path.normpath(found)
    raise SceError("the sce program was not found; put it in PATH, or set SCE_PROGRAM")


def flags_for(given: Sequence[str], frozen: bool, mode: str | None) -> list[str]:
    """Those of `sce run`. Raises SceError."""
    flags = list(map(str, given))
    if mode is not None and mode not in _EPOCHS:
        raise SceError(f"there is no mode {mode!r}; use one of {', '.join(_EPOCHS)}")
    if (epochs := _EPOCHS[mode or "default"]) and not _has(flags, "--epochs"):
        flags += ["--epochs", str(epochs)]
    if frozen and not _has(flags, FROZEN):
        flags.append(FROZEN)
    if not (_has(flags, "--pytorch-regions") or _has(flags, "--own-kernels")):
        flags.append("--pytorch-regions")
    return flags


def _has(flags: Sequence[str], name: str) -> bool:
    return any(flag.partition("=")[0] == name for flag in flags)


def make_kernels(problem: ProblemFile, precision: str, flags: Sequence[str]) -> Kernels:
    """`precision` is the class, unless `flags` name one. Raises SceError."""
    on_gpu = problem.device.type == "cuda"
    card = torch.cuda.get_device_name(problem.device) if on_gpu else "cpu"
    if not _has(flags, "--precision"):
        flags = [*flags, "--precision", precision]
    if not (_has(flags, "--time-limit") or _has(flags, "--epochs")):
        parts = len(problem.sizes.products) if problem.sizes else 1 + problem.trains
        flags = [*flags, "--time-limit", str(_SEARCH_S * parts)]
    if problem.trains:
        flags = [*flags, "--backward"]
    identity = json.dumps([problem.identity, card, flags, torch.__version__, _package_digest()])
    name = "m" + hashlib.sha256(identity.encode()).hexdigest()[:24]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sce" / "modules"
    folder = cache / name
    exported = folder / "export" / f"sce_001_{name}.py"
    cache.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Another process may be at the same search.
        if _is_outdated(folder):
            shutil.rmtree(folder)
        if not exported.exists():
            where = f"cuda:{problem.device.index or 0}" if on_gpu else "cpu"
            _search(problem, folder, ["--device", where, *flags])
        bands = _results(folder)["problems"]
        for row in bands:
            if row["status"] != "verified" and on_gpu:
                raise SceError(f"its kernel is {row['status']}: {row['detail']}; see {folder}")
        result = bands[problem.sizes.band if problem.sizes else 0]
        if problem.trains:
            result, backward = min(zip(bands[::2], bands[1::2], strict=True), key=_time_of_both_ms)
            result = result | {"backward": backward}
        spec = importlib.util.spec_from_file_location(exported.stem, exported)
        assert spec is not None and spec.loader is not None
        sys.modules[exported.stem] = loaded = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(loaded)
        if exported.with_suffix(".cubins").is_dir():
            loaded._SCE_KERNELS.use_cubins(exported.with_suffix(".cubins"))
        layers = layers_of(result, problem, (folder / f"{name}.py").read_text("utf-8"))
    trim(cache, _MOST_CACHED)
    return Kernels(loaded, result, folder, layers)


def _time_of_both_ms(passes: Sequence[dict[str, Any]]) -> float:
    """The export has the pair for which this is least."""
    return sum(row["latency_ms"] or 0 for row in passes)


def trim(cache: Path, most: int) -> None:
    """Keeps the `most` searches that were used last, and those that are under way."""
    with suppress(FileNotFoundError):  # Another process may be trimming too.
        locks = [path.with_suffix(".lock") for path in cache.iterdir() if path.is_dir()]
        for path in sorted(locks, key=os.path.getmtime, reverse=True)[most:]:
            with path.open() as lock, suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(path.with_suffix(""))


def _is_outdated(folder: Path) -> bool:
    """Whether it holds a failure, or another version's work. An interrupted search is neither."""
    results = _results(folder)
    if not results.get("problems"):
        return False
    version = _program_version(find_program())
    if version and (results.get("versions") or {}).get("sce") != version:
        return True
    statuses = {row["status"] for row in results["problems"]}
    return "paused" not in statuses and not statuses <= {"verified", "emulated"}


def _search(problem: ProblemFile, folder: Path, flags: Sequence[str]) -> None:
    file = folder / f"{folder.name}.py"
    folder.mkdir(exist_ok=True)
    if not (folder / "run.json").exists():  # A search resumes only on the file that it began with.
        file.write_text(problem.text(), "utf-8")
    try:
        with _handed_over(problem.tensors) as path:
            run = ["run", "--problem", str(file), "--out", str(folder), "--resume", *flags]
            _call(*run, SCE_GIVEN_VALUES=path)
        _call(
            "export",
            str(folder),
            "--format",
            "modelnew",
            *["--cubins"] * (problem.device.type == "cuda"),
        )
    except SceError as error:
        details = [row["detail"] or "" for row in _results(folder).get("problems", ())]
        blamed = re.search(rf"{file.name}:(\d+): (.*)", "\n".join([*details, str(error)]))
        if blamed is None:
            raise
        statement = file.read_text("utf-8").split("\n")[int(blamed[1]) - 1]
        raise SceError(f"{problem.users_line(statement)}{blamed[2]}") from None


@contextmanager
def _handed_over(tensors: Sequence[torch.Tensor]) -> Iterator[str]:
    """A path at which the judge finds their values. It names memory, and no file on a disk."""
    with open(os.memfd_create("sce-values"), "wb") as memory:
        # Saving a view would save all that it is a view of.
        is_part = [each.untyped_storage().nbytes() > 2 * each.nbytes for each in tensors]
        pairs = zip(tensors, is_part, strict=True)
        torch.save(
            [each.detach().clone() if part else each.detach() for each, part in pairs], memory
        )
        memory.flush()
        yield f"/proc/{os.getpid()}/fd/{memory.fileno()}"


def _results(folder: Path) -> dict[str, Any]:
    file = folder / "results.json"
    return json.loads(file.read_text("utf-8")) if file.exists() else {}


@functools.cache
def _package_digest() -> str:
    files = sorted(Path(__file__).parent.glob("*.py*"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@functools.cache
def _program_version(program: str) -> str:
    """Empty if it does not say."""
    done = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace")
    return done.stdout.strip().rpartition(" ")[2] if done.returncode == 0 else ""


def _call(*arguments: str, **variables: str) -> None:
    """Its progress goes to the logger `sce`, and to a terminal."""
    lines: collections.deque[str] = collections.deque(maxlen=20)
    with subprocess.Popen(
        [find_program(), *arguments],
        env={"SCE_PYTHON": sys.executable, **os.environ, "SCE_CALLER_PID": str(os.getpid())}
        | variables,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        try:
            for line in process.stderr or ():
                lines.append(line)
                _log.info("%s", line.rstrip())
                if not _log.isEnabledFor(logging.INFO) and _is_watched():
                    print(f"sce: {line.rstrip()}", file=sys.stderr, flush=True)
        except BaseException:
            process.kill()
            raise
    if process.returncode != 0:
        raise SceError(f"`sce {arguments[0]}` failed:\n{''.join(lines)[-2000:]}")


def _is_watched() -> bool:
    return sys.stderr.isatty() or "ipykernel" in sys.modules
