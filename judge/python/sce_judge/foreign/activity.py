"""Judges what ran on the GPU during one call, as the host's profiler saw it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sce_judge.verdict import reject

# PyTorch's kernels that only allocate, fill or copy.
_HARMLESS = re.compile(r"^[Mm]em(cpy|set)|FillFunctor|arange_cuda|copy_kernel|CatArrayBatchedCopy")
# Names that stay a library's, even if the candidate's files hold them.
_LIBRARY = re.compile(
    r"(at|at_cuda_detail|cublas\w*|cudnn|cusparse|pytorch_flash)::|nvjet_|sm\d+_xmma_|cutlass3x_"
    r"|(volta|turing|ampere|hopper)_[sh]\w*(gemm|cudnn)|fmha_cutlass|triton_(poi|red|per|tem|spl)_"
)


@dataclass(frozen=True)
class Activity:
    name: str
    start_us: float  # From the start of the timed span.
    end_us: float
    built: bool  # Whether the candidate's source or builds hold a kernel of this name.
    operators: Sequence[str]  # PyTorch's operators that were running when it was launched.


def qualified_name(kernel: str) -> str:
    """`my::scale` for `void my::(anonymous namespace)::scale<4>(float*)`."""
    plain, depth = "", 0
    for letter in kernel.replace("(anonymous namespace)::", ""):
        depth += letter in "<("
        plain += letter * (depth == 0)
        depth -= letter in ">)"
    return (plain.split() or [""])[-1]


def check_span(activities: Sequence[Activity], span_us: float) -> None:
    """Raises Rejected for work that the clock would not see."""
    slack_us = 2.0  # Streams' clocks are read apart.
    for activity in activities:
        if activity.start_us < -slack_us or activity.end_us > span_us + slack_us:
            side = "starts before" if activity.start_us < -slack_us else "ends after"
            raise reject(
                "escaped_timing",
                f"{activity.name[:200]} {side} the call; make its stream wait for the current "
                "one, and the current one wait for it",
            )


def check_origin(activities: Sequence[Activity], fallbacks: Sequence[str]) -> float:
    """The share of the time in declared fallbacks. Raises Rejected for other library kernels."""
    declared = {name.replace("::", ".").removeprefix("aten.") for name in fallbacks}
    own_us = fallback_us = 0.0
    launched = False
    for activity in activities:
        time_us = activity.end_us - activity.start_us
        if activity.built and not _LIBRARY.match(qualified_name(activity.name)):
            own_us, launched = own_us + time_us, True
        elif declared & {name.removeprefix("aten::") for name in activity.operators}:
            fallback_us += time_us
        elif not _HARMLESS.search(activity.name):
            by = f"{activity.operators[0]} ran" if activity.operators else "it ran"
            raise reject(
                "library_call",
                f"{by} the library kernel {activity.name[:200]}; write your own, declare it in "
                "SCE_FALLBACKS, or pass --allow-library",
            )
    if not launched:
        raise reject("no_kernel", "it launched no kernel of its own")
    return fallback_us / (own_us + fallback_us) if fallback_us else 0.0
