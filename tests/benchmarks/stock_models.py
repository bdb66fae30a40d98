"""Stock models through sce, beside torch.compile in the same run. It needs a GPU.

python tests/benchmarks/stock_models.py [NAME...]    # With sce, transformers and torchvision.

Weights are random, from each library's own configuration, in bfloat16. Each line of the output is
the JSON of one model. Its times are wall times of a call in a loop.
"""

import argparse
import copy
import json
import time
import warnings

import torch
import torchvision
import transformers
from wall_clock import loop_ms, turns_ms

import sce

LLAMA = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
LLAMA |= {"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256}
LLAMA |= {"tie_word_embeddings": True, "max_position_embeddings": 8192}
MIXTRAL = {"hidden_size": 1024, "intermediate_size": 3584, "num_hidden_layers": 8}
MIXTRAL |= {"num_attention_heads": 16, "num_key_value_heads": 4, "use_cache": False}
WHISPER = {"d_model": 768, "encoder_layers": 12, "encoder_attention_heads": 12}
WHISPER |= {"encoder_ffn_dim": 3072, "decoder_layers": 0, "decoder_attention_heads": 12}
PROMPT_TOKENS, NEW_TOKENS = 128, 128
MODES = ("default", "reduce-overhead")


def convolutional(name):
    model = getattr(torchvision.models, name)().to(memory_format=torch.channels_last)
    images = torch.randn(64, 3, 224, 224, dtype=torch.bfloat16)
    return model, {"x": images.to(memory_format=torch.channels_last)}


def bert():
    mask = torch.arange(512) < torch.randint(256, 513, (32, 1))
    inputs = {"input_ids": torch.randint(30522, (32, 512)), "attention_mask": mask.long()}
    return transformers.BertModel(transformers.BertConfig()), inputs


def vit():
    images = torch.randn(64, 3, 224, 224, dtype=torch.bfloat16)
    return transformers.ViTModel(transformers.ViTConfig()), {"pixel_values": images}


def whisper():
    encoder = transformers.WhisperModel(transformers.WhisperConfig(**WHISPER)).encoder
    return encoder, {"input_features": torch.randn(8, 80, 3000, dtype=torch.bfloat16)}


def llama(batch, tokens):
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**LLAMA))
    return model, {"input_ids": torch.randint(3, 128256, (batch, tokens))}


def mixtral():
    model = transformers.MixtralForCausalLM(transformers.MixtralConfig(**MIXTRAL))
    return model, {"input_ids": torch.randint(3, 32000, (4, 512))}


MODELS = {
    "resnet50": lambda: convolutional("resnet50"),
    "convnext": lambda: convolutional("convnext_tiny"),
    "bert": bert,
    "vit": vit,
    "whisper": whisper,
    "prefill": lambda: llama(1, 2048),
    "generate1": lambda: llama(1, PROMPT_TOKENS),
    "generate16": lambda: llama(16, PROMPT_TOKENS),
    "experts": mixtral,
}


def build(name, device="cuda"):
    torch.manual_seed(0)
    with torch.device(device):
        model, inputs = MODELS[name]()
    return model.bfloat16().eval(), inputs


def generating(model, inputs, **options):
    """generate() compiles its decoding steps with these options, given a static cache."""
    twin = copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})
    settings = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "do_sample": False}
    settings |= {"cache_implementation": "static", "pad_token_id": 0}
    settings["compile_config"] = transformers.CompileConfig(**options)
    return lambda: twin.generate(**inputs, **settings)


def compiled(name, model, inputs, mode):
    if name.startswith("generate"):
        return generating(model, inputs, mode=mode)
    function = torch.compile(model, mode=mode, dynamic=False)
    return lambda: function(**inputs)


def optimized(name, model, inputs, flags):
    """Also what the search says of itself."""
    if name.startswith("generate"):
        options = {"flags": flags}
        return generating(model, inputs, backend="sce", mode=None, options=options), {}
    fast = sce.optimize(model, inputs, flags)
    return lambda: fast(**inputs), {"own_share": 1 - fast.result.get("fallback_share", 0)}


def compare(name, flags):
    model, inputs = build(name)
    began_s = time.perf_counter()
    ours, row = optimized(name, model, inputs, flags)
    ours()
    row["ready_s"] = time.perf_counter() - began_s
    loop_ms(ours, 2)
    contenders = {"sce": ours} | {mode: compiled(name, model, inputs, mode) for mode in MODES}
    # sce has switched these guards on, and they would slow torch.compile's calls down.
    with torch._dynamo.config.patch(skip_nnmodule_hook_guards=True):
        for mode in MODES:
            loop_ms(contenders[mode], 3)
    times_ms = turns_ms(contenders)
    row["speedup"] = min(times_ms[mode] for mode in MODES) / times_ms["sce"]
    return {"model": name, **row, "wall_ms": times_ms}


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--flags", default="", help="for `sce run`")
    options = parser.parse_args()
    warnings.filterwarnings("error", "PyTorch runs")
    for name in options.names or MODELS:
        torch.compiler.reset()
        print(json.dumps(compare(name, options.flags.split())), flush=True)


if __name__ == "__main__":
    main()
