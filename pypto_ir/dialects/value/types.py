"""The types of the `value` dialect."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, IntegerAttr, NoneAttr
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from pypto_ir.dialects.declaration import require
from pypto_ir.dialects.declaration.attributes import enum_attr, integer_attr, integers_attr, integers_of, parse_enum
from pypto_ir.dialects.types import DTypeAttr, SpaceAttr, SpecType, parse_dimensions
from pypto_ir.target import DType, Space

Shape = tuple[int, ...]


def flat(shape: Sequence[int]) -> tuple[int, int]:
    """Return the rows and columns of a shape. All axes but the last merge into the rows."""
    return math.prod(shape[:-1]), shape[-1]


def dense_strides(shape: Sequence[int]) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class ValueSpec(NamedTuple):
    shape: Shape
    dtype: DType
    space: Space | None = None
    """The memory, once `place-tiles` has chosen it."""


@irdl_attr_definition(init=False)
class ValueType(SpecType):
    """A tile's contents and its valid shape. It has no address, and no memory until `place-tiles` gives it one."""

    name = "value.tile"
    NOUN: ClassVar[str] = "tile"

    shape: ArrayAttr[IntegerAttr]
    element_type: DTypeAttr
    memory_space: SpaceAttr | NoneAttr

    if TYPE_CHECKING:
        data: ValueSpec

    @staticmethod
    def parameters_of(data: ValueSpec) -> Sequence[Attribute]:
        return integers_attr(data.shape), enum_attr(data.dtype), enum_attr(data.space) if data.space else NoneAttr()

    def to_data(self) -> ValueSpec:
        shape = integers_of(self.shape)
        require(shape and min(shape) > 0, "a tile needs positive, static sizes, as in 64x128xfp16")
        space = None if isinstance(self.memory_space, NoneAttr) else self.memory_space.data
        return ValueSpec(shape, self.element_type.data, space)

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            shape, dtype = tuple(size or 0 for size in parse_dimensions(parser)), parse_enum(parser, DType)
            space = parse_enum(parser, Space) if parser.parse_optional_punctuation(",") else None
            return cls.parameters_of(ValueSpec(shape, dtype, space))

    def print_parameters(self, printer: Printer) -> None:
        shape, dtype, space = self.data
        printer.print_string(f"<{'x'.join(map(str, (*shape, dtype)))}{f', {space}' if space else ''}>")


def value_type(shape: Sequence[int], dtype: DType, space: Space | None = None) -> ValueType:
    return ValueType(ValueSpec(tuple(shape), dtype, space))


def is_value(value: object) -> bool:
    return isinstance(value, SSAValue) and isinstance(value.type, ValueType)


def value_spec(value: SSAValue) -> ValueSpec:
    assert isinstance(value.type, ValueType)
    return value.type.data


def flat_shape(value: SSAValue) -> tuple[int, int]:
    return flat(value_spec(value).shape)


class ViewSpec(NamedTuple):
    shape: tuple[int | None, ...]
    """The size of each axis, or None where it is known only at run time."""
    dtype: DType
    strides: Shape = ()
    """The strides in elements, or nothing if the view has no gaps."""
    is_window: bool = False


@irdl_attr_definition(init=False)
class ViewType(SpecType):
    """A tensor in GM, or a part of one, as a graph sees it. Other ranks can reach a `window`."""

    name = "value.view"
    NOUN: ClassVar[str] = "tensor"

    shape: ArrayAttr[IntegerAttr]
    element_type: DTypeAttr
    strides: ArrayAttr[IntegerAttr]
    window: IntegerAttr

    if TYPE_CHECKING:
        data: ViewSpec

    @staticmethod
    def parameters_of(data: ViewSpec) -> Sequence[Attribute]:
        sizes = integers_attr(DYNAMIC_INDEX if size is None else size for size in data.shape)
        return sizes, enum_attr(data.dtype), integers_attr(data.strides), integer_attr(int(data.is_window))

    def to_data(self) -> ViewSpec:
        shape = tuple(None if size == DYNAMIC_INDEX else size for size in integers_of(self.shape))
        require(shape and all(size is None or size > 0 for size in shape), "a tensor needs positive dimensions")
        require(len(self.strides) in (0, len(shape)), "the ranks differ; give one stride per axis")
        return ViewSpec(shape, self.element_type.data, integers_of(self.strides), bool(self.window.value.data))

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        with parser.in_angle_brackets():
            spec = ViewSpec(parse_dimensions(parser), parse_enum(parser, DType))
            while parser.parse_optional_punctuation(","):
                if parser.parse_optional_keyword("window"):
                    spec = spec._replace(is_window=True)
                else:
                    strides = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
                    spec = spec._replace(strides=tuple(strides))
            return cls.parameters_of(spec)

    def print_parameters(self, printer: Printer) -> None:
        shape, dtype, strides, is_window = self.data
        sizes = "".join("?x" if size is None else f"{size}x" for size in shape)
        printer.print_string(f"<{sizes}{dtype}{f', {list(strides)}' if strides else ''}{', window' * is_window}>")


def view_spec(value: SSAValue) -> ViewSpec:
    assert isinstance(value.type, ViewType)
    return value.type.data


@irdl_attr_definition
class TaskType(ParametrizedAttribute, TypeAttribute):
    """The id of a task, which later tasks name to follow it."""

    name = "value.task"
    NOUN: ClassVar[str] = "task's id"


@irdl_attr_definition
class ArrayType(ParametrizedAttribute, TypeAttribute):
    """A reference to an array of scalars or task ids in a graph."""

    name = "value.array"
    NOUN: ClassVar[str] = "task array"

    element: Attribute
