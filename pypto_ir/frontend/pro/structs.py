"""Structs, struct arrays and array fields: references to `system` cells, one array of cells for each field."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, NamedTuple

from xdsl.ir import Block, Region, SSAValue

from pypto_ir.dialects.system import control
from pypto_ir.dialects.system.scalars import MAX_CELLS, CellsSpec, CellsType, GetCellOp, MakeCellsOp, SetCellOp
from pypto_ir.dialects.types import INDEX
from pypto_ir.frontend import scalars
from pypto_ir.frontend.context import name_value
from pypto_ir.frontend.pro.registry import builtin
from pypto_ir.frontend.values import Compound, Record, Refusal, Scalar, Value, constant, describe, is_constant
from pypto_ir.target import DType

if TYPE_CHECKING:
    from pypto_ir.frontend.translator import Translator

_UNROLLED_STRUCTS = 8


class Field(NamedTuple):
    name: str
    dtype: DType
    length: int | None
    """The length of an array field, or None for a scalar."""


def cells_type(dtype: DType, length: int) -> CellsType:
    return CellsType(CellsSpec(length, INDEX if dtype is DType.BOOL else scalars.ir_type(dtype)))


def _checked_index(tr: Translator, index: Value, length: int, what: str) -> Value:
    position = scalars.to_index(tr.builder, index)
    if not isinstance(position, int):
        return Scalar(position, DType.INT64)
    if not -length <= position < length:
        raise Refusal(f"index {position} is outside {what} of {length}; use 0 to {length - 1}")
    return position % length


def _load(tr: Translator, cells: SSAValue, position: Value, dtype: DType) -> Scalar:
    ssa = tr.builder.emit(GetCellOp(cells, scalars.to_index(tr.builder, position))).result
    if dtype is DType.BOOL:
        return scalars.convert(tr.builder, Scalar(ssa, DType.INT64), dtype)
    return Scalar(ssa, dtype)


def _store(tr: Translator, cells: SSAValue, position: Value, dtype: DType, value: Value) -> None:
    stored = scalars.to_operand(tr.builder, scalars.convert(tr.builder, value, dtype))
    tr.builder.emit(SetCellOp(cells, scalars.to_index(tr.builder, position), stored))


class Array(Compound):
    """An array field. `form` is its dtype and length; `parts` are its cells and the position of its first element."""

    NOUN = "field array"

    def _position(self, tr: Translator, index: Value) -> Value:
        return tr.binary(ast.Add, self.parts[1], _checked_index(tr, index, self.form[1], "an array"))

    def get(self, tr: Translator, index: Value) -> Scalar:
        return _load(tr, self.parts[0], self._position(tr, index), self.form[0])

    def set(self, tr: Translator, index: Value, value: Value) -> None:
        _store(tr, self.parts[0], self._position(tr, index), self.form[0], value)


class Struct(Compound):
    """A struct. `form` is its fields; `parts` are the cells of each field, then the struct's position in its array."""

    NOUN = "struct"

    def _field(self, name: str) -> tuple[Field, SSAValue]:
        for field, cells in zip(self.form, self.parts, strict=False):
            if field.name == name:
                return field, cells
        raise Refusal(f"the struct has no field `{name}`; use one of {', '.join(field.name for field in self.form)}")

    def get(self, tr: Translator, name: str) -> Value:
        field, cells = self._field(name)
        if field.length is None:
            return _load(tr, cells, self.parts[-1], field.dtype)
        return Array((field.dtype, field.length), (cells, tr.binary(ast.Mult, self.parts[-1], field.length)))

    def set(self, tr: Translator, name: str, value: Value) -> None:
        field, cells = self._field(name)
        if field.length is None:
            _store(tr, cells, self.parts[-1], field.dtype, value)
            return
        array, elements = self.get(tr, name), tr.unpack(value)
        if len(elements) != field.length:
            raise Refusal(f"`{name}` holds {field.length} elements, not {len(elements)}; give one for each")
        for place, element in enumerate(elements):
            array.set(tr, place, element)


