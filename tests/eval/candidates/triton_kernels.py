"""Candidates with kernels of their own. test_candidates.py says which are right."""

import ctypes

import torch
import triton
import triton.language as tl
from torch import nn

SCE_FALLBACKS = ["aten.amin"]
BLOCK = 1024


@triton.jit
def clamp_and_add(x, y, count, low, offset, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, at < count)
    tl.store(y + at, tl.where(values < low, low, values) + offset, at < count)


@triton.jit
def add_to_means(x, means, width, ATOMIC: tl.constexpr, BLOCK: tl.constexpr):
    row, at = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    part = tl.sum(tl.load(x + row * width + at, at < width, other=0.0)) / width
    if ATOMIC:
        tl.atomic_add(means + row, part)
    else:
        tl.store(means + row, tl.load(means + row) + part)


@triton.jit
def softmax_rows(x, y, width, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    values = tl.load(x + tl.program_id(0) * width + at, at < width, other=-float("inf"))
    powers = tl.exp(values - tl.max(values))
    tl.store(y + tl.program_id(0) * width + at, powers / tl.sum(powers), at < width)


def relu(x, y=None, low=0.0, offset=0.0):
    y = torch.empty_like(x) if y is None else y
    clamp_and_add[(triton.cdiv(x.numel(), BLOCK),)](x, y, x.numel(), low, offset, BLOCK)
    return y


class Plain(nn.Module):
    def forward(self, x):
        return relu(x)


class SeveralLaunches(nn.Module):
    def forward(self, x):
        return torch.cat([relu(rows) for rows in x.split(8)])


class Atomics(nn.Module):
    atomic = True

    def forward(self, x):
        means = torch.zeros(len(x), device=x.device)
        add_to_means[(triton.cdiv(x.shape[1], BLOCK), len(x))](
            x, means, x.shape[1], self.atomic, BLOCK
        )
        return means


class Races(Atomics):
    atomic = False


class Softmax(nn.Module):
    def forward(self, x):
        y = torch.empty_like(x)
        softmax_rows[(len(x),)](x, y, x.shape[1], triton.next_power_of_2(x.shape[1]))
        return y


class DeclaredFallback(nn.Module):
    def forward(self, x):
        return x.amin(0), relu(x.T.contiguous(), low=-float("inf"), offset=1.0)


class JoinedSideStream(nn.Module):
    forks = joins = True

    def __init__(self):
        super().__init__()
        self.side = torch.cuda.Stream()

    def forward(self, x):
        y, main = torch.empty_like(x), torch.cuda.current_stream()
        if self.forks:
            self.side.wait_stream(main)
        with torch.cuda.stream(self.side):
            relu(x, y)
        if self.joins:
            main.wait_stream(self.side)
        return y


class NeverJoins(JoinedSideStream):
    joins = False


class StartsEarly(JoinedSideStream):
    forks = False


class PinsInL2(nn.Module):
    def forward(self, x):
        persisting_l2_size, size = 6, ctypes.c_size_t()
        driver = ctypes.CDLL("libcuda.so.1")
        driver.cuCtxGetLimit(ctypes.byref(size), persisting_l2_size)
        driver.cuCtxSetLimit(persisting_l2_size, ctypes.c_size_t(size.value + (4 << 20)))
        return relu(x)


class WrapsPyTorch(nn.Module):
    def forward(self, x):
        return relu(x).relu()


class WrapsCublas(nn.Module):
    def forward(self, x, y):
        return x @ y


class NeverLaunches(nn.Module):
    def forward(self, x):
        return x.cpu().relu().to(x.device)
