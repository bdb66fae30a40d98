"""Verdicts, with the reason codes of judge/verdict.h."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Evidence:
    draw: str
    output: str
    index: int
    # As text, since JSON has no NaN or infinity.
    expected: str
    got: str


@dataclass
class Verdict:
    reason: str = "accepted"
    detail: str = ""
    evidence: Evidence | None = None
    draws: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    relative_error: float = 0.0
    limit: float = 0.0

    @property
    def accepted(self) -> bool:
        return self.reason == "accepted"

    def add(self, passed: "Verdict") -> None:
        """Takes in another passed check, keeping the error that came nearest to its limit."""
        self.draws += [name for name in passed.draws if name not in self.draws]
        self.notes += [note for note in passed.notes if note not in self.notes]
        if passed.relative_error * self.limit >= self.relative_error * passed.limit and (
            passed.limit > 0
        ):
            self.relative_error, self.limit = passed.relative_error, passed.limit


class Rejected(Exception):
    """Ends the judging of one candidate."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(f"{verdict.reason}: {verdict.detail}")
        self.verdict = verdict


def reject(reason: str, detail: str) -> Rejected:
    return Rejected(Verdict(reason, detail))


def first_line(error: BaseException) -> str:
    text = str(error).strip().partition("\n")[0][:300]
    return f"{type(error).__name__}: {text}"
