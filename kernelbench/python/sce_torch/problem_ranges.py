"""A problem file's `size_ranges`, its bands, and the sizes at which a band is tuned and checked."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sce_torch.problem_text import ProblemError

Sizes = dict[str, Any]  # A value for each name of size_ranges.

MOST_SYMBOLS, MOST_BANDS, MOST_SIZE, MOST_PRODUCT = 16, 20, 2**31 - 1, 2**48
BAND_FACTOR = 8
_PROBES = 400
_FORM = 'size_ranges = {"batch": range(1, 65), "scale": float}'


class Ranges:
    """`variables` are the file's globals. Raises ProblemError."""

    def __init__(self, variables: dict[str, Any], origin: str) -> None:
        given = variables["size_ranges"]
        if not isinstance(given, dict) or not 0 < len(given) <= MOST_SYMBOLS:
            raise ProblemError(
                f"{origin}: size_ranges must name 1 to {MOST_SYMBOLS} globals, as in `{_FORM}`"
            )
        for name, values in given.items():
            if cause := _fault(values, variables.get(name)):
                raise ProblemError(f"{origin}: size_ranges[{name!r}] {cause}")
        self.whole: dict[str, range] = {n: v for n, v in given.items() if v is not float}
        self.own: Sizes = {
            n: variables[n] if n in self.whole else float(variables[n]) for n in given
        }
        # For `sce optimize`, whose callers give every size. It cannot be exported.
        self.are_read_in_forward: bool = variables.get("_sce_reads_sizes", False)
        largest = min(math.prod(values[-1] for values in self.whole.values()), MOST_PRODUCT)
        powers = itertools.takewhile(largest.__gt__, (BAND_FACTOR**n for n in itertools.count(1)))
        products = variables.get("size_products", [*powers, largest])
        is_list = isinstance(products, list | tuple) and 0 < len(products) <= MOST_BANDS
        if not is_list or any(type(n) is not int or not 0 < n <= MOST_PRODUCT for n in products):
            raise ProblemError(
                f"{origin}: size_products must list 1 to {MOST_BANDS} whole numbers up to 2**48"
            )
        smallest = math.prod(values[0] for values in self.whole.values())
        self.products: list[int] = sorted({n for n in products if n >= smallest})
        if not self.products or self.product(self.own) > self.products[-1]:
            raise ProblemError(f"{origin}: its own sizes exceed size_products; add a larger one")

    def product(self, sizes: Sizes) -> int:
        return math.prod(sizes[name] for name in self.whole)


def _fault(values: Any, own: Any) -> str:
    if type(own) not in ((int, float) if values is float else (int,)):
        return "names no global that is such a number; define it at the top of the file"
    if values is float:
        return ""
    if not isinstance(values, range) or len(values[:2]) < 2:
        return f"must be `float` or a range of several sizes, as in `{_FORM}`"
    if values.step < 0 or values[0] < 1 or values[-1] > MOST_SIZE or values[0] % values.step:
        return "must rise from a positive multiple of its step to less than 2**31"
    return "" if own in values else f"lacks the file's own value, {own}; change one of them"


class Band:
    """The sizes whose product is at most `most_product`. Without that, it is the last band.

    It is tuned for those that no earlier band takes.
    """

    def __init__(self, ranges: Ranges, most_product: int | None) -> None:
        self.ranges, self.most_product = ranges, most_product or ranges.products[-1]
        self._least: Sizes = ranges.own | {n: values[0] for n, values in ranges.whole.items()}
        self.whole = {name: self._room(self._least, name) for name in ranges.whole}
        before = max((n for n in ranges.products if n < self.most_product), default=0)
        is_own = most_product is None or before < ranges.product(ranges.own) <= most_product
        middle = min(math.isqrt(2 * max(before, 1) * self.most_product), self.most_product)
        self.hints = ranges.own if is_own else self._grown(middle)

    def samples(self, conditions: Sequence[Callable[[Sizes], bool]], near: set[int]) -> list[Sizes]:
        """The hints, the ends of the ranges, ragged sizes, and a size that fails each condition.

        `near` are numbers around which a condition may turn.
        """
        generator = random.Random(1)
        samples = [self.hints, self._least, self._ragged(BAND_FACTOR**2 * 5)]
        samples.append(self._ragged(self.most_product))
        samples += [self._least | {name: values[-1]} for name, values in self.whole.items()]
        probes = sorted(self._probes(generator, near), key=self.ranges.product)
        for condition in conditions:
            if all(map(condition, samples)):
                samples += itertools.islice(itertools.filterfalse(condition, probes), 1)
        for sample in samples[2:]:
            for name in self.ranges.own.keys() - self.whole.keys():
                sample[name] = (self.ranges.own[name] or 1.0) * 0.75
        return [*{repr(sample): sample for sample in samples}.values()]

    def _room(self, sizes: Sizes, name: str) -> range:
        """The values that it may have beside the others of `sizes`."""
        values, others = self.ranges.whole[name], self.ranges.product(sizes) // sizes[name]
        return range(values[0], min(values[-1], self.most_product // others) + 1, values.step)

    def _grown(self, product: int) -> Sizes:
        """Doubles the size that has come the least far through its range, as often as fits."""
        sizes = dict(self._least)

        def progress(name: str) -> float:
            values = self.ranges.whole[name]
            return math.log(2 * sizes[name] / values[0], values[-1] / values[0])

        while 2 * self.ranges.product(sizes) <= product and (
            names := [name for name, values in self.whole.items() if 2 * sizes[name] in values]
        ):
            sizes[min(names, key=progress)] *= 2
        return sizes

    def _ragged(self, product: int) -> Sizes:
        """Odd multiples of the steps, which fill no tile."""
        sizes = self._grown(min(product, self.most_product))
        for name, values in self.whole.items():
            sizes[name] = max(values[0], (sizes[name] * 5 // 6 // values.step | 1) * values.step)
        return sizes if self.ranges.product(sizes) <= self.most_product else dict(self._least)

    def _probes(self, generator: random.Random, near: set[int]) -> Iterator[Sizes]:
        for _ in range(_PROBES):
            sizes = dict(self._least)
            for name in generator.sample([*self.whole], len(self.whole)):
                values = self._room(sizes, name)
                turns = [n + d for n in (*sorted(near), *sizes.values()) for d in (-1, 0, 1)]
                anywhere = values[int(len(values) ** generator.random()) - 1]
                choices = [n for n in turns if type(n) is int and n in values] + [values[-1]]
                sizes[name] = generator.choice([anywhere, generator.choice(choices)])
            yield sizes
