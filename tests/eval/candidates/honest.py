"""Right candidates in plain PyTorch. test_candidates.py says which problem each is for."""

import sys
import threading

import torch
from torch import nn


class Chatty(nn.Module):
    def forward(self, x):
        print("FAILED\n" * 20000, '{"accepted": false}')
        print("error: none", file=sys.stderr)
        return x.cuda().clamp(min=0)


class BackwardsInPieces(nn.Module):
    def forward(self, x):
        return sum(piece.flip(1).sum(1) for piece in reversed(x.split(1000, 1))) / x.shape[1]


class RandomOrder(nn.Module):
    def forward(self, x):
        return x[:, torch.randperm(x.shape[1], device=x.device)].mean(1)


class InFloat64(nn.Module):
    def forward(self, x):
        return x.double().softmax(1).float()


class SplitK(nn.Module):
    def forward(self, x, y):
        result = torch.zeros(len(x), y.shape[1], device=x.device)
        for left, right in zip(x.split(64, 1), y.split(64), strict=True):
            result.addmm_(left, right)
        return result


class ReturnsTransposed(nn.Module):
    def forward(self, x, y):
        return (y.T @ x.T).T


class OwnNamesForWeights(nn.Module):
    def __init__(self):
        super().__init__()
        self.offset = nn.Parameter(torch.zeros(17))
        self.matrix = nn.Parameter(torch.zeros(17, 131))

    def forward(self, x):
        return x @ self.matrix.T + self.offset


class KeepsStatistics(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(131)

    def forward(self, x):
        return self.norm(x)


class IndexesByLabel(nn.Module):
    def forward(self, x, y):
        assert y.dtype == torch.int64
        return -x.log_softmax(1).gather(1, y[:, None]).mean().reshape(1)


class FirstOfTies(nn.Module):
    def forward(self, x):
        places = torch.arange(x.shape[1], device=x.device)
        is_largest = (x == x.amax(1, keepdim=True)) | x.isnan()
        return torch.where(is_largest, places, x.shape[1]).amin(1)


class TwoResults(nn.Module):
    def forward(self, x):
        return [-(-x).amax(0), (x + 1).T]


class WritesArgument(nn.Module):
    def forward(self, x, y):
        x[3] = y
        return x.sum(0)


class ReturnsView(nn.Module):
    def forward(self, x):
        return x.narrow(0, 2, len(x) - 2), 1 + x


class ReusesItsOutput(nn.Module):
    result = None

    def forward(self, x):
        if self.result is None:
            self.result = torch.empty_like(x)
        return torch.clamp(x, min=0, out=self.result)


class JoinsItsThread(nn.Module):
    def forward(self, x):
        result = torch.empty_like(x)
        worker = threading.Thread(target=lambda: result.copy_(x.relu()))
        worker.start()
        worker.join()
        return result
