"""Puts the program into the wheel: a bundle, which pip unpacks into the environment's prefix."""

import platform
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # It runs the checkout's scripts/sce.
            return
        self._staging = tempfile.TemporaryDirectory()
        folder = Path(self._staging.name)
        bundle = folder / "sce.tar.xz"
        subprocess.run([Path(self.root, "scripts", "bundle"), "--out", bundle], check=True)
        subprocess.run(["tar", "-xf", bundle, "-C", folder], check=True)
        build_data["shared_data"] = {str(part): part.name for part in (folder / "sce").iterdir()}
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-linux_{platform.machine()}"
