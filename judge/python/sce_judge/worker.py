"""The judge's main loop: a line of JSON in, a line of JSON out. Its one argument is its options.

Its first line says that it is ready.
A reply with `error` means that nothing can be judged. One with `restart` is this process's last.
"""

import atexit
import dataclasses
import faulthandler
import gc
import importlib
import json
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from sce_judge import compile_cache


def prepare_environment(cache_dir: Path) -> None:
    """Call before PyTorch is imported. The warmers inherit it, and so share the caches."""
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_dir / "inductor"))
    with suppress(OSError):  # The judge says later what is wrong with the folder.
        atexit.register(compile_cache.held(cache_dir / "inductor").close)
    # A pool of compile processes would take gigabytes, for graphs of a few kernels.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")


def main() -> None:
    options = json.loads(sys.argv[1])
    # Whatever problems and libraries read or print stays out of the conversation.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    log = os.open(options["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
    for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (log, 1), (log, 2)):
        os.dup2(source, target)
    faulthandler.enable()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("sce_judge").setLevel(logging.INFO)
    sys.setrecursionlimit(20_000)  # The evaluator recurses along the graph.
    prepare_environment(Path(options["cache_dir"]))

    def send(reply: dict[str, Any]) -> None:
        print(json.dumps(reply, default=dataclasses.asdict), file=replies, flush=True)

    atexit.register(gc.freeze)
    try:
        gc.disable()  # Importing makes many objects, and no garbage.
        from sce_judge.service import Service
        from sce_judge.session import Session

        session = Session(options)
        if options["generated"]:
            session.runner.start()
        if options["generated"] and options.get("gpu") is not None:
            # These take seconds, for which the first problem is being traced anyway.
            for module in ("torch._dynamo", "torch._inductor.compile_fx"):
                importlib.import_module(module)
        service = Service(session)
        gc.freeze()  # Collections would otherwise walk PyTorch's modules in the midst of a timing.
        gc.set_threshold(700)  # Python's own. Here a cycle may hold memory of the GPU.
        gc.enable()
        send({"ready": True})
        for line in requests:
            reply = service.answer(json.loads(line))
            try:
                session.device.synchronize()
            except RuntimeError:  # A fault in PyTorch's own kernels ruins the context for good.
                send(reply | {"restart": True})
                break
            send(reply)
        session.close()
    except Exception as error:
        logging.exception("the judge cannot go on")
        send({"error": f"{type(error).__name__}: {error}"[:1000]})


if __name__ == "__main__":
    main()
