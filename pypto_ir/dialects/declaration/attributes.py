"""The standard attributes that hold an op's compile-time values: integers, lists of them, and enums."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum
from functools import cache, lru_cache
from types import new_class
from typing import Any, TypeVar

from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerAttr, i64
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, Data, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from pypto_ir.target import Core, DType, KernelKind, Layout, Pipe, Space

_Enum = TypeVar("_Enum", bound=Enum)
_DIALECTS = "pypto_ir.dialects."
_DIALECT_OF_SHARED: dict[type[Enum], str] = {
    DType: "tile",
    Space: "tile",
    Layout: "tile",
    Pipe: "pipe",
    Core: "system",
    KernelKind: "system",
}


@lru_cache(maxsize=4096)
def integer_attr(value: int) -> IntegerAttr:
    """Return an `i64` attribute. A wider value becomes an unbounded `index`, so that a verifier can report it."""
    return IntegerAttr(value, i64 if -(2**63) <= value < 2**63 else IndexType())


def integers_attr(values: Iterable[Any]) -> ArrayAttr[Any]:
    """Return an array of integers, or of such arrays."""
    return ArrayAttr([integers_attr(it) if isinstance(it, tuple | list) else integer_attr(int(it)) for it in values])


def integers_of(array: ArrayAttr[Any]) -> tuple[Any, ...]:
    return tuple(integers_of(item) if isinstance(item, ArrayAttr) else item.value.data for item in array.data)


def spelling(member: Enum) -> str:
    """Return an enum member as IR text writes it: by its value if that is a word, and otherwise by its name."""
    return member.value if isinstance(member.value, str) and member.value.isidentifier() else member.name


def parse_enum(parser: AttrParser, kind: type[_Enum]) -> _Enum:
    start, word = parser.pos, parser.parse_optional_identifier()
    for member in kind:
        if word == spelling(member):
            return member
    if word is not None and word in kind.__members__:
        return kind[word]
    parser.raise_error(f"expected one of {', '.join(map(spelling, kind))}", at_position=start)


def _dialect_of(kind: type[Enum]) -> str | None:
    if not kind.__module__.startswith(_DIALECTS):
        return _DIALECT_OF_SHARED.get(kind)
    package = kind.__module__.removeprefix(_DIALECTS).partition(".")[0]
    return "tile" if package == "types" else package


@cache
def enum_attribute(kind: type[Enum]) -> type[Data[Any]] | None:
    """Return the attribute class of one of our enums, which prints as in `#tile<RoundMode CAST_RINT>`.

    An enum of another project has none, since no dialect would register it. Its members are kept as strings.
    """
    if (dialect := _dialect_of(kind)) is None:
        return None

    def print_parameter(self: Data[Enum], printer: Printer) -> None:
        printer.print_string(spelling(self.data))

    members = {
        "name": f"{dialect}.{kind.__name__}",
        "print_parameter": print_parameter,
        "parse_parameter": staticmethod(lambda parser: parse_enum(parser, kind)),
    }
    bases = (EnumAttribute[kind], SpacedOpaqueSyntaxAttribute)  # type: ignore[valid-type]
    return irdl_attr_definition(new_class(f"{kind.__name__}Attr", bases, exec_body=lambda body: body.update(members)))


def enum_class(kind: type[Enum]) -> type[Data[Any]]:
    """Return the attribute class of an enum that is known to be ours."""
    attribute = enum_attribute(kind)
    assert attribute is not None
    return attribute


@lru_cache(maxsize=None, typed=True)
def enum_attr(member: Enum) -> Attribute:
    return enum_class(type(member))(member)
