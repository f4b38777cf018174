"""Congruences, which give an integer's value or its remainder by some modulus, and what ops do to them."""

from __future__ import annotations

from math import gcd
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation

from pypto_ir.dialects.canonicalization.arithmetic import INTEGER_OPS, SIGNED_COMPARISONS, truncating_division


class Congruence(NamedTuple):
    """The integers `value + k * modulus`. A modulus of 0 leaves exactly `value`."""

    value: int
    modulus: int = 0

    def reduced(self, modulus: int) -> Congruence:
        return _congruence(self.value, gcd(self.modulus, modulus))

    def plus(self, other: Congruence) -> Congruence:
        return _congruence(self.value + other.value, gcd(self.modulus, other.modulus))

    def times(self, other: Congruence) -> Congruence:
        modulus = gcd(self.modulus * other.modulus, self.modulus * other.value, other.modulus * self.value)
        return _congruence(self.value * other.value, modulus)

    def join(self, other: Congruence) -> Congruence:
        return self.reduced(gcd(other.modulus, self.value - other.value))


UNKNOWN = Congruence(0, 1)
_INT64 = range(-(1 << 63), 1 << 63)


def _congruence(value: int, modulus: int) -> Congruence:
    return Congruence(value % modulus, modulus) if modulus else Congruence(value)


FOLDABLE: tuple[type[Operation], ...] = (*INTEGER_OPS, arith.CmpiOp)


def low_bits_modulus(mask: int | None) -> int | None:
    """Return the `m` for which `x & mask` is `x mod m`."""
    return mask + 1 if mask is not None and mask > 0 and mask & (mask + 1) == 0 else None


def fold(op: Operation, lhs: Congruence, rhs: Congruence, natural: bool) -> list[Congruence]:
    """Return the possible results of a binary op. `natural` says that `lhs` is not negative."""
    if isinstance(op, arith.DivSIOp | arith.RemSIOp):
        return _divide(isinstance(op, arith.RemSIOp), lhs, rhs, natural)
    result = _fold_total(op, lhs, rhs)
    if result.value not in _INT64 or result.modulus not in _INT64:
        return [UNKNOWN]  # the machine wraps it, and repeated squaring would grow without bound
    return [Congruence(result.value & 1) if op.results[0].type == i1 and not result.modulus else result]


def _fold_total(op: Operation, lhs: Congruence, rhs: Congruence) -> Congruence:
    if isinstance(op, arith.AddiOp | arith.SubiOp):
        return lhs.plus(rhs if isinstance(op, arith.AddiOp) else Congruence(-rhs.value, rhs.modulus))
    if isinstance(op, arith.MuliOp):
        return lhs.times(rhs)
    if rhs.modulus:
        return UNKNOWN
    if lhs.modulus:
        period = low_bits_modulus(rhs.value) if isinstance(op, arith.AndIOp) else None
        return Congruence(lhs.value % period) if period and lhs.modulus % period == 0 else UNKNOWN
    if isinstance(op, arith.CmpiOp):
        predicate = op.predicate.value.data
        is_modelled = predicate < 2 or (predicate < len(SIGNED_COMPARISONS) and op.lhs.type != i1)
        return Congruence(int(SIGNED_COMPARISONS[predicate](lhs.value, rhs.value))) if is_modelled else UNKNOWN
    return Congruence(INTEGER_OPS[type(op)](lhs.value, rhs.value))


def _divide(is_remainder: bool, lhs: Congruence, rhs: Congruence, natural: bool) -> list[Congruence]:
    divisor = rhs.value
    if rhs.modulus or divisor <= 0 or lhs.modulus % divisor:
        return [UNKNOWN]
    if not lhs.modulus:
        quotient = truncating_division(lhs.value, divisor)
        return [Congruence(lhs.value - quotient * divisor if is_remainder else quotient)]
    quotient, remainder = divmod(lhs.value, divisor)
    # Division truncates, so a negative dividend's quotient is one higher.
    corrections = (0,) if natural or not remainder else (0, 1)
    if is_remainder:
        return [Congruence(remainder - correction * divisor) for correction in corrections]
    return [_congruence(quotient + correction, lhs.modulus // divisor) for correction in corrections]
