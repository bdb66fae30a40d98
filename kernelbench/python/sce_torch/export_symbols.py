"""Runs a problem with PyTorch's symbols for the sizes that vary, and notes what the run assumed."""

import math
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import sympy
import torch
import torch.nn.functional as F
from torch._dynamo.source import ConstantSource
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, DimDynamic, ShapeEnv
from torch.utils import _pytree as pytree
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from sce_torch.export_formulas import SYMBOLIC, Formulas
from sce_torch.problem_instance import Instance
from sce_torch.problem_modes import Override
from sce_torch.problem_ranges import Band, Sizes
from sce_torch.problem_text import Refusal

_TAKING_CONSTANTS = {F.layer_norm, F.group_norm, F.rms_norm, F.scaled_dot_product_attention}
_TAKING_CONSTANTS |= {torch.layer_norm, torch.group_norm, torch.rms_norm}


def _keeping_symbols(plain: Any, symbolic: Callable[..., Any]) -> type:
    """Stands for a built-in that would turn a symbol into a number, as `int(rows)` does."""

    class StandIn(type):
        def __call__(cls, *given: Any, **named: Any) -> Any:
            has_symbol = any(isinstance(each, SYMBOLIC) for each in given)
            return (symbolic if has_symbol else plain)(*given, **named)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value.node.hint if isinstance(value, SYMBOLIC) else value, plain)

    return StandIn(plain.__name__, (), {})


# For references, which are given their sizes as numbers of any type.
_KEEPING_SYMBOLS = {
    "int": _keeping_symbols(int, torch.sym_int),
    "float": _keeping_symbols(float, torch.sym_float),
    "min": _keeping_symbols(min, torch.sym_min),
    "max": _keeping_symbols(max, torch.sym_max),
}


