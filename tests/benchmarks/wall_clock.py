"""The time of a call in a loop, as its caller sees it."""

import statistics
import time

import torch

ROUNDS, LOOP_S = 7, 0.05


def loop_ms(call, calls):
    torch.cuda.synchronize()
    began_s = time.perf_counter()
    for _ in range(calls):
        call()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - began_s) / calls


def turns_ms(contenders):
    """They take turns, since the card's clock drifts with its heat."""
    samples = {label: [] for label in contenders}
    calls = max(1, int(1e3 * LOOP_S / loop_ms(contenders["sce"], 1)))
    for _ in range(ROUNDS if calls > 1 else 3):
        for label, call in contenders.items():
            samples[label].append(loop_ms(call, calls))
    return {label: statistics.median(each) for label, each in samples.items()}
