"""The three kinds of parameter that a declared op has: operands, indices and options.

Each is a descriptor. On an op it reads as a plain Python value: an `SSAValue`, an `int | SSAValue`, an enum member.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from functools import cache, cached_property, lru_cache
from typing import Any, Final, Protocol, TypeAlias, TypeVar, cast, overload

from xdsl.dialects.builtin import ArrayAttr, FloatAttr, IntegerAttr, StringAttr, UnitAttr, f64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import AnyAttr, AnyOf, AttrConstraint, AttrSetConstraint, BaseAttr

from pypto_ir.dialects.declaration.attributes import enum_attr, enum_attribute, integer_attr, integers_attr, integers_of

Index: TypeAlias = int | SSAValue
"""An integer that is known at compile time, or an `index` value."""

REQUIRED: Final[Any] = object()
DYNAMIC_ENTRY: Final = UnitAttr()
"""Stands in an index list's property for each entry that is an operand."""

_BOOLEANS: Final = IntegerAttr.from_bool(False), IntegerAttr.from_bool(True)
_T = TypeVar("_T")


class Role(Flag):
    """What an instruction does to the memory behind an operand."""

    NONE = 0
    READ = auto()
    WRITE = auto()
    CLOBBER = auto()
    UPDATE = READ | WRITE
    SCRATCH = WRITE | CLOBBER


@dataclass(kw_only=True)
class Param:
    name: str = field(default="", init=False)
    default: Any = REQUIRED
    keyword_only: bool = False
    """Whether the `pl.` function takes this parameter only by keyword."""
    doc: str = ""

    @cached_property
    def required(self) -> bool:
        return self.default is REQUIRED

    def needs_stating(self, value: object) -> bool:
        """Tell whether an op has to hold and print this value, which it need not do for a default."""
        if isinstance(value, float):  # -0.0 equals 0.0
            return repr(value) != repr(self.default)
        return self.required or (value is not None and value != self.default)

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


class Restriction(Hashable, Protocol):
    """Narrows one of the classes of type that an operand accepts."""

    def constr(self, kind: type[Attribute]) -> AttrConstraint:
        """Return the IRDL constraint on the types of this class."""

    def __call__(self, actual: Attribute) -> str | None:
        """Return what is wrong with a type, as in "is in Mat; use a tile in Vec"."""


@cache
def _any_of(types: tuple[type[Attribute], ...], restriction: Restriction | None) -> AttrConstraint:
    choices = tuple(restriction.constr(kind) if restriction else BaseAttr(kind) for kind in types)
    return AnyOf(choices) if len(choices) > 1 else choices[0] if choices else AnyAttr()


@dataclass(kw_only=True)
class OperandParam(Param):
    types: tuple[type[Attribute], ...] = ()
    """The classes of type that the operand accepts. If it is empty, any type is accepted."""
    role: Role = Role.NONE
    variadic: bool = False
    constraint: Restriction | None = None

    def constr(self) -> AttrConstraint:
        return _any_of(self.types, self.constraint)

    def fault(self, actual: Attribute) -> str | None:
        """Return in plain words why `constr` rejects a type, if it does."""
        if self.types and not isinstance(actual, self.types):
            nouns = dict.fromkeys(getattr(kind, "NOUN", "scalar") for kind in self.types)
            return f"must be a {' or a '.join(nouns)}, not {actual}"
        return self.constraint(actual) if self.constraint else None


_INDEX_LIST: Final[AttrConstraint] = ArrayAttr.constr(AnyOf((BaseAttr(IntegerAttr), BaseAttr(UnitAttr))))


@dataclass(kw_only=True)
class IndexParam(Param):
    is_list: bool = False

    @property
    def operand_name(self) -> str:
        return f"dynamic_{self.name}"

    def constr(self) -> AttrConstraint:
        return _INDEX_LIST

    def __get__(self, op: Operation | None, owner: type | None = None) -> Any:
        if op is None:
            return self
        static = cast("ArrayAttr[Attribute] | None", op.properties.get(self.name))
        if static is None:
            return self.default
        entries = [entry.value.data if type(entry) is IntegerAttr else None for entry in static.data]
        if None in entries:
            dynamic = iter(getattr(op, self.operand_name))
            entries = [next(dynamic) if entry is None else entry for entry in entries]
        return tuple(entries) if self.is_list else entries[0]

    def split(self, value: Any) -> tuple[Attribute, list[SSAValue]]:
        """Return the property and the operands that hold `value`."""
        entries: Sequence[Index] = value if self.is_list else [value]
        if set(map(type, entries)) <= {int}:
            return _index_list(tuple(entries)), []
        static = tuple(None if isinstance(entry, SSAValue) else int(entry) for entry in entries)
        return _index_list(static), [entry for entry in entries if isinstance(entry, SSAValue)]


