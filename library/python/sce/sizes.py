"""The sizes of a captured graph that vary from call to call, as the size_ranges of a problem."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import sympy
import torch
import torch.nn.functional as F
from torch import fx
from torch.utils._sympy.functions import Max
from torch.utils._sympy.printers import PythonPrinter

from sce.errors import SceError

# The attribute of an argument that gives, for some of its dimensions, a key and the user's range.
DECLARED = "_sce_ranges"
_BAND_FACTOR, _LEAST_RANGE = 8, 64


def number_in(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) else value


class Sizes:
    """Made from one call. Symbols that are equal in it are taken to be one size, unless the user
    has told them apart. `floats` are the positions of the floats that change. Raises SceError."""

    def __init__(self, graph: fx.Graph, inputs: Sequence[Any], floats: Sequence[int]) -> None:
        self.ranges: list[range] = []
        self._floats = floats
        self._places = list(_places(graph, floats))
        self._texts: dict[sympy.Symbol, str] = {}
        self._readers: list[tuple[int, str, int]] = []  # Of each range's value.
        keys: list[Any] = []
        fixed, limits = _spatial_symbols(graph), _table_rows(graph)
        self.is_declared = any(hasattr(each, DECLARED) for each in inputs)
        for place, symbolic in self._places:
            symbol, value = symbolic.node.expr, _read(inputs, *place)
            if not symbol.is_Symbol or symbol in self._texts:
                continue
            if symbol in fixed or value < 2:
                self._texts[symbol] = str(value)
                continue
            declared = getattr(inputs[place[0]], DECLARED, {}) if place[1] == "size" else {}
            leads = place[1:] == ("size", 0)
            key, wanted = declared.get(place[2], ((value, leads), range(2, _reach(value) + 1)))
            # A mask is one longer than the cache before the step.
            near = [(value - step, False) for step in (1, -1) if not (leads or declared)]
            key = next((each for each in (key, *near) if each in keys), key)
            if key not in keys:
                keys.append(key)
                self.ranges.append(wanted)
                self._readers.append(place)
            number = keys.index(key)
            offset = value - _read(inputs, *self._readers[number])
            known = symbolic.node.shape_env.var_to_range[symbol]
            rows = [n for n in limits.get(symbol, ()) if n >= value and not self.is_declared]
            least, most = max(known.lower, 2), min(known.upper, *rows, wanted[-1] + offset)
            self.ranges[number] = _within(
                self.ranges[number], int(least) - offset, int(most) - offset
            )
            self._texts[symbol] = f"(size{number} + {offset})" if offset else f"size{number}"
        self.names = [f"size{number}" for number in range(len(keys) + len(floats))]
        self.own = self._values(inputs)
        if not self.names or any(len(each) < 2 for each in self.ranges):
            raise SceError("none of its sizes can vary")
        largest = math.prod(each[-1] for each in self.ranges)
        powers = (_BAND_FACTOR**exponent for exponent in itertools.count(1))
        products = [*itertools.takewhile(largest.__gt__, powers), largest]
        smallest = math.prod(each[0] for each in self.ranges)
        self.products = [product for product in products if product >= smallest]
        self._above = 0
        self.band = next(
            i for i, most in enumerate(self.products) if most >= self._product(self.own)
        )
        if not self.is_declared:  # The other bands are searched when a call needs one.
            self._above = [0, *self.products][self.band]
            self.products, self.band = [self.products[self.band]], 0
        checks = [self.spelled(symbolic) for _, symbolic in self._places]
        self._expected = eval(f"lambda {', '.join(self.names)}: [{', '.join(checks)}]")

    @property
    def identity(self) -> Any:
        return [repr(self.ranges), len(self._floats), self.products]

    def text(self) -> str:
        kinds = [*map(repr, self.ranges), *["float"] * len(self._floats)]
        pairs = ", ".join(map('"{}": {}'.format, self.names, kinds))
        lines = [f"{name} = {value!r}" for name, value in zip(self.names, self.own, strict=True)]
        return "\n".join([*lines, f"size_ranges = {{{pairs}}}", f"size_products = {self.products}"])

    def name_of_float(self, position: int) -> str:
        return self.names[len(self.ranges) + self._floats.index(position)]

    def spelled(self, value: Any) -> str:
        """An integer, a SymInt or an expression over the graph's symbols. Raises SceError."""
        expression = self.expression(value)
        if not expression.free_symbols <= self._texts.keys():
            raise SceError(f"no argument tells its size {expression}")
        printer: Any = PythonPrinter()
        printer._print_Symbol = self._texts.__getitem__
        return str(printer.doprint(expression))

    def expression(self, value: Any) -> Any:
        expression = value.node.expr if isinstance(value, torch.SymInt) else sympy.sympify(value)
        return expression.replace(Max, lambda *a: a[-1] if a[:-1] == (1,) else Max(*a))

    def of(self, inputs: Sequence[Any]) -> list[Any] | None:
        """Their values in a call, unless that is for other kernels."""
        values = self._values(inputs)
        fits = all(map(range.__contains__, self.ranges, values))
        fits = fits and self._above < self._product(values) <= self.products[-1]
        found = [_read(inputs, *place) for place, _ in self._places]
        return values if fits and found == self._expected(*values) else None

    def _values(self, inputs: Sequence[Any]) -> list[Any]:
        floats = [float(number_in(inputs[position])) for position in self._floats]
        return [_read(inputs, *place) for place in self._readers] + floats

    def _product(self, values: Sequence[Any]) -> int:
        return math.prod(values[: len(self.ranges)])


