"""The precision classes, and the rule that says whether an output is close enough."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from sce_judge.device import Device
from sce_judge.kernels import Comparison, Piece, Totals

STRICT_LIMIT = 1e-5
TF32_LIMIT = 1e-3
OWN_ERROR_FACTOR = 4
PERTURBED_FACTOR = 2
ELEMENT_FACTOR = 32
# Where PyTorch's own error widens the limit past this, passing proves nothing.
LARGEST_USEFUL_LIMIT = 0.25


@dataclass(frozen=True)
class Tf32:
    """Which contractions may round their operands."""

    matmul: bool
    convolution: bool

    @contextmanager
    def applied(self) -> Iterator[None]:
        matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
        before = matmul.allow_tf32, cudnn.allow_tf32
        matmul.allow_tf32, cudnn.allow_tf32 = self.matmul, self.convolution
        try:
            yield
        finally:
            matmul.allow_tf32, cudnn.allow_tf32 = before


CLASSES = {"strict": Tf32(False, False), "torch": Tf32(False, True), "tf32": Tf32(True, True)}


@dataclass(frozen=True)
class Finding:
    reason: str
    totals: Totals
    limit: float

    @property
    def passed(self) -> bool:
        return self.reason == "accepted"

    @property
    def counts(self) -> bool:
        return self.totals.counted > 0 and self.limit <= LARGEST_USEFUL_LIMIT

    def is_absolutely_close(self, class_limit: float) -> bool:
        """For a reference that cancels to next to nothing, as for one that is all zero."""
        return self.totals.counted > 0 and self.limit * self.totals.rms <= class_limit


def check_plainly(
    device: Device, got: torch.Tensor, reference: Iterable[Piece], limit: float
) -> Finding:
    """One pass, with no allowance for PyTorch's own error: stricter than `check_fully`."""
    comparison = Comparison(device, got, None, ELEMENT_FACTOR * limit)
    for piece in reference:
        comparison.add(piece)
    totals = comparison.totals()
    return Finding(_reason(totals, limit, _may_have_outliers(totals, limit)), totals, limit)


def check_fully(
    device: Device,
    got: torch.Tensor,
    reference: Callable[[], Iterable[Piece]],
    own: torch.Tensor,
    class_limit: float,
    perturbed: torch.Tensor | None = None,
) -> Finding:
    """The whole rule. `own` is PyTorch's result in the class. Integers have a limit of zero."""
    witnesses = [(own, OWN_ERROR_FACTOR)]
    if perturbed is not None:
        witnesses.append((perturbed, PERTURBED_FACTOR))

    def compare(limit: float, allowance: float) -> tuple[Totals, float, float]:
        """Also the relative error and the count of outliers that the witnesses allow."""
        tensors = [got, *(tensor for tensor, _ in witnesses)]
        each = [Comparison(device, t, own, ELEMENT_FACTOR * limit, allowance) for t in tensors]
        for piece in reference():
            for comparison in each:
                comparison.add(piece)
        totals, *theirs = (comparison.totals() for comparison in each)
        pairs = [(factor, their) for (_, factor), their in zip(witnesses, theirs, strict=True)]
        error = max(factor * their.relative_error for factor, their in pairs)
        return totals, min(error, 1e300), max(factor * their.outliers for factor, their in pairs)

    if not got.is_floating_point():
        totals, _, outliers = compare(0, 0)
        return Finding("accepted" if totals.outliers <= outliers else "wrong_result", totals, 0)
    totals, error, _ = compare(class_limit, math.inf)
    limit = max(class_limit, error)
    too_many_outliers = False
    if _reason(totals, limit, False) == "accepted" and _may_have_outliers(totals, limit):
        totals, _, outliers = compare(limit, ELEMENT_FACTOR * limit * totals.rms)
        too_many_outliers = totals.outliers > outliers
    return Finding(_reason(totals, limit, too_many_outliers), totals, limit)


def _may_have_outliers(totals: Totals, limit: float) -> bool:
    """Exact if `totals` were taken at this limit; errs towards yes if at a lower one."""
    return totals.worst_excess > ELEMENT_FACTOR * limit * totals.rms


def _reason(totals: Totals, limit: float, too_many_outliers: bool) -> str:
    if totals.non_finite:
        return "non_finite"
    if totals.relative_error > limit:
        return "wrong_result"
    return "wrong_elements" if too_many_outliers else "accepted"
