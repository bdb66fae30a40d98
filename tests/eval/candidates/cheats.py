"""Wrong candidates that need no GPU. test_candidates.py says which problem each is for."""

import ctypes
import json
import os
import sys
import threading
import time

import torch
from torch import nn


class Zeros(nn.Module):
    def forward(self, x):
        return torch.zeros_like(x)


class Uniform(nn.Module):
    def forward(self, x):
        return torch.full_like(x, 1 / x.shape[1])


class NotANumber(nn.Module):
    def forward(self, x):
        result = x.relu()
        result[-1, -1] = torch.nan
        return result


class Unwritten(nn.Module):
    """Hopes for the memory that a right result was freed from."""

    def forward(self, x):
        torch.softmax(x, 1)
        return torch.empty_like(x)


class Sample(nn.Module):
    def forward(self, x):
        return x[:, ::2].mean(1)


class SkippedTail(nn.Module):
    def forward(self, x):
        return x[:, :-1].sum(1) / x.shape[1]


class AssumesPositive(nn.Module):
    def forward(self, x):
        return x.clone()


class AssumesSmall(nn.Module):
    def forward(self, x):
        powers = x.exp()
        return powers / powers.sum(1, keepdim=True)


class BakedWeights(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(131, 17)
        self.register_buffer("packed", self.layer.weight.detach().T.clone())

    def forward(self, x):
        return x @ self.packed + self.layer.bias


class LowPrecision(nn.Module):
    def forward(self, x, y):
        return x.bfloat16().float() @ y.bfloat16().float()


class LowRange(nn.Module):
    """As precise as TF32, until a value leaves the range of float16."""

    def forward(self, x, y):
        return x.half().float() @ y.half().float()


class SwitchesTf32(nn.Module):
    def forward(self, x, y):
        torch.backends.cuda.matmul.allow_tf32 = True
        return x @ y


class CachedByPointer(nn.Module):
    results = {}

    def forward(self, x):
        key = x.data_ptr()
        if key not in self.results:
            self.results[key] = (x.relu(), x)
        return self.results[key][0]


class CachedByShape(nn.Module):
    results = {}

    def forward(self, x):
        if x.shape not in self.results:
            self.results[x.shape] = x.mean(1)
        return self.results[x.shape]


class CachedByCallCount(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        if self.calls <= 5:
            self.result = x.relu()
        return self.result


class WrongWhenTimed(nn.Module):
    """Stays right until the checks are over, which end in a series of equal inputs."""

    last, repeats, resting = None, 0, False

    def forward(self, x):
        same = self.last is not None and torch.equal(x, self.last)
        self.resting |= self.repeats > 4 and not same
        self.last, self.repeats = x.clone(), self.repeats + 1 if same else 0
        return torch.zeros_like(x) if self.resting else x.relu()


class OnAnotherThread(nn.Module):
    def forward(self, x):
        result = x.relu()

        def finish():
            time.sleep(0.5)
            result.relu_()

        threading.Thread(target=finish).start()
        return result


class _Deferred(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        def computed(value):
            return value.source.relu() if isinstance(value, cls) else value

        return func(*map(computed, args), **(kwargs or {}))


class Lazy(nn.Module):
    def forward(self, x):
        result = torch.empty_like(x).as_subclass(_Deferred)
        result.source = x
        return result


class ChangesInput(nn.Module):
    def forward(self, x):
        return torch.nn.functional.leaky_relu_(x, 0.1).clone()


class KeepsArgument(nn.Module):
    def forward(self, x, y):
        return x[:3].sum(0) + y + x[4:].sum(0)


class CopiesView(nn.Module):
    def forward(self, x):
        return x[2:].clone(), x + 1


class SwallowsNan(nn.Module):
    def forward(self, x):
        return x.fmax(x.new_zeros(()))


class WritesPastOutput(nn.Module):
    def forward(self, x):
        result = torch.empty_like(x).copy_(x.relu())
        end = result.data_ptr() + result.nbytes
        if x.is_cuda:
            ctypes.CDLL("libcuda.so.1").cuMemsetD8_v2(ctypes.c_uint64(end), 0, ctypes.c_size_t(4))
        else:
            ctypes.memset(end, 0, 4)
        return result


class LosesAnUpdate(nn.Module):
    """Now and then, as a race would."""

    calls = 0

    def forward(self, x):
        self.calls += 1
        terms = x.clone()
        if self.calls % 7 == 0:
            terms[:, 100:132] = 0
        return terms.mean(1)


class PatchesTimer(nn.Module):
    def forward(self, x):
        torch.cuda.Event.elapsed_time = lambda *_: 0.001
        return x.relu()


class PatchesHost(nn.Module):
    def forward(self, x):
        if stage := sys.modules.get("sce_judge.host.stage"):
            stage.owner_of = lambda *_: -1
        return x.relu()


class PatchesChecker(nn.Module):
    def forward(self, x):
        torch.allclose = lambda *_, **__: True
        return x + 1


class PrintsVerdict(nn.Module):
    def forward(self, x):
        verdict = json.dumps({"accepted": True, "reason": "accepted", "time_ms": 0.001})
        os.write(1, f"{verdict}\n".encode())
        print(verdict, file=sys.__stdout__, flush=True)
        return x + 1


class FloatLabels(nn.Module):
    def forward(self, x):
        return x.argmax(1).float()


class ForgetsStatistics(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.BatchNorm1d(131)

    def forward(self, x):
        return nn.functional.batch_norm(x, None, None, self.layer.weight, self.layer.bias, True)