def _places(graph: fx.Graph, floats: Sequence[int]) -> Iterator[tuple[tuple[int, str, int], Any]]:
    """Where each symbolic integer is among the inputs: shapes, then strides, then numbers."""
    examples = [node.meta.get("example_value") for node in graph.find_nodes(op="placeholder")]
    for kind in ("size", "stride", "number"):
        for position, example in enumerate(examples):
            if position not in floats and isinstance(example, torch.Tensor) != (kind == "number"):
                values = [example] if kind == "number" else getattr(example, kind)()
                for dim, value in enumerate(values):
                    if isinstance(value, torch.SymInt) and value.node.expr.free_symbols:
                        yield (position, kind, dim), value


def _read(inputs: Sequence[Any], position: int, kind: str, dim: int) -> int:
    return inputs[position] if kind == "number" else getattr(inputs[position], kind)(dim)


def _reach(value: int) -> int:
    """A range goes well past what has been seen, but not so far that the judge cannot follow."""
    most = _LEAST_RANGE
    while most < 2 * value:
        most *= _BAND_FACTOR
    return most


def _within(values: range, least: int, most: int) -> range:
    start = max(values.start, least + -least % values.step)
    return range(start, min(values.stop, most + 1), values.step)


def _symbols(sizes: Sequence[Any]) -> set[sympy.Symbol]:
    return {s for n in sizes if isinstance(n, torch.SymInt) for s in n.node.expr.free_symbols}


def _spatial_symbols(graph: fx.Graph) -> set[sympy.Symbol]:
    """Kernels that slide a window are made for one size of image."""
    symbols: set[sympy.Symbol] = set()
    for node in graph.nodes:
        name = getattr(node.target, "__name__", "")
        if (name.startswith("conv") or "pool" in name) and node.all_input_nodes:
            image = node.all_input_nodes[0].meta.get("example_value")
            symbols |= _symbols(getattr(image, "shape", ())[1:])
    return symbols


def _table_rows(graph: fx.Graph) -> dict[sympy.Symbol, list[int]]:
    """A sequence is no longer than its table of positions, of which a few rows may be reserved."""
    limits: dict[sympy.Symbol, list[int]] = {}
    for node in graph.find_nodes(op="call_function", target=F.embedding):
        indices, table = (each.meta["example_value"] for each in node.all_input_nodes[:2])
        for symbol in _symbols(indices.shape[-1:]):
            if isinstance(rows := table.shape[0], int):
                limits.setdefault(symbol, []).append(1 << rows.bit_length() - 1)
    return limits
