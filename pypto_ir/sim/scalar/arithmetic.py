"""Scalars as the scalar unit holds them, and the routines that compute with them.

A scalar is one word. An integer is the signed value of its bits, except `i1`, which is 0 or 1. A float is the bits of
the double that equals it.
"""

from __future__ import annotations

import ctypes
from functools import cache

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerType, bf16, f16, f32, f64
from xdsl.ir import Attribute, Block, Operation

from pypto_ir.sim.llvm.cache import source_digest
from pypto_ir.sim.llvm.jit import host, machine_code
from pypto_ir.sim.llvm.subset import bits_of, float_of

FLOATS = frozenset({f16, bf16, f32, f64})
_ROUTINE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)
_routines: dict[object, int] = {}


def width_of(kind: Attribute | None) -> int | None:
    """Return the bits of an integer type that fits a word, and None for any other type."""
    if isinstance(kind, IndexType):
        return 64
    return kind.bitwidth if isinstance(kind, IntegerType) and 0 < kind.bitwidth <= 64 else None


def is_scalar(kind: Attribute) -> bool:
    return bool(width_of(kind)) or kind in FLOATS


def wrap(value: int, width: int) -> int:
    if width == 1:
        return value & 1
    half = 1 << (width - 1)
    return (value + half) % (half << 1) - half


def routine(op: Operation) -> int | None:
    """Return the address of the native function for an `arith` op on scalars, or None for any other op."""
    key = op.name, *op.operand_types, None, *op.result_types, *op.properties.values()
    if key not in _routines:
        if not op.name.startswith("arith.") or not all(map(is_scalar, (*op.operand_types, *op.result_types))):
            return None

        def generate() -> str:
            from pypto_ir.sim.native.routines import routine_text  # only a cold cache needs it

            return routine_text(op, host().has_half)

        name = f"{' '.join(map(str, key))} {source_digest('native', 'native/ops', 'numerics')}"
        try:
            _routines[key] = machine_code(name, generate).address()
        except NotImplementedError:
            return None
    return _routines[key]


@cache
def routine_of(kind: type[Operation], result: Attribute, *operands: Attribute) -> int:
    address = routine(kind.create(operands=Block(arg_types=operands).args, result_types=[result]))
    assert address is not None
    return address


def to_word(kind: Attribute, value: float) -> int:
    """Bring a number from outside the scalar unit into the form that `kind` is held in."""
    if width := width_of(kind):
        return wrap(int(value), width)
    word = ctypes.c_int64(bits_of(float(value)))
    if kind != f64:
        _ROUTINE(routine_of(arith.TruncFOp, kind, f64))(ctypes.byref(word), ctypes.byref(word), None, None)
    return word.value


def from_word(kind: Attribute, word: int) -> float:
    return float_of(word) if kind in FLOATS else word
