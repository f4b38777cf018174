"""The one textual form of all declared ops.

    op ::= name (argument (`,` argument)*)? attr-dict? (`:` type (`,` type)*)?
    argument ::= (keyword `=`)? value

The required parameters are printed first, in their declared order. Optional ones follow by name, when they differ from
their default. As in a Python call, input may give any of them by name or by position. Operand types are left out, since
a value is always defined before its use. So are result types that can be inferred.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum
from typing import Any

from xdsl.dialects.builtin import f64
from xdsl.ir import Operation, SSAValue
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from pypto_ir.dialects.declaration.attributes import parse_enum, spelling
from pypto_ir.dialects.declaration.parameters import Index, IndexParam, OperandParam, OptionParam, Param

_KEYWORD = re.compile(r"[a-zA-Z_]\w*\s*=")


def print_value(printer: Printer, value: Any) -> None:
    if isinstance(value, SSAValue):
        printer.print_operand(value)
    elif isinstance(value, Enum):
        printer.print_string(spelling(value))
    elif isinstance(value, str):
        printer.print_string_literal(value)
    elif isinstance(value, float):
        printer.print_float(value, f64)
    elif isinstance(value, int):
        printer.print_string(str(value).lower())
    else:
        with printer.in_square_brackets():
            printer.print_list(value, lambda item: print_value(printer, item))


def _in_printed_order(params: Sequence[Param]) -> list[Param]:
    return sorted(params, key=lambda param: not param.required)


def print_arguments(printer: Printer, op: Operation, params: Sequence[Param]) -> None:
    separator = " "
    for param in _in_printed_order(params):
        value = getattr(op, param.name)
        if param.needs_stating(value):
            printer.print_string(separator if param.required else f"{separator}{param.name} = ")
            print_value(printer, value)
            separator = ", "


def parse_optional_operand(parser: Parser) -> SSAValue | None:
    """Parse a value that is already defined, and so needs no type."""
    if (operand := parser.parse_optional_unresolved_operand()) is None:
        return None
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"{operand.span.text} is used but not defined; define it before", operand.span)
    return values[operand.index]


def parse_operand(parser: Parser, message: str = "expected a value") -> SSAValue:
    value = parse_optional_operand(parser)
    return parser.raise_error(message) if value is None else value


def parse_text(parser: AttrParser) -> str:
    # xDSL prints text outside ASCII as escapes, which it reads back as bytes.
    escaped = parser.parse_optional_bytes_literal()
    return parser.parse_str_literal() if escaped is None else escaped.decode(errors="replace")


def parse_index(parser: Parser) -> Index:
    value = parse_optional_operand(parser)
    return parser.parse_integer(allow_boolean=False, context_msg=" or an index value") if value is None else value


def _parse_integers(parser: Parser) -> Any:
    nested = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, lambda: _parse_integers(parser))
    return parser.parse_integer(allow_boolean=False) if nested is None else tuple(nested)


def _parse_option(parser: Parser, param: OptionParam) -> Any:
    if issubclass(param.kind, Enum):
        return parse_enum(parser, param.kind)
    if param.kind is tuple:
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: _parse_integers(parser)))
    if param.kind is str:
        return parse_text(parser)
    if param.kind is bool:
        return parser.parse_boolean()
    return parser.parse_float() if param.kind is float else parser.parse_integer(allow_boolean=False)


def parse_value(parser: Parser, param: Param) -> Any:
    if isinstance(param, OptionParam):
        return _parse_option(parser, param)
    if isinstance(param, IndexParam):
        if param.is_list:
            return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_index(parser))
        return parse_index(parser)
    if isinstance(param, OperandParam) and param.variadic:
        return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_operand(parser))
    return parse_operand(parser, f"expected a value for `{param.name}`")


def _at_keyword(parser: Parser) -> bool:
    return _KEYWORD.match(parser.lexer.input.content, parser.pos) is not None


def parse_arguments(parser: Parser, op_name: str, params: Sequence[Param]) -> dict[str, Any]:
    """Parse an op's arguments, by their parameters' names."""
    unfilled = {param.name: param for param in _in_printed_order(params)}
    arguments: dict[str, Any] = {}
    more = any(param.required for param in params) or (bool(params) and _at_keyword(parser))
    while more:
        start = parser.pos
        if by_name := _at_keyword(parser):
            name = parser.parse_identifier()
            parser.parse_punctuation("=")
        else:
            name = next(iter(unfilled), "")
        if name not in unfilled:
            what = f"parameter `{name}`" if by_name else "parameter"
            parser.raise_error(f"{op_name} has no further {what}; it has {', '.join(unfilled) or 'none'}", start)
        arguments[name] = parse_value(parser, unfilled.pop(name))
        more = parser.parse_optional_punctuation(",") is not None
        if not more and (missing := next((param for param in unfilled.values() if param.required), None)):
            parser.parse_punctuation(",", f" before `{missing.name}`")
    return arguments
