import json
import os
import pickle
import sys
import traceback
from typing import Any


def main() -> None:
    # What the candidate reads or prints stays out of the conversation.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    import torch

    from sce_judge.host.feedback import explain
    from sce_judge.host.stage import Stage
    from sce_judge.verdict import Rejected

    stage = Stage()
    actions = {"start": stage.start, "load": stage.load, "attach": stage.attach, "call": stage.call}
    dumps = json.dumps
    while requests.peek(1):
        request = pickle.load(requests)
        reply: dict[str, Any] = {}
        try:
            actions[request["op"]](request, reply)
        except Rejected as rejected:
            reply |= {"reason": rejected.verdict.reason, "detail": rejected.verdict.detail}
        except torch.OutOfMemoryError as error:
            reply |= {"reason": "too_large", "detail": explain(error)}
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            compiling = request["op"] == "load" or "Compil" in type(error).__name__
            reply |= {
                "reason": "compile_failed" if compiling else "fault",
                "detail": explain(error),
            }
        sys.stderr.flush()
        print(dumps(reply), file=replies, flush=True)


main()