class StructArray(Compound):
    """An array of structs. `form` is its fields and length; `parts` are the cells of each field."""

    NOUN = "struct array"

    def get(self, tr: Translator, index: Value) -> Struct:
        fields, length = self.form
        return Struct(fields, (*self.parts, _checked_index(tr, index, length, "a struct array")))

    def set(self, tr: Translator, index: Value, value: Value) -> None:
        if not isinstance(value, Struct):
            raise Refusal(f"an element of a struct array cannot become {describe(value)}; assign its fields")
        element = self.get(tr, index)
        kept = {field.name for field in element.form}
        if lost := next((field.name for field in value.form if field.name not in kept), None):
            raise Refusal(f"the array's structs have no field `{lost}` to take its value; give both the same fields")
        for field in element.form:
            element.set(tr, field.name, value.get(tr, field.name))


def _field(name: str, initial: Value) -> Field:
    elements = initial if isinstance(initial, tuple) else (initial,)
    if not elements or not all(map(scalars.is_number, elements)):
        raise Refusal(f"field `{name}` is {describe(initial)}; give a scalar or a list of scalars, or use make_tuple")
    dtype, *others = map(scalars.dtype_of, elements)
    for other in others:
        dtype = dtype if other is dtype else scalars.promote(dtype, other)
    return Field(name, dtype, len(initial) if isinstance(initial, tuple) else None)


def _is_zero(value: Value) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_zero, value))
    return is_constant(value) and repr(constant(value)) in ("0", "0.0", "False")


@builtin("struct_array")
def struct_array(tr: Translator, size: Value, name: Value, /, **initial: Value) -> StructArray:
    """Make an array of `size` structs for a run-time index. The keywords give the fields and their first values."""
    length = constant(size, "the size")
    if type(length) is not int or length < 1:
        raise Refusal(f"the size is {describe(length)}; give a positive integer")
    if not isinstance(name, str) or not initial:
        raise Refusal('a struct needs a name and at least one field; write ("Name", field=0)')
    initial = {key: tuple(tr.unpack(value)) if isinstance(value, Array) else value for key, value in initial.items()}
    fields = tuple(_field(key, value) for key, value in initial.items())
    cells: list[SSAValue] = []
    for field in fields:
        if (count := length * (field.length or 1)) > MAX_CELLS:
            raise Refusal(f"field `{field.name}` needs {count} scalars; keep it within {MAX_CELLS}")
        cells.append(tr.builder.emit(MakeCellsOp(result_types=[cells_type(field.dtype, count)])).result)
        name_value(cells[-1], field.name)
    array = StructArray((fields, length), tuple(cells))
    _initialise(tr, array, {key: value for key, value in initial.items() if not _is_zero(value)})
    return array


def _initialise(tr: Translator, array: StructArray, initial: dict[str, Value]) -> None:
    def fill(position: Value) -> None:
        for key, value in initial.items():
            array.get(tr, position).set(tr, key, value)

    length, builder = array.form[1], tr.builder
    if length <= _UNROLLED_STRUCTS:
        for position in range(length):
            fill(position)
    elif initial:
        with builder.inside(Block(arg_types=[INDEX])) as body:
            fill(Scalar(body.args[0], DType.INT64))
            builder.emit(control.YieldOp())
        builder.emit(control.ForOp(builder.index(0), builder.index(length), builder.index(1), (), Region(body)))


@builtin("struct")
def struct(tr: Translator, name: Value, /, **initial: Value) -> Struct:
    """Make a mutable record of scalars, whose fields the keywords give. Assigning it makes an alias, not a copy."""
    return struct_array(tr, 1, name, **initial).get(tr, 0)


@builtin("make_tuple")
def make_tuple(tr: Translator, /, **fields: Value) -> Record:
    """Make an immutable tuple whose items also have names."""
    if not fields:
        raise Refusal("there are no fields; give at least one, as in make_tuple(first=x)")
    return Record(tuple(fields), tuple(fields.values()))
