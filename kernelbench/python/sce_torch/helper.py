"""The other end of AskPython in kernelbench/python_helper.h."""

import atexit
import gc
import json
import os
import sys
from collections.abc import Callable
from typing import Any, TextIO

from sce_torch.problem_text import ProblemError


def take_standard_output() -> TextIO:
    """Keeps it for answers: from now on, what a problem prints goes nowhere."""
    atexit.register(gc.freeze)  # Collecting PyTorch's modules at the end takes over half a second.
    output = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    return output


def serve(answer: Callable[[Any], Any]) -> None:
    """Reads one JSON request, and writes one JSON answer."""
    request = json.load(sys.stdin)
    with take_standard_output() as output:
        try:
            json.dump(answer(request), output)
        except ProblemError as error:
            print(error, file=sys.stderr)
            sys.exit(2)
