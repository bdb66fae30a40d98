"""A seeded part of PyTorch's OpInfo samples. SCE_OPINFO takes "all", or the names of entries."""

import collections
import os
import random

from opinfo_samples import Outcome, check_sample, entries, samples_of

ASKED = os.environ.get("SCE_OPINFO", "").split()
PART_ENTRIES = 150
PART_SAMPLES = 2
# An entry is taken to have no lowering if so many samples, spread over it, have none.
TRIES = 4


def test_samples_match_pytorch():
    dice = random.Random(0)
    chosen = entries() if ASKED else dice.sample(entries(), PART_ENTRIES)
    counts = collections.Counter()
    operators = set()
    failures = []
    for info, dtype in chosen:
        if ASKED not in ([], ["all"]) and info.name not in ASKED:
            continue
        samples = list(enumerate(samples_of(info, dtype)))
        dice.shuffle(samples)
        lowered = False
        for tried, (number, sample) in enumerate(samples if ASKED else samples[:PART_SAMPLES]):
            if tried == TRIES and not lowered:
                break
            try:
                outcome, used = check_sample(info, sample)
            except AssertionError as error:
                failures.append(f"{info.full_name} {dtype} sample {number}: {error}")
                print(failures[-1], flush=True)
                lowered = True
                continue
            lowered |= outcome is Outcome.EQUAL
            counts[outcome.value] += 1
            operators |= used
        counts["entries and types lowered"] += lowered
    print(f"{dict(counts)}; {len(operators)} operators: {' '.join(sorted(operators))}")
    assert not failures
    assert counts[Outcome.EQUAL.value] >= (1 if ASKED else PART_ENTRIES // 2)