@lru_cache(maxsize=4096)
def _index_list(entries: tuple[int | None, ...]) -> Attribute:
    return ArrayAttr([DYNAMIC_ENTRY if entry is None else integer_attr(entry) for entry in entries])


@dataclass(kw_only=True)
class OptionParam(Param):
    """A compile-time value, which the op holds as a property."""

    kind: type
    """The value's type: `bool`, `int`, `float`, `str`, an enum, or `tuple` for nested lists of integers."""

    def __get__(self, op: Operation | None, owner: type | None = None) -> Any:
        if op is None:
            return self
        attribute = op.properties.get(self.name)
        return self.default if attribute is None else self.decode(attribute)

    def constr(self) -> AttrConstraint:
        return _option_constraint(self.kind)

    def accepts(self, value: object) -> bool:
        if self.kind is tuple:
            return isinstance(value, tuple | list) and all(type(item) is int or self.accepts(item) for item in value)
        return type(value) is self.kind or (self.kind is float and type(value) is int)

    def encode(self, value: Any) -> Attribute:
        if isinstance(value, Enum):
            return StringAttr(value.name) if enum_attribute(type(value)) is None else enum_attr(value)
        if isinstance(value, str):
            return StringAttr(value)
        if isinstance(value, tuple | list):
            return integers_attr(value)
        if self.kind is bool:
            return _BOOLEANS[bool(value)]
        return FloatAttr(float(value), f64) if self.kind is float else integer_attr(int(value))

    def decode(self, attribute: Any) -> Any:
        """Return the Python value of an attribute that `holds` accepts."""
        kind = self.kind
        if kind is int or kind is bool or kind is float:
            return kind(attribute.value.data)
        if kind is tuple:
            return integers_of(attribute)
        return attribute.data if type(attribute.data) is kind else cast(Any, kind)[attribute.data]

    def holds(self, attribute: Attribute) -> bool:
        """Tell whether `attribute` is a value of this option."""
        if self.kind is tuple:
            items = attribute.data if isinstance(attribute, ArrayAttr) else None
            return items is not None and all(isinstance(item, IntegerAttr) or self.holds(item) for item in items)
        return self.constr().verifies(attribute)


_HOLDERS: Final[dict[type, type[Attribute]]] = {
    bool: IntegerAttr,
    int: IntegerAttr,
    float: FloatAttr,
    str: StringAttr,
    tuple: ArrayAttr,
}


@cache
def _option_constraint(kind: type) -> AttrConstraint:
    if not issubclass(kind, Enum):
        return BaseAttr(_HOLDERS[kind])
    attribute = enum_attribute(kind)
    return AttrSetConstraint.get(*map(StringAttr, kind.__members__)) if attribute is None else BaseAttr(attribute)


# Like xDSL's `operand_def`, these are annotated with the type that the field has on an op.


def operand(*types: type[Attribute], **details: Any) -> SSAValue:
    return cast(SSAValue, OperandParam(types=types, **details))


def optional_operand(*types: type[Attribute], **details: Any) -> SSAValue | None:
    return cast(SSAValue, OperandParam(types=types, default=None, **details))


def operands(*types: type[Attribute], **details: Any) -> Sequence[SSAValue]:
    return cast(Sequence[SSAValue], OperandParam(types=types, variadic=True, default=(), **details))


def index(**details: Any) -> Index:
    return cast(Index, IndexParam(**details))


def indices(**details: Any) -> tuple[Index, ...]:
    return cast(tuple[Index, ...], IndexParam(is_list=True, **details))


def optional_indices(**details: Any) -> tuple[Index, ...] | None:
    return cast(tuple[Index, ...], IndexParam(is_list=True, default=None, **details))


@overload
def option(kind: type[_T], default: None, **details: Any) -> _T | None: ...
@overload
def option(kind: type[_T], default: _T = ..., **details: Any) -> _T: ...
def option(kind: type[_T], default: Any = REQUIRED, **details: Any) -> _T | None:
    return cast(_T, OptionParam(kind=kind, default=default, **{"keyword_only": True, **details}))
