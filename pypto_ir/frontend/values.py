"""What an expression can stand for while a kernel is translated.

A value is a Python object (a constant), a `Scalar`, a bare `SSAValue` (a tile, a tensor, ...), a tuple of values, or
a `Compound`.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from numbers import Integral, Real
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from pypto_ir.diagnostics.misuse import KernelTypeError
from pypto_ir.target import Core, DType

Value = Any


class Refusal(Exception):
    """Raised for a wrong kernel. The message reads "cause; fix", and the translator adds the source location."""


class Unbound(Enum):
    UNBOUND = "unbound"


UNBOUND = Unbound.UNBOUND


@dataclass(frozen=True, slots=True)
class Scalar:
    """A number on the scalar unit. In the IR every integer is an `index`, and a bool is an `i1`."""

    ssa: SSAValue
    dtype: DType
    known: int | float | None = None
    """The value of a constant that has an explicit dtype."""


@dataclass(frozen=True, slots=True)
class Compound:
    """A value made of several parts. Two of the same class and `form` merge part by part."""

    form: Any
    parts: tuple[Value, ...]

    NOUN = "compound value"

    def attribute(self, name: str) -> Value:
        raise Refusal(f"a {self.NOUN} has no attribute `{name}`; remove it")


class Record(Compound):
    """A tuple whose `form` names its elements."""

    NOUN = "named tuple"

    def attribute(self, name: str) -> Value:
        if name not in self.form:
            raise Refusal(f"there is no field `{name}`; use one of {', '.join(self.form)}")
        return self.parts[self.form.index(name)]


class TileTable(tuple[Value, ...]):
    """A tuple of tiles, with the copies of their descriptors that a run-time index reads on the device."""

    copies: tuple[Value, ...]

    @classmethod
    def of(cls, tiles: Sequence[Value], copies: Sequence[Value]) -> TileTable:
        table = cls(tiles)
        table.copies = tuple(copies)
        return table


class Range(Compound):
    """The range of a `for` loop. `parts` are the start, the stop and the step."""

    NOUN = "range"


def range_bounds(given: Sequence[Value]) -> tuple[Value, ...]:
    """Return the start, the stop and the step, from the arguments of a call like `range`."""
    if not 1 <= len(given) <= 3:
        raise Refusal(f"there are {len(given)} arguments; pass (stop), (start, stop) or (start, stop, step)")
    return (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]


def check_step(step: Value) -> None:
    if is_constant(step) and constant(step) == 0:
        raise Refusal("the step is 0, so the loop would never end; give another step")


@dataclass(frozen=True, slots=True)
class PerCore:
    """What a name holds after sections have given it different values on the two kinds of core."""

    cube: Value
    vector: Value


def on_core(value: Value, core: Core) -> Value:
    if type(value) is PerCore:
        return value.cube if core is Core.cube else value.vector
    return value


@dataclass(frozen=True)
class Conflict:
    """What a name holds where paths with irreconcilable values meet. Only reading it is an error."""

    first: str
    second: str


class Call(NamedTuple):
    node: ast.Call
    args: tuple[Value, ...]
    kwargs: dict[str, Value]


@dataclass(frozen=True)
class Intrinsic:
    """A name of the language, such as `system.sync_src`. The translator decides what calling it means."""

    name: str

    def __call__(self, *args: object, **kwargs: object) -> Any:
        raise KernelTypeError(f"`{self.name}` only has a meaning in a kernel; call it in a @pl.jit function")

    def translate_call(self, translator: Any, call: Call) -> Value:
        return translator.call_named(self.name, call)


@dataclass(frozen=True)
class Section:
    """The value of `pl.section_cube()` or `pl.section_vector()`, for a `with` statement."""

    core: Core


_PLAIN: frozenset[type] = frozenset({int, float, bool, str, type(None), Intrinsic})


def from_python(value: object) -> Value:
    """Convert a Python object to a front-end value: lists become tuples, and NumPy's numbers Python's."""
    kind = type(value)
    if kind in _PLAIN or isinstance(value, Enum):
        return value
    if type(value) is list or type(value) is tuple:
        return tuple(map(from_python, value))
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value)
    if kind.__module__ == "numpy" and kind.__name__ == "bool":
        return bool(value)
    return value


def has_type(value: Value, *kinds: type) -> bool:
    return isinstance(value, SSAValue) and isinstance(value.type, kinds)


def is_constant(value: Value) -> bool:
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    if isinstance(value, Scalar):
        return value.known is not None
    return not isinstance(value, SSAValue | Compound)


def constant(value: Value, what: str = "this value") -> Any:
    """Return the Python object that a value is at compile time."""
    if not is_constant(value):
        raise Refusal(
            f"{what} must be known at compile time, but is {describe(value)}; "
            "compute it from constants that no loop or run-time branch assigns"
        )
    if isinstance(value, tuple) and not hasattr(value, "_fields"):
        return tuple(map(constant, value))
    return value.known if isinstance(value, Scalar) else value


def describe(value: Value) -> str:
    """Describe a value as a noun phrase, for messages."""
    if isinstance(value, Scalar):
        return f"a run-time {value.dtype} scalar"
    if isinstance(value, SSAValue):
        return f"a {getattr(value.type, 'NOUN', 'value')} ({value.type})"
    if isinstance(value, Compound):
        return f"a {value.NOUN}"
    if isinstance(value, tuple):
        return f"a list of {len(value)}" + ("" if is_constant(value) else " with run-time elements")
    if isinstance(value, Enum):
        return f"{type(value).__name__}.{value.name}"
    if value is None or (isinstance(value, int | float) and abs(value) < 1e30):
        return repr(value)
    if isinstance(value, str):
        return repr(value[:40])
    return getattr(value, "description", None) or f"a Python {type(value).__name__}"
