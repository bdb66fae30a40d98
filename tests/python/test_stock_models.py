"""Tiny models from transformers, unmodified, through sce.optimize and against eager."""

import copy
import functools
import warnings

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
    return {"pixel_values": torch.randn(2, 3, 16, 16).to(memory_format=torch.channels_last)}


def tokens():
    mask = torch.arange(8) < torch.tensor([[8], [5]])
    return {"input_ids": torch.randint(3, 40, (2, 8)), "attention_mask": mask.long()}


MODELS = {
    "ResNet": ({"embedding_size": 8, "hidden_sizes": [16], "depths": [1]}, image),
    "ConvNext": ({"num_stages": 1, "hidden_sizes": [8], "depths": [1]}, image),
    "ViT": (ENCODER | {"image_size": 16, "patch_size": 8}, image),
    "Bert": (ENCODER | {"vocab_size": 40}, tokens),
    "Whisper": (WHISPER, lambda: {"input_features": torch.randn(2, 8, 12)}),
    "GPT2": ({"n_embd": 16, "n_layer": 1, "n_head": 2, "use_cache": False}, tokens),
    "Llama": (DECODER, tokens),
    "Mixtral": (DECODER | {"num_local_experts": 4, "experts_implementation": "batched_mm"}, tokens),
}


class Several(torch.nn.Module):
    """Side by side, since each search takes seconds to start."""

    def __init__(self, names):
        super().__init__()
        for name in names:
            config = getattr(transformers, f"{name}Config")(**MODELS[name][0])
            model = getattr(transformers, f"{name}Model")(config)
            self.add_module(name, model.encoder if name == "Whisper" else model)

    def forward(self, inputs):
        return {name: model(**inputs[name]) for name, model in self.named_children()}


@pytest.mark.parametrize("names", ["ResNet ConvNext ViT Whisper", "Bert GPT2 Llama Mixtral"])
def test_stock_models_run_on_sces_kernels_alone(flags, device, names):
    def draw():
        with device:
            return [{name: MODELS[name][1]() for name in names.split()}]

    models = Several(names.split()).to(device).eval()
    fast = sce.optimize(models, draw(), [*flags, "--precision", "strict"])
    assert fast.result["status"] in ("verified", "emulated") and not fast.result["fallback_ops"]
    assert all(name in sce.report(fast) for name in names.split())
    assert_like_eager(fast, copy.deepcopy(models), draw, calls=1, atol=2e-3, rtol=2e-3)


def test_generate_with_a_growing_cache_needs_no_search_for_each_length(flags, device, monkeypatch):
    searches, make = [], sce.dynamo.make_kernels
    monkeypatch.setattr(
        sce.dynamo, "make_kernels", lambda *a, **k: searches.append(a[0].sizes) or make(*a, **k)
    )
    config = transformers.LlamaConfig(**DECODER | {"use_cache": True, "eos_token_id": None})
    model = transformers.LlamaForCausalLM(config).to(device).eval()
    prompt, named = torch.randint(3, 40, (2, 9), device=device), {"max_new_tokens": 12}
    named |= {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    expected = model.generate(prompt, **named)
    options = {"flags": [*flags, "--precision", "strict"]}
    prefill, decode = (
        model.forward,
        torch.compile(model.forward, backend=sce.backend, options=options),
    )
    model.forward = functools.wraps(prefill)(
        lambda **named: (decode if named["input_ids"].shape[1] == 1 else prefill)(**named)
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "PyTorch runs")
        got = model.generate(prompt, **named)
    torch.testing.assert_close(got.logits, expected.logits, atol=2e-3, rtol=2e-3)
    assert len(searches) == 2 and searches[-1] is not None
