"""The three kinds of parameter that a declared op has: operands, indices and options.

Each is a descriptor. On an op it reads as a plain Python value: an `SSAValue`, an `int | SSAValue`, an enum member.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from typing import Any, Final, TypeAlias, TypeVar, cast, overload

from xdsl.dialects.builtin import ArrayAttr, FloatAttr, IntAttr, IntegerAttr, StringAttr, UnitAttr, f64
from xdsl.ir import Attribute, Operation, SSAValue

Index: TypeAlias = int | SSAValue
"""An integer that is known at compile time, or an `index` value."""

REQUIRED: Final[Any] = object()
DYNAMIC_ENTRY: Final = UnitAttr()
"""Stands in an index list's property for each entry that is an operand."""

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
    """In the `pl.` binding."""
    doc: str = ""

    @property
    def required(self) -> bool:
        return self.default is REQUIRED

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


@dataclass(kw_only=True)
class OperandParam(Param):
    types: tuple[type[Attribute], ...] = ()
    """The accepted classes of type; empty for any."""
    role: Role = Role.NONE
    variadic: bool = False
    constraint: Callable[[Attribute], str | None] | None = None
    """Returns what is wrong with a type, as in "must be in Vec, not Mat"."""


@dataclass(kw_only=True)
class IndexParam(Param):
    is_list: bool = False

    @property
    def operand_name(self) -> str:
        return f"dynamic_{self.name}"

    def __get__(self, op: Operation | None, owner: type | None = None) -> Any:
        if op is None:
            return self
        static = cast("ArrayAttr[Attribute] | None", op.properties.get(self.name))
        if static is None:
            return self.default
        entries = [entry.data if isinstance(entry, IntAttr) else None for entry in static.data]
        if None in entries:
            dynamic = iter(getattr(op, self.operand_name))
            entries = [next(dynamic) if entry is None else entry for entry in entries]
        return tuple(entries) if self.is_list else entries[0]

    def split(self, value: Any) -> tuple[Attribute, list[SSAValue]]:
        """The property and the operands that hold `value`."""
        entries: Sequence[Index] = value if self.is_list else [value]
        static = [DYNAMIC_ENTRY if isinstance(entry, SSAValue) else IntAttr(int(entry)) for entry in entries]
        return ArrayAttr(static), [entry for entry in entries if isinstance(entry, SSAValue)]


@dataclass(kw_only=True)
class OptionParam(Param):
    """A compile-time value. It is decoded once, so rebuild an op to change one."""

    kind: type
    """`bool`, `int`, `float`, `str`, an enum, or `tuple` for integers in possibly nested lists."""

    def __get__(self, op: Operation | None, owner: type | None = None) -> Any:
        if op is None:
            return self
        attribute = op.properties.get(self.name)
        value = op.__dict__[self.name] = self.default if attribute is None else self.decode(attribute)
        return value

    def accepts(self, value: object) -> bool:
        if self.kind is tuple:
            return isinstance(value, tuple | list) and all(type(item) is int or self.accepts(item) for item in value)
        return type(value) is self.kind or (self.kind is float and type(value) is int)

    def encode(self, value: Any) -> Attribute:
        if isinstance(value, Enum):
            return StringAttr(value.name)
        if isinstance(value, str):
            return StringAttr(value)
        if isinstance(value, tuple | list):
            return ArrayAttr([self.encode(item) for item in value])
        return FloatAttr(float(value), f64) if self.kind is float else IntAttr(int(value))

    def decode(self, attribute: Attribute) -> Any:
        """Raises ValueError for an attribute that `encode` cannot have made."""
        if issubclass(self.kind, Enum):
            if isinstance(attribute, StringAttr) and attribute.data in self.kind.__members__:
                return self.kind[attribute.data]
        elif self.kind is tuple and isinstance(attribute, ArrayAttr):
            return tuple(item.data if isinstance(item, IntAttr) else self.decode(item) for item in attribute.data)
        elif self.kind is float and isinstance(attribute, FloatAttr):
            return attribute.value.data
        elif self.kind is str and isinstance(attribute, StringAttr):
            return attribute.data
        elif self.kind in (int, bool) and isinstance(attribute, IntAttr):
            return self.kind(attribute.data)
        elif self.kind in (int, bool) and isinstance(attribute, IntegerAttr):  # `2` or `true`, on a func.func
            return self.kind(attribute.value.data)
        raise ValueError(f"{attribute} is not a valid {self.name}")


# Like xDSL's `operand_def`, these are typed as what the field reads as on an op.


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
