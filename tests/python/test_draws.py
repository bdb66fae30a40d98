"""The tensors that stand in for the user's in a problem file."""

import random
from pathlib import Path

import pytest
import torch

from sce import draws

HELPERS = Path(draws.__file__).with_name("problem.py.in").read_text().partition("{graph}")[2]


def draw_like(tensor):
    return draws.draw_like(tensor, list(tensor.shape), list(tensor.stride()), str)


def redrawn(tensor):
    names = {"torch": torch}
    exec(HELPERS.partition("class Model")[0], names)
    drawn = eval(draw_like(tensor), names)
    assert (drawn.shape, drawn.stride(), drawn.dtype) == (
        tensor.shape,
        tensor.stride(),
        tensor.dtype,
    )
    return drawn


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.bool]
)
def test_any_layout_is_kept_and_an_index_stays_in_range(dtype):
    generator = random.Random(0)
    for _ in range(100):
        shape = [generator.choice((0, 1, 2, 5, 7)) for _ in range(generator.randrange(4))]
        tensor = (torch.rand(shape) * generator.choice((1.5, 3, 100))).to(dtype)
        if shape:
            tensor = generator.choice(
                (tensor.transpose(0, -1), tensor[..., ::2], tensor.expand(2, *shape))
            )
        drawn = redrawn(tensor)
        if tensor.numel() and not dtype.is_floating_point:
            assert 0 <= drawn.min() <= drawn.max() <= tensor.max()


@pytest.mark.parametrize("kind", ["ones", "bool", "additive"])
def test_a_mask_hides_no_row_whole(kind):
    visible = torch.arange(8) >= torch.randint(3, (200, 1))  # Padded on the left.
    additive = torch.zeros(200, 8).masked_fill(~visible, torch.finfo().min)
    drawn = redrawn({"ones": visible.long(), "bool": visible, "additive": additive}[kind])
    seen = drawn == 0 if kind == "additive" else drawn.bool()
    assert seen[:, 0].all() and not seen.all()


def test_no_token_is_written_down():
    assert "31337" not in draw_like(torch.tensor([[5, 31337, 7]]))
