"""What is judged: something that reads the inputs in the arena and writes the outputs there."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import torch


@dataclass(frozen=True)
class Buffer:
    name: str
    role: str  # As in runtime/program.proto.
    dtype: torch.dtype
    size_bytes: int


@dataclass(frozen=True)
class Placed:
    buffer: Buffer
    offset: int  # In the arena.
    values: torch.Tensor  # Flat.


@dataclass
class CallTime:
    """All zero on the CPU."""

    total_ms: float = 0.0
    fallback_ms: float = 0.0
    step_ms: list[float] = field(default_factory=list)
    exposed: bool = False  # The device had to wait for the host, so the time may be too long.


class Candidate(ABC):
    # The problem's inputs, its outputs, then the candidate's own scratch.
    buffers: list[Buffer]

    @abstractmethod
    def call(self, placed: list[Placed], timeout_s: float, time_steps: bool) -> CallTime:
        """Runs once, from a flushed L2, and waits for the end. Raises Rejected if it cannot."""
