"""The time of a call in a loop, as its caller sees it."""

import time

import torch


def loop_ms(call, calls):
    torch.cuda.synchronize()
    began_s = time.perf_counter()
    for _ in range(calls):
        call()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - began_s) / calls
