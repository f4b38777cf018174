"""Registers, masks and scalars as LLVM values.

A register is a vector of integers as wide as its lanes, whatever its dtype. A mask is a vector of 256 bytes that are
0 or 1. An `index` is an i64, and an f16 or bf16 scalar is the f32 that equals it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from xdsl.dialects.builtin import IndexType, IntegerType, bf16, f16, f32, f64
from xdsl.ir import Attribute, Operation, SSAValue

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.vf.registers import REGISTER_BYTES, MaskType, RegisterType, UBPointerType, lane_bytes, lane_count
from pypto_ir.sim.llvm import arithmetic
from pypto_ir.sim.llvm.builder import (
    F32,
    F64,
    I1,
    I8,
    I64,
    Type,
    Value,
    constant,
    integer,
    like,
    vector,
    zero,
)
from pypto_ir.sim.native.memory import POINTER, UnifiedBuffer
from pypto_ir.sim.numerics.lanes import NumberBuilder
from pypto_ir.sim.registers import Saturation
from pypto_ir.target import DType

MASK = vector(I8, REGISTER_BYTES)
SCALAR_FLOATS: dict[Attribute, DType] = {f16: DType.FP16, bf16: DType.BF16, f32: DType.FP32}


class Unsupported(NotImplementedError):
    """Its text is what has no native form."""


def native_type(kind: Attribute) -> Type:
    if isinstance(kind, RegisterType):
        return vector(integer(8 * lane_bytes(kind.data)), lane_count(kind.data))
    if isinstance(kind, MaskType | UBPointerType):
        return MASK if isinstance(kind, MaskType) else POINTER
    if isinstance(kind, IndexType):
        return I64
    if isinstance(kind, IntegerType) and 0 < kind.width.data <= 64:
        return integer(kind.width.data)
    if kind in SCALAR_FLOATS or kind == f64:
        return F64 if kind == f64 else F32
    raise Unsupported(f"a value of type {kind}")


class RegisterBuilder(NumberBuilder, ABC):
    """Builds a vector function. `e[value]` is the native form of an operand or an index parameter."""

    ub: UnifiedBuffer
    saturation: Saturation

    def __init__(self, block: Any, has_half: bool) -> None:
        super().__init__(block, has_half)
        self.values: dict[SSAValue, Value] = {}
        self._ar, self._squeeze_start, self._squeeze_bytes = (self.variable(I64, I64(0)) for _ in range(3))
        self.has_squeezed = self.variable(I1, I1(0))
        """Whether a squeeze with STORE_REG is waiting for its store."""
        self.uses_ar = False

    def __getitem__(self, value: Index) -> Value:
        return constant(I64, value) if isinstance(value, int) else self.values[value]

    @abstractmethod
    def fail_if(self, condition: Value, kind: str, message: str, number: Value) -> None:
        """Stop with a fault at the current op. `{}` in `message` stands for `number`, an i64."""

    @abstractmethod
    def report_if(
        self, condition: Value, kind: str, message: str, warns: bool = False, op: Operation | None = None
    ) -> None:
        """Make a finding at `op`, or else the current op, if any lane of `condition` is ever set. The call goes on."""

    def unsettled_if(self, condition: Value, message: str, mask: SSAValue | None = None) -> None:
        """Warn that the result rests on a guess where `condition` holds in a lane that `mask` selects."""
        if mask is not None:
            condition = self.and_(condition, self.active(mask, REGISTER_BYTES // condition.type.count))
        self.report_if(condition, "unsettled", message, warns=True)

    @abstractmethod
    def vector_mask(self) -> Value:
        """What the kernel set before the call, as an i128."""

    def get_ar(self) -> Value:
        """The special register that counts the bytes which squeezes kept. It outlives the call."""
        self.uses_ar = True
        return self.load(self._ar)

    def set_ar(self, nbytes: Value) -> None:
        self.uses_ar = True
        self.store(nbytes, self._ar)
        self.store(nbytes, self._squeeze_start)

    def note_squeezed(self, nbytes: Value) -> None:
        start = self.get_ar()
        self.store(start, self._squeeze_start)
        self.store(nbytes, self._squeeze_bytes)
        self.store(I1(1), self.has_squeezed)
        self.store(self.add(start, nbytes), self._ar)

    def take_squeezed(self) -> tuple[Value, Value]:
        """The offset and the number of the bytes that the last squeeze kept. There are none once they are taken."""
        start, nbytes = self.load(self._squeeze_start), self.load(self._squeeze_bytes)
        self.store(I64(0), self._squeeze_bytes)
        self.store(I1(0), self.has_squeezed)
        self.set_ar(self.add(start, nbytes))
        return start, nbytes

    def rounded(self, numbers: Value, dtype: DType) -> Value:
        return self.decode(self.encode(numbers, dtype), dtype)

    def bits(self, value: SSAValue, dtype: DType) -> Value:
        """A register's bytes as lanes of `dtype`, or a scalar converted to `dtype` in every lane."""
        if isinstance(value.type, RegisterType):
            return self.lanes(self[value], 8 * lane_bytes(dtype))
        return self.splat(self.encode(self._converted(value, dtype), dtype), lane_count(dtype))

    def numbers(self, value: SSAValue, dtype: DType) -> Value:
        return self.decode(self.bits(value, dtype), dtype)

    def _converted(self, value: SSAValue, dtype: DType) -> Value:
        scalar = self[value]
        if scalar.type in (F32, F64):
            if dtype.is_float():
                return self.fptrunc(scalar, F32)
            low = -(2.0 ** (dtype.width - 1)) if dtype.is_signed() else 0.0
            whole = self.fpext(scalar, F64)
            above = self.compare(self.op("fsub", whole, low), ">", -1.0)
            fits = self.and_(above, self.compare(whole, "<", low + 2.0**dtype.width))
            self.unsettled_if(self.not_(fits), f"the scalar does not fit {dtype}, so its lanes are undefined; clamp it")
            return arithmetic.to_integer(self, scalar, dtype.width, dtype.is_signed())
        wide = self.resize(scalar, 64, signed=scalar.type.width > 1)
        return self.sitofp(wide, F32) if dtype.is_float() else self.resize(wide, dtype.width)

    def active(self, mask: SSAValue, width: int) -> Value:
        """An i1 for each lane of `width` bytes."""
        return self.compare(self.op("and_", self.lanes(self[mask], 8 * width), 1), "!=", 0)

    def mask_of(self, active: Value) -> Value:
        """The inverse of `active`."""
        return self.lanes(self.zext(active, like(active, integer(8 * REGISTER_BYTES // active.type.count))), 8)

    def masked(self, bits: Value, mask: SSAValue | None, target: SSAValue | None = None) -> Value:
        """A register whose inactive lanes are those of `target`, or else zero."""
        if mask is None:
            return bits
        inactive = zero(bits.type) if target is None else self[target]
        return self.select(self.active(mask, REGISTER_BYTES // bits.type.count), bits, inactive)
