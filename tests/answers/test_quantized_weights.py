"""Weights that are expanded in pairs have the very values that PyTorch gives them."""

import pytest
import torch
from small_programs import problem, twins

NIBBLES = "torch.stack((y & 15, y >> 4), -1).flatten(1)"
WORDS = "(y[..., None] >> torch.arange(0, 32, {bits}, device=y.device) & {mask}).flatten(1)"
BYTES = "randint(0, 256, (40, 64), dtype=torch.uint8)"
# How the weights are made from y and from the groups' s and z; y; their type; whether in pairs.
FORMS = {
    "nibbles": (f"({NIBBLES}.to(x.dtype) - 8) * s", BYTES, "bfloat16", True),
    "zero_points": (f"({NIBBLES}.to(x.dtype) - z) * s", BYTES, "float16", True),
    "whole_difference": (f"s * ({NIBBLES}.int() - 7).to(x.dtype)", BYTES, "float16", True),
    "wrapping_difference": (f"({NIBBLES} - 7).to(x.dtype) * s", BYTES, "bfloat16", False),
    "words": (
        f"{WORDS.format(bits=4, mask=15)}.to(x.dtype) * s",
        "randint(-2**31, 2**31, (40, 16), dtype=torch.int32)",
        "bfloat16",
        True,
    ),
    "signed": (
        "y.to(x.dtype) * s",
        "randint(-128, 128, (40, 128), dtype=torch.int8)",
        "bfloat16",
        True,
    ),
}


@pytest.fixture(scope="module")
def run(search):
    forward = (
        "s, z = (t.repeat_interleave(32, 1) for t in (self.s, self.z)); return F.linear(x, {})"
    )
    init = "self.s, self.z = (nn.Buffer(randn(40, 4).to(torch.{})) for _ in 'sz')"
    return search(
        {
            name: problem(
                forward.format(weights), f"randn(8, 128).to(torch.{kind}), {y}", init.format(kind)
            )
            for name, (weights, y, kind, _) in FORMS.items()
        },
        *("--seeds", "1", "--no-rag"),
    )


@pytest.mark.parametrize("name", FORMS)
@torch.no_grad()
def test_rows_of_the_identity_give_the_weights(run, device, name):
    exported = run[1](name)
    assert ("void scales_b(" in exported._SCE_KERNELS.source) == FORMS[name][3]
    eager, ours, *_ = twins(exported, device)
    x, y = (tensor.to(device) for tensor in exported.get_inputs())
    rows = torch.eye(128, dtype=x.dtype, device=device)[3::17].contiguous()
    torch.testing.assert_close(ours(rows, y), eager(rows, y), atol=0, rtol=0)
