"""Finds the lengths of the flat tensors that a `reference` function takes, by trying it."""

import ast
import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch

from sce_judge.foreign.reference_call import (
    UNSIGNED_MASKS,
    Arguments,
    Call,
    Reference,
    Tensor,
    dtype_of,
    run,
    same_results,
    stored_dtype,
)
from sce_judge.foreign.signature import Parameter
from sce_torch.problem import blamed_on
from sce_torch.problem_text import ProblemError

_VECTOR_LENGTH, _MATRIX_SIDE, _DIVISOR = 1_000_000, 4096, 16
_PRIMES = (3, 7, 17, 31, 43)  # None is the sum of two, or how often one fits along another.
_MULTIPLES = (3, 6, 15, 33, 69)  # Of the first. Each is at least twice the one before.
_MOST_TRIALS = 20_000
_INTEGER_RANGE = 10

Factors = dict[str, tuple[str, ...]]  # For each pointer, the sizes whose product is its length.


def flat_call(
    path: str, reference: Reference, parameters: list[Parameter], values: dict[str, str]
) -> Call:
    """`values` are those of --set: a scalar's value, or a pointer's length. Raises ProblemError."""
    scalars = scalars_of(path, parameters, values)
    pointers = [parameter for parameter in parameters if parameter.is_pointer]
    search = _Search(path, reference, pointers, scalars, values)
    lengths, sample, resizes = search.find()
    tensors = [
        Tensor(p.name, dtype_of(path, p), lengths[p.name], draw(path, p, lengths[p.name]))
        for p in pointers
    ]
    return Call(tensors, search.scalars, {name: name for name in scalars}, sample, resizes)


def draw(path: str, pointer: Parameter, length: str) -> str:
    dtype = stored_dtype(dtype_of(path, pointer))
    if "float" in dtype:
        return f"torch.randn({length}, dtype=torch.{dtype})"
    high = 2 if dtype == "bool" else _INTEGER_RANGE
    return f"torch.randint({high}, ({length},), dtype=torch.{dtype})"


def scalars_of(path: str, parameters: list[Parameter], values: dict[str, str]) -> dict[str, Any]:
    scalars = [parameter for parameter in parameters if not parameter.is_pointer]
    sizes = [parameter for parameter in scalars if parameter.type not in ("float", "double")]
    for name in values.keys() - (names := [parameter.name for parameter in parameters]):
        raise ProblemError(f"{path}: --set {name}: the parameters are {', '.join(names)}")
    chosen = {}
    for parameter in scalars:
        name = parameter.name
        if name in values:
            chosen[name] = _number(name, values[name], int if parameter in sizes else float)
        elif parameter in sizes:
            chosen[name] = _VECTOR_LENGTH if len(sizes) == 1 else _MATRIX_SIDE
        else:
            raise ProblemError(f"{path}: has no value for `{name}`; add --set {name}=VALUE")
    return chosen


def length_of(name: str, expression: str, scalars: dict[str, Any]) -> int:
    """Raises ProblemError unless it is whole arithmetic on the scalars, with a positive value."""
    allowed = ast.Expression | ast.Name | ast.Load | ast.Constant | ast.BinOp
    operators = ast.Add | ast.Sub | ast.Mult | ast.FloorDiv
    with suppress(SyntaxError, NameError, TypeError, ValueError, ZeroDivisionError):
        tree = ast.parse(expression.strip(), mode="eval")
        if all(isinstance(node, allowed | operators) for node in ast.walk(tree)):
            length = eval(compile(tree, name, "eval"), {"__builtins__": {}}, scalars)
            if isinstance(length, int) and length > 0:
                return length
    raise ProblemError(f"--set {name}: `{expression}` is no length; write one like 100 or N-K+1")


def _number(name: str, text: str, kind: type) -> Any:
    try:
        return kind(text)
    except ValueError:
        raise ProblemError(f"--set {name}: `{text}` is no {kind.__name__}") from None


