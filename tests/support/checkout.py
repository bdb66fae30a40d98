"""Where the tests find the sources and what was built from them."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SCE_BUILD_DIR", ROOT / "build")).resolve()
SCE = BUILD / "bin" / "sce"
