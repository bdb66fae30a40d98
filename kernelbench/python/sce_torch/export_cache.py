"""The catalogues' graphs on disk, keyed by their text and the exporter's and PyTorch's version.

A user's file is traced each time, since it may read other files or the environment.
"""

import contextlib
import hashlib
import importlib.metadata
import json
import os
import tempfile
from pathlib import Path
from typing import Any


class GraphCache:
    """Any number of processes may share a folder. One that cannot be used only costs time."""

    def __init__(self, folder: str | None) -> None:
        self._folder = None if folder is None else Path(folder)
        self._salt = hashlib.sha256()
        try:
            self._salt.update(importlib.metadata.version("torch").encode())
        except importlib.metadata.PackageNotFoundError:
            self._folder = None
        for pattern in ("export*.py", "problem*.py"):
            for path in sorted(Path(__file__).parent.glob(pattern)):
                self._salt.update(path.read_bytes())

    def get(self, text: str) -> Any:
        """The graph, or None."""
        if self._folder is not None:
            with contextlib.suppress(OSError, ValueError):
                return json.loads((self._folder / self._name(text)).read_bytes())
        return None

    def put(self, text: str, graph: Any) -> None:
        if self._folder is None:
            return
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as file:
                json.dump(graph, file)
            os.replace(file.name, self._folder / self._name(text))

    def digest(self, graph: Any) -> str:
        """The part before the hyphen stands for the exporter and PyTorch's version."""
        # How the inputs are drawn may differ from run to run, and changes no kernel.
        inputs = [each | {"distribution": ""} for each in graph["inputs"]]
        return f"{self._salt.hexdigest()[:8]}-{self._name(json.dumps(graph | {'inputs': inputs}))}"

    def _name(self, text: str) -> str:
        key = self._salt.copy()
        key.update(text.encode())
        return key.hexdigest()[:32]
