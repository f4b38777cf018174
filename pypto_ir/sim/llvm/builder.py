"""An LLVM IR builder that treats scalars and vectors alike."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeAlias

from llvmlite import ir

Value: TypeAlias = Any
Type: TypeAlias = Any

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F16, F32, F64 = ir.HalfType(), ir.FloatType(), ir.DoubleType()
PTR = ir.PointerType()


class _Literal(ir.FormattedConstant):  # type: ignore[misc]
    """A constant given as text, which llvmlite would otherwise spell out lane by lane."""

    def __init__(self, kind: Type, text: str) -> None:
        self.type, self.constant = kind, text


def integer(bits: int) -> Type:
    return ir.IntType(bits)


def vector(element: Type, count: int) -> Type:
    return ir.VectorType(element, count)


def element_type(kind: Type) -> Type:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def bit_width(kind: Type) -> int:
    if isinstance(kind, ir.VectorType):
        return int(kind.count * bit_width(kind.element))
    return int(kind.width) if isinstance(kind, ir.IntType) else {"half": 16, "float": 32, "double": 64}[str(kind)]


def like(value: Value, element: Type) -> Type:
    """The type with the shape of `value` and other elements."""
    return vector(element, value.type.count) if isinstance(value.type, ir.VectorType) else element


def constant(kind: Type, number: float) -> Value:
    """`number`, in every lane if `kind` is a vector."""
    element = element_type(kind)
    if isinstance(element, ir.IntType):
        sign = 1 << (element.width - 1)
        text = str((int(number) + sign) % (2 * sign) - sign)
    else:
        exact = struct.unpack("f", struct.pack("f", number))[0] if element == F32 else number
        text = "0x" + struct.pack(">d", exact).hex()
    return _Literal(kind, text if kind is element else f"splat ({element} {text})")


def constants(element: Type, numbers: Iterable[int]) -> Value:
    entries = [f"{element} {number}" for number in numbers]
    return _Literal(vector(element, len(entries)), f"<{', '.join(entries)}>")


def zero(kind: Type) -> Value:
    return _Literal(kind, "zeroinitializer")


@lru_cache(maxsize=256)
def _mask(places: tuple[int, ...]) -> Value:
    """A few masks recur, and llvmlite is slow to build and print one."""
    return ir.Constant(vector(I32, len(places)), [I32(place) for place in places])


def _mangled(kind: Type) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name


class Builder(ir.IRBuilder):  # type: ignore[misc]
    def op(self, name: str, lhs: Value, rhs: Value | float) -> Value:
        """The binary instruction `name`. A Python number takes the type of `lhs`."""
        return getattr(self, name)(lhs, _operand(lhs, rhs))

    def compare(self, lhs: Value, relation: str, rhs: Value | float, signed: bool = True) -> Value:
        """As in C: NaN is unequal to everything, and in no other relation."""
        rhs = _operand(lhs, rhs)
        if isinstance(element_type(lhs.type), ir.IntType):
            return (self.icmp_signed if signed else self.icmp_unsigned)(relation, lhs, rhs)
        return (self.fcmp_unordered if relation == "!=" else self.fcmp_ordered)(relation, lhs, rhs)

    def where(self, condition: Value, chosen: Value | float, otherwise: Value | float) -> Value:
        chosen = _operand(otherwise, chosen)
        return self.select(condition, chosen, _operand(chosen, otherwise))

    def any(self, flags: Value) -> Value:
        """Whether an i1, or any lane of a vector of them, is set."""
        return self.compare(self.bitcast(flags, integer(bit_width(flags.type))), "!=", 0)

    def intrinsic(self, name: str, first: Value, *rest: Value | float, result: Type | None = None) -> Value:
        """Call `llvm.<name>`. Use only those that every target expands in line, never into a library call."""
        arguments = [first, *(_operand(first, value) for value in rest)]
        suffix = _mangled(first.type) if result is None else f"{_mangled(result)}.{_mangled(first.type)}"
        symbol = f"llvm.{name}.{suffix}"
        if symbol not in self.module.globals:
            signature = ir.FunctionType(result or first.type, [value.type for value in arguments])
            ir.Function(self.module, signature, symbol)
        return self.call(self.module.globals[symbol], arguments)

    def resize(self, value: Value, bits: int, signed: bool = False) -> Value:
        """Integers of another width."""
        kind = like(value, integer(bits))
        if bits < element_type(value.type).width:
            return self.trunc(value, kind)
        return self.sext(value, kind) if signed else self.zext(value, kind)

    def lanes(self, value: Value, bits: int) -> Value:
        """The same bits as a vector of integers of this width."""
        return self.bitcast(value, vector(integer(bits), bit_width(value.type) // bits))

    def shuffle(self, value: Value, places: Iterable[int], second: Value | None = None) -> Value:
        """The lanes at `places`. A place past the end of `value` is in `second`, or else is zero."""
        return self.shuffle_vector(value, zero(value.type) if second is None else second, _mask(tuple(places)))

    def lane(self, value: Value, place: int) -> Value:
        return self.extract_element(value, I32(place))

    def splat(self, scalar: Value, count: int) -> Value:
        return self.shuffle(self.insert_element(zero(vector(scalar.type, 1)), scalar, I32(0)), [0] * count)

    def offset(self, pointer: Value, nbytes: Value | int) -> Value:
        return self.gep(pointer, [I64(nbytes) if isinstance(nbytes, int) else nbytes], source_etype=I8)

    def read(self, pointer: Value, kind: Type) -> Value:
        return self.load(pointer, typ=kind, align=1)

    def write(self, pointer: Value, value: Value) -> None:
        self.store(value, pointer, align=1)

    def variable(self, kind: Type, initial: Value | None = None) -> Value:
        """A stack slot, which LLVM turns into SSA values. `initial` is a constant that it holds on entry."""
        entry = ir.IRBuilder()
        entry.position_at_start(self.function.entry_basic_block)
        slot = entry.alloca(kind)
        if initial is not None:
            entry.store(initial, slot)
        return slot

    def spill(self, value: Value) -> Value:
        """A stack slot that holds `value` from here on, so that its lanes can be indexed at run time."""
        slot = self.variable(value.type)
        slot.type = PTR  # Untyped, so that any part of it can be written.
        self.write(slot, value)
        return slot

    @contextmanager
    def counting(self, count: int) -> Iterator[Value]:
        """Repeat the body for an i64 from 0 to `count - 1`. Unrolled, it would take long to compile."""
        counter, body, after = self.spill(I64(0)), self.append_basic_block("lane"), self.append_basic_block("lanes")
        self.branch(body)
        self.position_at_end(body)
        place = self.read(counter, I64)
        yield place
        self.store(following := self.op("add", place, 1), counter)
        self.cbranch(self.compare(following, "<", count), body, after)
        self.position_at_end(after)


def _operand(model: Value, value: Value | float) -> Value:
    return constant(model.type, value) if isinstance(value, int | float) else value
