"""Scalar arithmetic as the device's C does it, on Python numbers.

An integer is held as the signed value of its bits, except `i1`, which is 0 or 1. A float is held rounded to its type.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from ctypes import c_float
from functools import partial

from xdsl.dialects.builtin import IndexType, IntegerType, bf16, f16, f32, f64
from xdsl.ir import Attribute

from pypto_ir.sim.semantics import Fault

_DOUBLE_DIGITS = 53


def width_of(kind: Attribute) -> int | None:
    """The bits of an integer type; None for any other type."""
    if isinstance(kind, IndexType):
        return 64
    return kind.bitwidth if isinstance(kind, IntegerType) and kind.bitwidth > 0 else None


def wrap(value: int, width: int) -> int:
    if width == 1:
        return value & 1
    half = 1 << (width - 1)
    return (value + half) % (half << 1) - half


def divisor(value: int) -> int:
    if not value:
        raise Fault("invalid", "integer division by zero; test the divisor first")
    return value


def quotient(a: int, b: int) -> int:
    return a // divisor(b) if (a < 0) == (b < 0) else -(-a // divisor(b))


def remainder(a: int, b: int) -> int:
    return a - b * quotient(a, b)


def divide(a: float, b: float) -> float:
    if b:
        return a / b
    return math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1, b)


def _signed_zero_order(value: float) -> tuple[float, float]:
    return value, math.copysign(1, value)


def extreme(pick: Callable[..., float], a: float, b: float, nan_wins: bool) -> float:
    if a != a or b != b:
        return math.nan if nan_wins else b if a != a else a
    return pick(a, b, key=_signed_zero_order)


def truncate(value: float, least: int, most: int) -> int:
    """C leaves a float outside the integer's range undefined. It saturates here, and NaN gives 0."""
    return 0 if value != value else int(max(least, min(most, value)))


def sticky(value: int) -> float:
    """A double that rounds to a narrower float just as the integer itself would."""
    excess = max(0, abs(value).bit_length() - _DOUBLE_DIGITS)
    kept, dropped = divmod(abs(value), 1 << excess)
    return math.copysign((kept | bool(dropped)) << excess, value)


def _round(digits: int, top_exponent: int, value: float) -> float:
    if not value or not math.isfinite(value):
        return float(value)
    limit = 2.0**top_exponent
    size = min(abs(value), limit)
    unit = max(math.frexp(size)[1], 3 - top_exponent) - digits
    size = math.ldexp(round(math.ldexp(size, -unit)), unit)
    return math.copysign(size if size < limit else math.inf, value)


def _round_f32(value: float) -> float:
    return c_float(value).value


ROUNDINGS: dict[Attribute, Callable[[float], float]] = {
    f16: partial(_round, 11, 16),
    bf16: partial(_round, 8, 128),
    f32: _round_f32,
    f64: float,
}
"""To the nearest value of each float type, ties to even."""

# A bf16 is the upper half of an f32.
_PACKINGS: dict[Attribute, tuple[str, int]] = {f16: ("<e", 0), bf16: ("<f", 16), f32: ("<f", 0), f64: ("<d", 0)}


def reinterpret(source: Attribute, result: Attribute, value: float) -> float:
    if source in _PACKINGS:
        code, shift = _PACKINGS[source]
        value = int.from_bytes(struct.pack(code, value), "little", signed=True) >> shift
    if result not in _PACKINGS:
        return value
    code, shift = _PACKINGS[result]
    return float(struct.unpack(code, (int(value) << shift).to_bytes(struct.calcsize(code), "little", signed=True))[0])


def conversion_to(kind: Attribute) -> Callable[[float], float]:
    """What brings a number from outside the scalar unit into the form that `kind` is held in."""
    width = width_of(kind)
    return ROUNDINGS[kind] if width is None else lambda value: wrap(int(value), width)
