"""RNN, LSTM and GRU as loops in one kernel each, against PyTorch."""

from eager_twin import assert_like_eager
from small_programs import twins

LAYERS = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(6, 13, 2, bidirectional=True)
        self.rnn = nn.RNN(6, 8, batch_first=True, bias=False, nonlinearity="relu")
        self.lstm = nn.LSTM(6, 68, bidirectional=True, batch_first=True)

    def forward(self, x, state, cell):
        return self.gru(x), self.rnn(x), self.lstm(x, (state, cell))

def get_inputs():
    return [torch.randn(3, 5, 6), torch.randn(2, 3, 68), torch.randn(2, 3, 68)]
"""


def test_each_layer_is_one_loop_with_pytorchs_results(search, device):
    rows, load = search({"layers": LAYERS})
    row = rows["layers"]
    assert row["status"] in ("verified", "emulated") and not row["fallback_ops"], row["detail"]
    assert row["strategy_text"].count("recurrence:") == 4 and "shared_state" in row["strategy_text"]
    assert_like_eager(*twins(load("layers"), device), calls=1, atol=2e-3, rtol=2e-3)
