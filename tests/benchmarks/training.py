"""Forward and backward together through sce, beside PyTorch in the same run. It needs a GPU.

python tests/benchmarks/training.py [NAME...]    # With sce and torchvision.

Everything is in bfloat16. Each line of the output is the JSON of one case. Its times are wall times
of a step in a loop, and its memory is what a step takes beyond the weights and inputs.
"""

import argparse
import functools
import json
import statistics
import warnings

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from wall_clock import loop_ms, turns_ms

import sce

MODES = ("default", "reduce-overhead")
BACK_ENDS = (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION)
STEPS, WORDS, LENGTH = 200, 4096, 256


class Gated(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.activation = activation

    def forward(self, x):
        gate, up = x.chunk(2, -1)
        return self.activation(gate) * up


class Attention(nn.Module):
    def forward(self, query, key, value):
        return F.scaled_dot_product_attention(query, key, value, is_causal=True)


class Loss(nn.Module):
    def __init__(self, width, words):
        super().__init__()
        self.projection = nn.Linear(width, words, bias=False)

    def forward(self, x, labels):
        return F.cross_entropy(self.projection(x).float().flatten(0, -2), labels.flatten())


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.attention = heads, Attention()
        self.into = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        wide = [nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)]
        self.perceptron = nn.Sequential(nn.LayerNorm(width), *wide)

    def forward(self, x):
        operands = (t.unflatten(2, (self.heads, -1)) for t in self.into(x).chunk(3, -1))
        mixed = self.attention(*(each.transpose(1, 2) for each in operands))
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.perceptron(x)


class Gpt(nn.Module):
    def __init__(self, width=256):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, width), nn.Embedding(LENGTH, width)
        self.blocks = nn.Sequential(Block(width, 4), Block(width, 4), nn.LayerNorm(width))
        self.loss = Loss(width, WORDS)

    def forward(self, tokens, labels):
        return self.loss(self.blocks(self.words(tokens) + self.places.weight), labels)


def learning(*shape):
    return torch.randn(shape, dtype=torch.bfloat16, requires_grad=True)


def resnet50():
    import torchvision

    images = torch.randn(64, 224, 224, 3, dtype=torch.bfloat16).movedim(3, 1)
    return torchvision.models.resnet50().to(memory_format=torch.channels_last), images


CASES = {
    "layer_norm": lambda: (nn.LayerNorm(4096), learning(16384, 4096)),
    "rms_norm": lambda: (nn.RMSNorm(4096), learning(16384, 4096)),
    "swiglu": lambda: (Gated(F.silu), learning(8192, 2 * 11008)),
    "geglu": lambda: (Gated(F.gelu), learning(8192, 2 * 11008)),
    "attention64": lambda: (Attention(), *(learning(4, 32, 2048, 64) for _ in range(3))),
    "attention128": lambda: (Attention(), *(learning(4, 16, 4096, 128) for _ in range(3))),
    "loss": lambda: (Loss(768, 50304), learning(16384, 768), torch.randint(50304, (16384,))),
    "block": lambda: (Block(1024, 16), learning(16, 1024, 1024)),
    "resnet50": resnet50,
}


def build(name):
    torch.manual_seed(0)
    with torch.device("cuda"):
        model, *inputs = CASES[name]()
    return model.bfloat16(), inputs


def stepper(model, inputs):
    """Gives the function that makes a step from a stand-in for the model."""
    wanted = [each for each in (*inputs, *model.parameters()) if each.requires_grad]
    with torch.no_grad():
        incoming = torch.randn_like(model(*inputs))

    def step(function):
        torch.compiler.cudagraph_mark_step_begin()
        torch.autograd.grad(function(*inputs), wanted, incoming)

    return lambda function: functools.partial(step, function)


def peers(model):
    found = {mode: torch.compile(model, mode=mode, dynamic=False) for mode in MODES}
    if isinstance(model, Attention):
        found |= {each.name: functools.partial(with_back_end, each, model) for each in BACK_ENDS}
    return found


def with_back_end(back_end, model, *inputs):
    with sdpa_kernel(back_end):
        return model(*inputs)


def peak_mb(step):
    """It is the step's first use, so what it keeps for later counts too."""
    before = torch.cuda.memory_allocated()
    loop_ms(step, 3)
    torch.cuda.reset_peak_memory_stats()
    loop_ms(step, 1)
    return (torch.cuda.max_memory_allocated() - before) / 1e6


def compare(name, flags):
    model, inputs = build(name)
    step_of = stepper(model, inputs)
    steps = {"sce": step_of(sce.optimize(model, inputs, flags, backward=True))}
    memory = {"sce": peak_mb(steps["sce"])}
    with torch._dynamo.config.patch(skip_nnmodule_hook_guards=True):
        steps |= {label: step_of(function) for label, function in peers(model).items()}
        memory |= {label: peak_mb(step) for label, step in steps.items() if label != "sce"}
    del memory["reduce-overhead"]  # Its pool is not counted.
    times_ms = turns_ms(steps)
    speedup = min(ms for label, ms in times_ms.items() if label != "sce") / times_ms["sce"]
    return {"case": name, "speedup": speedup, "wall_ms": times_ms, "peak_mb": memory}


def losses(seed, compiled):
    """Each word of the text is one of eight that may follow the word before."""
    torch.manual_seed(0)
    followers = torch.randint(WORDS, (WORDS, 8), device="cuda")
    torch.manual_seed(seed)
    model = Gpt().cuda()
    words = [torch.randint(WORDS, (STEPS, 16), device="cuda")]
    for _ in range(LENGTH):
        words.append(followers[words[-1], torch.randint_like(words[-1], 8)])
    optimizer, function = torch.optim.AdamW(model.parameters(), 1e-3), compiled(model)
    for text in torch.stack(words, 2):
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = function(text[:, :-1].contiguous(), text[:, 1:].contiguous())
        loss.backward()
        optimizer.step()
        yield loss.item()


def follow(flags):
    """How far sce's losses are from eager's, beside how far those of another seed are."""
    ours = [*losses(1, functools.partial(torch.compile, backend="sce", options={"flags": flags}))]
    eager, other = ([*losses(seed, lambda model: model)] for seed in (1, 2))
    gaps = {
        label: statistics.mean(abs(a - b) for a, b in zip(each, eager, strict=True))
        for label, each in (("sce", ours), ("another_seed", other))
    }
    return {"case": "gpt", "first": ours[0], "last": ours[-1], "eager": eager[-1], "gap": gaps}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*CASES, "gpt"]))
    parser.add_argument("--flags", default="", help="for `sce run`")
    options = parser.parse_args()
    flags = options.flags.split()
    warnings.filterwarnings("error", "PyTorch runs")
    for name in options.names or [*CASES, "gpt"]:
        torch.compiler.reset()
        print(json.dumps(follow(flags) if name == "gpt" else compare(name, flags)), flush=True)


if __name__ == "__main__":
    main()
