"""Seeded random graphs, whose operators meet in ways that no one thought of."""

import os

import pytest
from lowering_harness import FOLDED, FUSED, RELAID, UNFUSED, check
from random_graphs import random_problem


@pytest.mark.parametrize("seed", range(int(os.environ.get("SCE_RANDOM_GRAPHS", "25"))))
def test_random_graph_matches_pytorch(seed):
    check(random_problem(seed), (FUSED, UNFUSED, FOLDED, RELAID))
