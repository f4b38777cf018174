"""The one textual form of all declared ops.

    op ::= name (required (`,` required)*)? (`,`? keyword `=` value)* attr-dict? (`:` type (`,` type)*)?

Required parameters come first, in their declared order. Optional ones follow by name, when they differ from their
default. Operand types are left out, since a value is always defined before its use. So are inferable result types.
"""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, Any, TypeVar

from xdsl.dialects.builtin import f64
from xdsl.ir import Attribute, SSAValue
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from pypto_ir.dialects.declaration.parameters import Index, IndexParam, OperandParam, OptionParam, Param

if TYPE_CHECKING:
    from pypto_ir.dialects.declaration.declared import DeclaredOp

_Declared = TypeVar("_Declared", bound="DeclaredOp")
_Enum = TypeVar("_Enum", bound=Enum)


def print_value(printer: Printer, value: Any) -> None:
    if isinstance(value, SSAValue):
        printer.print_operand(value)
    elif isinstance(value, Enum):
        printer.print_string(_spelling(value))
    elif isinstance(value, str):
        printer.print_string_literal(value)
    elif isinstance(value, float):
        printer.print_float(value, f64)
    elif isinstance(value, int):
        printer.print_string(str(value).lower())
    else:
        with printer.in_square_brackets():
            printer.print_list(value, lambda item: print_value(printer, item))


def print_declared(op: DeclaredOp, printer: Printer) -> None:
    separator = " "
    for param in sorted(op.PARAMS, key=lambda param: not param.required):
        value = getattr(op, param.name)
        if param.required or (value is not None and value != param.default):
            printer.print_string(separator if param.required else f"{separator}{param.name} = ")
            print_value(printer, value)
            separator = ", "
    printer.print_op_attributes(op.attributes)
    if op.results and op.infer_result_types() is None:
        printer.print_string(" : ")
        printer.print_list(op.result_types, printer.print_attribute)


def parse_optional_operand(parser: Parser) -> SSAValue | None:
    """A value that is already defined, with no type. xDSL's public form of this warns at each use."""
    return parser._parse_optional_operand_without_type()


def parse_operand(parser: Parser, message: str = "expected a value") -> SSAValue:
    return parser.expect(lambda: parse_optional_operand(parser), message)


def parse_enum(parser: AttrParser, kind: type[_Enum]) -> _Enum:
    """A member by its name, or by its value as dtypes are written."""
    start, word = parser.pos, parser.parse_optional_identifier()
    for member in kind:
        if word in (member.name, member.value):
            return member
    parser.raise_error(f"expected one of {', '.join(map(_spelling, kind))}", at_position=start)


def _spelling(member: Enum) -> str:
    return member.value if isinstance(member.value, str) else member.name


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


def parse_keywords(cls: type[DeclaredOp], parser: Parser, arguments: dict[str, Any]) -> None:
    """Add the `name = value` pairs that follow to `arguments`."""
    optional = {param.name: param for param in cls.PARAMS if not param.required}
    name = None if arguments else parser.parse_optional_keyword_in(optional)
    while name is not None or parser.parse_optional_punctuation(","):
        name = name or parser.parse_identifier(context_msg=" for an optional parameter")
        if name not in optional:
            parser.raise_error(f"{cls.name} has no further parameter `{name}`; it has {', '.join(optional) or 'none'}")
        parser.parse_punctuation("=")
        arguments[name] = parse_value(parser, optional.pop(name))
        name = None


def finish_parsing(cls: type[_Declared], parser: Parser, arguments: dict[str, Any], start: int) -> _Declared:
    attributes = parser.parse_optional_attr_dict()
    types: list[Attribute] | None = None
    if parser.parse_optional_punctuation(":"):
        types = list(parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type))
    op = cls(**arguments, result_types=types or ())
    if types is None and cls.RESULTS:
        try:
            op.verify_arguments()
            inferred = op.infer_result_types()
        except VerifyException as error:
            parser.raise_error(str(error), at_position=start)
        if inferred is None:
            parser.raise_error(f"{cls.name} needs its result type; add `: type`", at_position=start)
        op.set_result_types(inferred)
    op.attributes.update(attributes)
    return op


def parse_declared(cls: type[_Declared], parser: Parser) -> _Declared:
    start = parser.pos
    arguments: dict[str, Any] = {}
    for param in cls.PARAMS:
        if param.required:
            if arguments:
                parser.parse_punctuation(",", f" before `{param.name}`")
            arguments[param.name] = parse_value(parser, param)
    parse_keywords(cls, parser, arguments)
    return finish_parsing(cls, parser, arguments, start)