class _Search:
    """Each length is a product of sizes: the smallest that let the function run."""

    def __init__(
        self,
        path: str,
        reference: Reference,
        pointers: list[Parameter],
        scalars: Arguments,
        values: dict[str, str],
    ) -> None:
        self._path, self._reference, self._pointers = path, reference, pointers
        self._values, self.scalars = values, scalars
        self._dtypes = {pointer.name: dtype_of(path, pointer) for pointer in pointers}
        self._given = {p.name: values[p.name].strip() for p in pointers if p.name in values}
        self._known = {name: text for name, text in self._given.items() if not text.isdigit()}
        # Sizes keep their order, since a window may have to be shorter than its input.
        sizes = [name for name, value in scalars.items() if isinstance(value, int)]
        self._sizes = sorted(sizes, key=scalars.__getitem__)
        self._failure = ""

    def find(self) -> tuple[dict[str, str], Arguments, bool]:
        """The lengths, a sample of arguments, and whether the lengths hold at other sizes."""
        resizes = self._known == self._given
        for name, text in self._given.items():
            length_of(name, text, self.scalars)
        if len(self._given) == len(self._pointers):
            return self._given, self._sample(self._given, self.scalars), resizes
        for divisor, small in self._small_sizes():
            scalars = self.scalars | small
            if factors := self._factors(scalars, "cpu", every_size=divisor is None):
                self._refuse_lost_shapes(factors, scalars)
                self._choose_default_of(divisor, factors)
                lengths = self._lengths(factors)
                return lengths | self._given, self._sample(lengths, scalars), resizes
        # Its sizes may have to be multiples of something. Equal sizes cannot be told apart here.
        if factors := self._factors(self.scalars, "meta", every_size=False):
            lengths = self._lengths(factors) | self._given
            return lengths, self._sample(lengths, self.scalars), False
        flags = " ".join(f"--set {pointer.name}=LENGTH" for pointer in self._pointers)
        raise ProblemError(
            f"{self._path}: reference() runs on no flat tensors whose lengths are products of its "
            f"sizes{self._failure}; add {flags}, or a setup() that gives the shapes"
        )

    def _small_sizes(self) -> Iterator[tuple[str | None, dict[str, int]]]:
        """Primes, and then for each size in turn multiples of it, with that size's name."""
        yield None, dict(zip(self._sizes, _PRIMES, strict=False))
        last_first = self._sizes[::-1]  # Among equals, since a count of groups tends to come last.
        for divisor in sorted(last_first, key=self.scalars.__getitem__):
            others = [name for name in self._sizes if name != divisor]
            yield divisor, dict(zip([divisor, *others], _MULTIPLES, strict=False))

    def _factors(self, scalars: Arguments, device: str, every_size: bool) -> Factors | None:
        sizes = self._sizes[: len(_PRIMES)]
        unknown = [pointer for pointer in self._pointers if pointer.name not in self._known]
        products = [c for n in range(len(sizes) + 1) for c in itertools.combinations(sizes, n)]
        choices = itertools.product(*(products[pointer.is_const :] for pointer in unknown))
        for choice in sorted(
            itertools.islice(choices, _MOST_TRIALS), key=lambda c: sum(map(len, c))
        ):
            if every_size and not self._known and set(itertools.chain(*choice)) != set(self._sizes):
                continue
            factors = {pointer.name: names for pointer, names in zip(unknown, choice, strict=True)}
            try:
                with blamed_on(self._path, "reference()"):
                    sample = self._sample(self._lengths(factors), scalars, device)
                    written = run(self._reference, sample, device)
            except ProblemError as error:
                if every_size:
                    self._failure = f" (last: {error})"
                continue
            # An input of one element would be broadcast.
            if all(names or name in written for name, names in factors.items()):
                return factors
        return None

    def _lengths(self, factors: Factors) -> dict[str, str]:
        return self._known | {name: " * ".join(names) or "1" for name, names in factors.items()}

    def _sample(
        self, lengths: dict[str, str], scalars: Arguments, device: str = "cpu"
    ) -> Arguments:
        def ones(name: str) -> torch.Tensor:
            dtype = "int64" if self._dtypes[name] in UNSIGNED_MASKS else self._dtypes[name]
            length = length_of(name, lengths[name], scalars)
            return torch.ones(length, dtype=getattr(torch, dtype), device=device)

        return scalars | {name: ones(name) for name in self._dtypes}

    def _choose_default_of(self, divisor: str | None, factors: Factors) -> None:
        """A number of heads or groups that is as large as the other sizes leaves nothing to do."""
        used = set(itertools.chain(*factors.values()))
        if divisor is None or divisor in self._values or divisor in used or self._known:
            return
        others = [self.scalars[name] for name in self._sizes if name != divisor]
        given = [self.scalars[name] for name in self._sizes if name in self._values]
        self.scalars = self.scalars | {divisor: math.gcd(_DIVISOR, *(given or others))}

    def _refuse_lost_shapes(self, factors: Factors, scalars: Arguments) -> None:
        """A function that leaves its sizes to its tensors' shapes computes something else on flat
        ones: `softmax(x, -1)` becomes one softmax over everything."""
        shaped = {name: names for name, names in factors.items() if len(names) > 1}
        if not shaped or self._given:
            return
        flat = self._sample(self._lengths(factors), scalars)
        generator = torch.Generator().manual_seed(0)
        for name in self._dtypes:
            drawn = torch.rand(flat[name].shape, generator=generator) * 2 + 0.5
            flat[name] = drawn.to(flat[name].dtype)

        def differs(results: Arguments, changes: Arguments) -> bool | None:
            with suppress(Exception):
                return not same_results(results, run(self._reference, flat | changes), 1e-2)
            return None

        try:
            results = run(self._reference, flat)
        except Exception:  # It takes only certain values.
            return
        sizes = sorted(set(itertools.chain(*shaped.values())))
        if any(differs(results, {name: scalars[name] - 1}) is not False for name in sizes):
            return
        views = {n: flat[n].view([scalars[size] for size in names]) for n, names in shaped.items()}
        inputs = {name: view for name, view in views.items() if name not in results}
        if differs(results, views) or differs(results, inputs):
            name, names = next(iter(shaped.items()))
            raise ProblemError(
                f"{self._path}: reference() gets flat tensors and does not use {', '.join(sizes)}, "
                f"but its result depends on their shapes; write {name}.view({', '.join(names)}), "
                f"or add a setup() that gives the shapes, or --set {name}={'*'.join(names)} if "
                "flat is meant"
            )
