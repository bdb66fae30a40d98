"""When eager PyTorch runs a graph in the kernels' place."""

import pytest

from sce.graph import _loses_to_eager


@pytest.mark.parametrize(
    ("ours", "eager", "loses"),
    [
        ((0.002, 0.03), (0.003, 0.01), True),  # The host's time decides.
        ((2, 2), (1, 1), True),
        ((1, 1), (1, 1), False),
        ((13, 18), (21, 12), False),  # Another process took the card during sce's loop.
    ],
)
def test_device_and_wall_times_decide_together(ours, eager, loses):
    result = {"latency_ms": ours[0], "wall_ms": ours[1], "eager_ms": eager[0]}
    result["baselines"] = [{"name": "eager", "wall_ms": eager[1]}]
    result["regions"] = [{"implementation": "native"}]
    assert _loses_to_eager(result) == loses
