"""The suites beside KernelBench: starter, random, bfloat16 and serving."""

from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_leaves

from sce_torch import catalogue, random_suite


def tensors(entry, shape):
    """The problem's inputs, parameters and output, with no data."""
    scope = {}
    exec(entry.source(shape), scope)
    with torch.device("meta"):
        model, inputs = scope["Model"](), scope["get_inputs"]()
        return [*inputs, *model.parameters(), *tree_leaves(model(*inputs))]


def full_sizes(entry):
    return sorted(full for full, _ in entry.sizes.values())


@pytest.mark.parametrize("suite", ["starter", "random", "bfloat16", "serving"])
def test_small_shapes_are_valid_and_small(suite):
    assert catalogue.entries(suite)
    for entry in catalogue.entries(suite).values():
        assert all(0 < t.numel() < 2e6 for t in tensors(entry, "small")), entry


def test_starter_problems_are_quick_yet_past_l2():
    for entry in catalogue.entries("starter").values():
        least = 0 if entry.family == "network" else 0.1e9
        assert least <= sum(t.nbytes for t in tensors(entry, "full")) <= 1e9, entry.name


def test_starter_has_every_family_and_no_shape_of_another_suite():
    starter = catalogue.entries("starter").values()
    others = [
        e for suite in ("kernelbench-l1", "random") for e in catalogue.entries(suite).values()
    ]
    assert {e.family for e in starter} == {e.family for e in others} | {"fused", "network"}
    for entry in starter:
        assert full_sizes(entry) not in [full_sizes(other) for other in others], entry.name


def test_random_suite_is_what_its_generator_draws():
    committed = Path(catalogue.__file__).parent / "catalogues/random.toml"
    assert committed.read_text(encoding="utf-8") == random_suite.catalogue()
    entries = catalogue.entries("random").values()
    assert len(entries) == 30
    assert sum(any(size % 2 for size in full_sizes(e) if size > 50) for e in entries) >= 8
