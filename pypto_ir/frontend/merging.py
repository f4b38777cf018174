"""Merges values where control-flow paths meet.

`join` gives a template: a value in which a `Slot` marks each part that has to pass through the IR. `flatten` gives
what one path passes for those slots, and `instantiate` fills them with the op's results or a block's arguments.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Attribute, SSAValue

from pypto_ir.dialects.system.scalars import UndefinedOp
from pypto_ir.frontend import scalars
from pypto_ir.frontend.builder import Builder
from pypto_ir.frontend.values import UNBOUND, Compound, Conflict, PerCore, Scalar, TileTable, Value, describe, on_core
from pypto_ir.target import Core, DType


@dataclass(frozen=True)
class Slot:
    type: Attribute
    dtype: DType | None = None
    """The dtype, if the slot holds a scalar."""

    @property
    def description(self) -> str:
        return f"a run-time {self.dtype} scalar" if self.dtype else f"a {self.type}"


def _parts(value: Value) -> Sequence[Value] | None:
    if isinstance(value, tuple):
        return (*value, *value.copies) if isinstance(value, TileTable) else value
    if isinstance(value, Compound):
        return value.parts
    return (value.cube, value.vector) if isinstance(value, PerCore) else None


def _rebuilt(like: Value, parts: Sequence[Value]) -> Value:
    if all(new is old for new, old in zip(parts, _parts(like) or (), strict=True)):
        return like
    if isinstance(like, TileTable):
        return TileTable.of(parts[: len(like)], parts[len(like) :])
    if isinstance(like, tuple):
        return like._make(parts) if hasattr(like, "_make") else tuple(parts)
    return PerCore(*parts) if isinstance(like, PerCore) else type(like)(like.form, tuple(parts))


def _form(value: Value) -> object:
    if isinstance(value, tuple):
        return len(value)
    return (type(value), value.form, len(value.parts)) if isinstance(value, Compound) else type(value)


def same(first: Value, second: Value) -> bool:
    if first is second:
        return True
    if (parts := _parts(first)) is not None:
        return _form(first) == _form(second) and all(map(same, parts, _parts(second) or ()))
    if type(first) is not type(second) or hasattr(first, "__array__"):  # an array's `==` gives no bool
        return False
    return repr(first) == repr(second) if isinstance(first, float) else bool(first == second)  # 0.0 is not -0.0


def _slot(value: Value) -> Slot | None:
    if isinstance(value, Slot):
        return value
    if scalars.is_number(value):
        dtype = scalars.dtype_of(value)
        return Slot(scalars.ir_type(dtype), dtype)
    return Slot(value.type) if isinstance(value, SSAValue) else None


def holds_none(value: Value) -> bool:
    return value is None or any(map(holds_none, _parts(value) or ()))


def widen(value: Value) -> Value:
    """Return the template of a value that a loop may change, with a slot for each part that can vary."""
    if (parts := _parts(value)) is not None:
        return _rebuilt(value, [widen(part) for part in parts])
    return _slot(value) or value


def join(builder: Builder, values: Sequence[Value]) -> Value:
    """Return a template that can hold each of `values` at the builder's position. None merges with any value."""
    if any(type(value) is PerCore for value in values):
        cube, vector = (join(builder, [on_core(value, core) for value in values]) for core in Core)
        return PerCore(cube, vector)
    present = [value for value in values if value is not UNBOUND and value is not None]
    if not present:
        return None if None in values else UNBOUND
    first = present[0]
    if conflict := next((value for value in present if isinstance(value, Conflict)), None):
        return conflict
    if (parts := _parts(first)) is not None:
        for other in present:
            if _form(other) != _form(first):
                return Conflict(describe(first), describe(other))
        joined = [join(builder, [_part(value, place) for value in values]) for place in range(len(parts))]
        return next((part for part in joined if isinstance(part, Conflict)), None) or _rebuilt(first, joined)
    slot = _slot(first)
    if all(same(first, other) for other in present):
        ssa = first.ssa if isinstance(first, Scalar) else first
        hidden = isinstance(ssa, SSAValue) and not builder.can_see(ssa)
        return slot if slot is not None and (hidden or len(present) < len(values)) else first
    for other in present[1:]:
        slot = _join_slots(slot, _slot(other))
        if slot is None and not same(first, other):
            return Conflict(describe(first), describe(other))
    return slot


def _join_slots(first: Slot | None, second: Slot | None) -> Slot | None:
    if first is None or second is None or first.dtype is None or second.dtype is None or first == second:
        return first if first == second else None
    dtype = scalars.promote(first.dtype, second.dtype)
    return Slot(scalars.ir_type(dtype), dtype)


def _part(value: Value, place: int) -> Value:
    parts = _parts(value)
    return value if parts is None else parts[place % len(parts)]  # plain tiles serve as a TileTable's copies too


def pairs(template: Value, value: Value) -> Iterator[tuple[Slot, Value]]:
    """Yield each slot of a template, with the part of `value` that belongs in it."""
    if isinstance(template, Slot):
        yield template, value
    elif isinstance(template, PerCore):
        for core in Core:
            yield from pairs(on_core(template, core), on_core(value, core))
    else:
        for place, part in enumerate(_parts(template) or ()):
            yield from pairs(part, _part(value, place))


def slot_types(template: Value) -> list[Attribute]:
    return [slot.type for slot, _ in pairs(template, UNBOUND)]


def fill(builder: Builder, slot: Slot, value: Value) -> SSAValue:
    if value is UNBOUND or value is None:
        if slot.dtype is not None:
            return builder.constant(0, slot.type)
        return builder.hoisted(("undefined", slot.type), lambda: UndefinedOp(result_types=[slot.type]))
    return value if slot.dtype is None else scalars.convert(builder, value, slot.dtype).ssa


def flatten(builder: Builder, template: Value, value: Value) -> list[SSAValue]:
    return [fill(builder, slot, part) for slot, part in pairs(template, value)]


def instantiate(template: Value, values: Iterator[SSAValue]) -> Any:
    if isinstance(template, Slot):
        ssa = next(values)
        return ssa if template.dtype is None else Scalar(ssa, template.dtype)
    parts = _parts(template)
    return template if parts is None else _rebuilt(template, [instantiate(part, values) for part in parts])