class Symbols:
    """`instance` is the given one, with symbols in its arguments. There are none in a problem
    without size_ranges, or unless `symbolic`."""

    def __init__(self, instance: Instance, symbolic: bool = True) -> None:
        self.instance, self.formulas = instance, Formulas()
        self.names: list[str] = []
        self.numbers: list[Any] = []  # The symbolic ones that forward() is given or may read.
        self.shapes: ShapeEnv | None = None
        self._band = instance.problem.band if symbolic else None
        self._values: Sizes = {}
        self._guards_seen = 0
        self._bounds: dict[sympy.Symbol, Any] = {}
        if self._band is None:
            return
        problem, self.names = instance.problem, [*self._band.hints]
        self.shapes = ShapeEnv(duck_shape=False, allow_scalar_outputs=False)
        self._create(self._band, self.shapes)
        fakes = FakeTensorMode(allow_non_fake_inputs=True, shape_env=self.shapes)
        with mock.patch.dict(vars(problem.module), self._values), self._watching(), fakes:
            arguments = problem.make_inputs("cpu")
        self.instance = Instance(problem, instance.model, arguments)
        self.instance.effects = instance.effects
        leaves = pytree.tree_leaves([self._values, arguments])
        self.numbers = [*{id(n): n for n in leaves if isinstance(n, SYMBOLIC)}.values()]
        if not self._band.ranges.are_read_in_forward:
            given = [getattr(leaf, "shape", [leaf]) for leaf in pytree.tree_leaves(arguments)]
            with problem.blame("get_inputs()"):
                self.recovered([(value, "") for values in given for value in values])

    @contextmanager
    def running(self) -> Iterator[None]:
        """What forward() is called under. An export learns the sizes only from its arguments."""
        problem = self.instance.problem
        if self._band is None:
            yield
            return
        variables = vars(problem.module)
        with mock.patch.dict(variables, self._values), self._watching():
            if self._band.ranges.are_read_in_forward:
                variables.update(_KEEPING_SYMBOLS | variables)
            else:
                for name in self.names:
                    del variables[name]
            try:
                with _Calls(self.formulas.tagged, self._require_unpinned):
                    yield
            except NameError as error:
                if error.name not in self.names:
                    raise
                cause = f"it reads the global `{error.name}`; take that from a shape or an argument"
                raise Refusal(cause).with_traceback(error.__traceback__) from None

    def recovered(self, given: list[tuple[Any, str]]) -> list[str]:
        """The Python for each symbol's value, from numbers and the Python that gives each."""
        texts = []
        for name, (symbol, step) in zip(self.names, self.formulas.symbols, strict=True):
            for value, text in given:
                if isinstance(value, SYMBOLIC) and value.node.expr.free_symbols == {symbol}:
                    rest, factor = value.node.expr.subs(symbol, 0), value.node.expr.coeff(symbol)
                    if value.node.expr == step * symbol:
                        texts.append(text if symbol.is_integer else f"float({text})")
                        break
                    if symbol.is_integer and value.node.expr == factor * symbol + rest:
                        texts.append(f"({text} - {rest}) // {factor} * {step}")
                        break
            else:
                raise Refusal(
                    f"no argument or shape tells `{name}` of size_ranges; use it in get_inputs()"
                )
        return texts

    def described(self) -> dict[str, Any]:
        """The graph's field `ranges`, once it is traced. Raises Refusal."""
        if self._band is None or self.shapes is None:
            return {}
        self._require_unpinned()
        # PyTorch's operators choose between ways to the same result, which the judge confirms.
        guards = [guard.expr for guard in self.shapes.guards]
        conditions = [self._condition(each) for each in guards]
        for name, values in self._band.whole.items():  # PyTorch takes no symbol to be one.
            conditions.append(self._beside_others(name, values[0]))
        near = {abs(int(n)) for each in guards for n in each.atoms(sympy.Integer)}
        band, symbols = self._band, []
        for name, hint in band.hints.items():
            symbols.append({"name": name, "hint": _bits(hint), "is_real": name not in band.whole})
            if name in band.whole:
                values = band.whole[name]
                symbols[-1] |= {"least": values[0], "most": values[-1], "divisor": values.step}
        samples = [
            {"values": [*map(_bits, sizes.values())], "sizes": sizes}
            for sizes in band.samples(conditions, near)
        ]
        fields = {"most_product": band.most_product, "symbols": symbols, "samples": samples}
        return {"ranges": fields}

    def _create(self, band: Band, shapes: ShapeEnv) -> None:
        """They are traced at different primes, so that no two sizes are equal by chance."""
        taken: set[int] = set()
        for name, own in band.ranges.own.items():
            source, values = ConstantSource(name), band.ranges.whole.get(name)
            if values is None:
                symbol = shapes.create_symbol(own, source, DimDynamic.DYNAMIC, positive=None)
                self._values[name] = shapes.create_symfloatnode(symbol, hint=own, source=source)
                self.formulas.symbols.append((symbol, 1))
                continue
            step = values.step
            least, most = values[0] // step, values[-1] // step
            around = [*range(own // step, own // step + 999), *range(own // step, 1, -1)[:999]]
            fitting = (n for n in around if max(least, 2) <= n <= most)
            hint = min(fitting, key=lambda n: (n in taken, not sympy.isprime(n), n < 5))
            taken.add(hint)
            symbol = shapes.create_symbol(hint, source, DimDynamic.DYNAMIC)
            if most > 2:
                shapes.constrain_symbol_range(symbol, max(least, 2), most)
            self._values[name] = shapes.create_symintnode(symbol, hint=hint) * step
            self.formulas.symbols.append((symbol, step))
            self._bounds[symbol] = ValueRanges(least, most)

    def _require_unpinned(self) -> None:
        assert self.shapes is not None
        new, self._guards_seen = self.shapes.guards[self._guards_seen :], len(self.shapes.guards)
        for name, (symbol, _) in zip(self.names, self.formulas.symbols, strict=True):
            is_read = not symbol.is_integer and any(
                g.expr.is_Equality and g.expr.has(symbol) for g in new
            )
            if is_read or symbol in self.shapes.replacements:
                raise Refusal(
                    f"it works only for some values of `{name}`, or needs it as a plain number; "
                    "take it out of size_ranges"
                )

    def _condition(self, guard: Any) -> Callable[[Sizes], bool]:
        names = [f"sizes[{name!r}]" for name in self.names]
        return eval(f"lambda sizes: {self.formulas.spelled(guard, names)}", dict(SYMPY_INTERP))

    def _beside_others(self, name: str, least: int) -> Callable[[Sizes], bool]:
        others = [each for each in self._band.whole if each != name] if self._band else []
        return lambda sizes: sizes[name] > 1 or least > 1 or any(sizes[n] == 1 for n in others)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        """Refuses a branch of the user's own that some sizes would not take."""
        decide, root = torch.SymBool.__bool__, math.sqrt

        def deciding(condition: Any) -> bool:
            outcome = decide(condition)
            package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
            if package not in ("torch", "sce_torch", *sys.stdlib_module_names):
                expression = condition.node._expr
                bounds = {
                    s: self._bounds.get(s, ValueRanges.unknown()) for s in expression.free_symbols
                }
                if not bound_sympy(expression, bounds).is_singleton():
                    text = self.formulas.spelled(expression, self.names)
                    raise Refusal(f"it branches on `{text}`; narrow size_ranges to one side of it")
            return outcome

        def sqrt(value: Any) -> Any:
            return value**0.5 if isinstance(value, SYMBOLIC) else root(value)

        with ExitStack() as stack:
            stack.enter_context(mock.patch.object(torch.SymBool, "__bool__", deciding))
            stack.enter_context(mock.patch.object(math, "sqrt", sqrt))
            yield


class _Calls(Override):
    """Gives an operator that takes only constants a float by which the symbol is found again.

    `check` runs after each call, so that what it raises has the user's line.
    """

    def __init__(self, tagged: dict[float, torch.SymFloat], check: Callable[[], None]) -> None:
        super().__init__()
        self._tagged, self._check = tagged, check

    def call(self, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        if func in _TAKING_CONSTANTS:
            args, kwargs = pytree.tree_map_only(torch.SymFloat, self._tag, (args, kwargs))
        if func in (F.max_pool1d, torch.max_pool1d):  # On a CPU it takes no symbols.
            return F.max_pool1d_with_indices(*args, **kwargs)[0]
        result = func(*args, **kwargs)
        self._check()
        return result

    def _tag(self, value: torch.SymFloat) -> float:
        tag = math.pi * (1 + len(self._tagged)) * 2**-20
        self._tagged[tag] = value
        return tag


def _bits(value: float) -> int:
    return value if isinstance(value, int) else struct.unpack("q", struct.pack("d", value))[0]
