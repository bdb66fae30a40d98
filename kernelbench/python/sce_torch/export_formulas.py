"""Writes PyTorch's symbolic numbers as the formulas that strategy/ir/graph_json.cc reads."""

import functools
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.utils._sympy import functions as F
from torch.utils._sympy.printers import PythonPrinter

from sce_torch.problem_text import Refusal

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

_OPERATIONS = {sympy.Add: "+", sympy.Mul: "*", F.Min: "min", F.Max: "max", F.FloorDiv: "//"}
_OPERATIONS |= {sympy.Min: "min", sympy.Max: "max", F.CleanDiv: "//"}
_REAL_OPERATIONS = {sympy.Add: "+", sympy.Mul: "*", F.IntTrueDiv: "/", F.FloatTrueDiv: "/"}
_REAL_OPERATIONS |= {sympy.Pow: "pow", F.FloatPow: "pow"}


class Formulas:
    def __init__(self) -> None:
        # For each symbol in order, PyTorch's, which counts in steps of the second.
        self.symbols: list[tuple[sympy.Symbol, int]] = []
        # Floats that stood for symbolic ones, before an operator that takes only constants.
        self.tagged: dict[float, torch.SymFloat] = {}

    def argument(self, value: Any) -> Any:
        expression = value.node.expr
        if isinstance(value, torch.SymBool):
            return bool(value)
        if not expression.free_symbols:
            return value.node.pytype(expression)
        if isinstance(value, torch.SymInt):
            return {"size": self._whole(expression)}
        return {"real": self._real(expression)}

    def size(self, value: Any) -> Any:
        return value if isinstance(value, int) else self._whole(value.node.expr)

    def stride(self, value: Any) -> Any:
        """PyTorch allows for empty tensors, which kernels with symbols do not take."""
        if isinstance(value, int):
            return value
        return self._whole(value.node.expr.replace(F.Max, _without_one))

    def spelled(self, value: Any, names: Sequence[str]) -> str:
        """In Python, where `names` give the symbols' values."""
        texts = {
            symbol: name if step == 1 else f"({name} // {step})"
            for (symbol, step), name in zip(self.symbols, names, strict=True)
        }
        printer: Any = PythonPrinter()
        printer._print_Symbol = texts.__getitem__
        return str(printer.doprint(getattr(getattr(value, "node", None), "expr", value)))

    def _whole(self, expression: Any) -> Any:
        kind, parts = type(expression), expression.args
        if expression.is_Integer:
            return int(expression)
        for number, (symbol, step) in enumerate(self.symbols):
            if expression == symbol and symbol.is_integer:
                return {"symbol": number} if step == 1 else ["//", {"symbol": number}, step]
        if kind in _OPERATIONS:
            return _chain(_OPERATIONS[kind], [self._whole(part) for part in parts])
        if kind in (sympy.Pow, F.PowByNatural) and parts[1].is_Integer and parts[1] > 0:
            return _chain("*", [self._whole(parts[0])] * int(parts[1]))
        if kind in (F.Mod, F.PythonMod, sympy.Mod):
            a, b = map(self._whole, parts)
            return ["+", a, ["*", ["*", -1, b], ["//", a, b]]]
        if kind in (F.TruncToInt, F.FloorToInt, F.CeilToInt):
            exact = (
                parts[0].replace(F.ToFloat, lambda a: a).replace(F.IntTrueDiv, lambda a, b: a / b)
            )
            exact = exact.xreplace({n: sympy.Rational(n) for n in exact.atoms(sympy.Float)})
            a, b = exact.as_numer_denom()
            if not b.is_Integer or b < 1 << 16:  # Or else rounding decides.
                return ["//", self._whole(a + b - 1 if kind is F.CeilToInt else a), self._whole(b)]
        raise Refusal(f"a size is {expression}, which kernels cannot compute; make it a constant")

    def _real(self, expression: Any) -> Any:
        kind, parts = type(expression), expression.args
        if expression.is_Number:
            return float(expression)
        if expression.is_integer:
            return {"size": self._whole(expression)}
        if expression.is_Symbol:
            return {"symbol": [symbol for symbol, _ in self.symbols].index(expression)}
        if kind is F.ToFloat:
            return self._real(parts[0])
        if kind is F.OpaqueUnaryFn_sqrt:
            return ["pow", self._real(parts[0]), 0.5]
        if kind in _REAL_OPERATIONS:
            return _chain(_REAL_OPERATIONS[kind], [self._real(part) for part in parts])
        raise Refusal(f"a number is {expression}, which kernels cannot compute; use a tensor")


def _chain(operation: str, parts: list[Any]) -> Any:
    return functools.reduce(lambda a, b: [operation, a, b], parts)


def _without_one(*parts: Any) -> Any:
    return parts[1] if len(parts) == 2 and parts[0] == 1 else F.Max(*parts)
