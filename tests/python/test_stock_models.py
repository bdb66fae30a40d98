"""Tiny models from transformers, unmodified, through sce.optimize and against eager."""

import copy

import pytest
import torch
import transformers
from eager_twin import assert_like_eager

import sce

ENCODER = {"hidden_size": 16, "intermediate_size": 32}
ENCODER |= {"num_hidden_layers": 1, "num_attention_heads": 2}
DECODER = ENCODER | {"vocab_size": 40, "num_key_value_heads": 1, "use_cache": False}
WHISPER = {"d_model": 16, "num_mel_bins": 8, "max_source_positions": 6}
WHISPER |= {"encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 32}
WHISPER |= {"decoder_layers": 0}


def image():
    return [torch.randn(2, 3, 16, 16).to(memory_format=torch.channels_last)]


def tokens():
    return [torch.randint(3, 40, (2, 8)), (torch.arange(8) < torch.tensor([[8], [5]])).long()]


MODELS = {
    "ResNet": ({"embedding_size": 8, "hidden_sizes": [16], "depths": [1]}, image),
    "ConvNext": ({"num_stages": 1, "hidden_sizes": [8], "depths": [1]}, image),
    "ViT": (ENCODER | {"image_size": 16, "patch_size": 8}, image),
    "Bert": (ENCODER | {"vocab_size": 40}, tokens),
    "Whisper": (WHISPER, lambda: [torch.randn(2, 8, 12)]),
    "GPT2": ({"n_embd": 16, "n_layer": 1, "n_head": 2, "use_cache": False}, tokens),
    "Llama": (DECODER, tokens),
    "Mixtral": (DECODER | {"num_local_experts": 4, "experts_implementation": "batched_mm"}, tokens),
}


class ByName(torch.nn.Module):
    """GPT-2 takes its cache between the tokens and the mask."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask):
        return self.model(input_ids=ids, attention_mask=mask)


@pytest.mark.parametrize("name", MODELS)
def test_a_stock_model_runs_on_sces_kernels_alone(flags, device, name):
    settings, inputs = MODELS[name]
    config = getattr(transformers, f"{name}Config")(**settings)
    model = getattr(transformers, f"{name}Model")(config)
    model = model.encoder if name == "Whisper" else ByName(model) if inputs is tokens else model
    model = model.to(device).eval()

    def draw():
        return [tensor.to(device) for tensor in inputs()]

    fast = sce.optimize(model, draw(), [*flags, "--precision", "strict"])
    assert fast.result["status"] in ("verified", "emulated") and not fast.result["fallback_ops"]
    assert_like_eager(fast, copy.deepcopy(model), draw, calls=1, atol=2e-3, rtol=2e-3)
