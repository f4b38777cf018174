"""Finds the chain of cast instructions that turns one dtype into another on a target."""

from __future__ import annotations

from pypto_ir.dialects.tile.conversions import CASTS
from pypto_ir.dialects.tile.rules import route
from pypto_ir.target import DType, Target

_FLOATS = {
    DType.FP32: (24, 128),
    DType.BF16: (8, 128),
    DType.FP16: (11, 16),
    DType.HF8: (4, 16),
    DType.FP8E4M3FN: (4, 9),
    DType.FP8E5M2: (3, 16),
    DType.FP8E8M0: (1, 128),
    DType.FP4E2M1: (2, 3),
    DType.FP4E1M2: (3, 1),
}
"""The significant bits of each format, and the power of two that its numbers stay below."""


def _reach(dtype: DType) -> tuple[int, ...]:
    """Return a dtype's precision, its range, whether it is signed, and whether it has fractions."""
    bits = dtype.width - dtype.is_signed()
    is_signed = not dtype.is_unsigned() and dtype is not DType.FP8E8M0
    return *_FLOATS.get(dtype, (bits, bits)), is_signed, dtype.is_float()


def cast_chain(target: Target, source: DType, wanted: DType) -> list[DType]:
    """Return the dtype after each cast. None of them loses a value that both ends can hold.

    Without such a chain this is the direct cast, which the target's rules then refuse.
    """
    needed = list(map(min, _reach(source), _reach(wanted)))
    lossless = [it for it in DType if all(has >= least for has, least in zip(_reach(it), needed, strict=True))]
    lossless.sort(key=lambda it: (not it.is_float(), it.width != source.width))
    table = {start: tuple(it for it in lossless if it in ends) for start, ends in CASTS[target.name].items()}
    chain = route(table, source, wanted)
    return [wanted] if chain is None else chain
