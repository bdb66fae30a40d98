"""Exports problems in a forked process each, so that none can hang, crash or change another."""

import gc
import multiprocessing
import time
import warnings
from collections import deque
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from typing import Any

import torch

from sce_torch.export_graph import export_graph
from sce_torch.problem import ProblemError, problem_of
from sce_torch.problem_source import read_source
from sce_torch.problem_text import Source

Outcome = dict[str, Any]  # {"graph": ...} or {"error": message}


def export_all(sources: list[Source], jobs: int, timeout_s: float) -> Iterator[Outcome]:
    """Yields an outcome for each source, in order. Work goes on between the calls."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    # A first trace imports much of PyTorch, which the workers then inherit.
    _export(read_source({"suite": "kernelbench-l1", "id": 1}))
    gc.freeze()  # Or each worker's first collection would copy all of that.
    waiting = deque(range(len(sources)))
    finished: dict[int, Outcome] = {}
    workers: list[_Worker] = []
    try:
        for wanted in range(len(sources)):
            while wanted not in finished:
                while waiting and len(workers) < jobs:
                    workers.append(_Worker(sources, waiting.popleft()))
                ready = wait([worker.pipe for worker in workers], timeout=1)
                for worker in list(workers):
                    if worker.pipe in ready or time.monotonic() - worker.started_s > timeout_s:
                        finished[worker.index] = worker.collect(timeout_s)
                        worker.stop()
                        workers.remove(worker)
            yield finished.pop(wanted)
    finally:
        for worker in workers:
            worker.stop()


class _Worker:
    def __init__(self, sources: list[Source], index: int) -> None:
        self.index, self._source = index, sources[index]
        self.started_s = time.monotonic()
        context = multiprocessing.get_context("fork")
        self.pipe, child_end = context.Pipe()
        self.process = context.Process(target=self._serve, args=(child_end,), daemon=True)
        self.process.start()
        child_end.close()

    def collect(self, timeout_s: float) -> Outcome:
        cause = f"loading it took more than {timeout_s:g} s; look for an endless loop"
        if self.pipe.poll():
            try:
                outcome: Outcome = self.pipe.recv()
            except (EOFError, ConnectionError):
                self.process.join()
                cause = f"Python died while loading it (status {self.process.exitcode})"
            else:
                return outcome
        return {"error": f"{self._source.origin}: {cause}"}

    def stop(self) -> None:
        self.process.kill()
        self.process.join()

    def _serve(self, pipe: Connection) -> None:
        self.pipe.close()
        pipe.send(_export(self._source))


def _export(source: Source) -> Outcome:
    try:
        return {"graph": export_graph(problem_of(source))}
    except ProblemError as error:
        return {"error": str(error)}
