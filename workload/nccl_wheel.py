"""Prints the folder of NVIDIA's NCCL wheel in this Python, without importing PyTorch."""

import sys
from pathlib import Path

for folder in sys.path:
    if (wheel := Path(folder, "nvidia", "nccl")).is_dir():
        print(wheel.resolve())
        break
