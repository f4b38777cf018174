"""A vector function, and the instruction that runs one on V."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any, Self, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import FlatSymbolRefAttrConstr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import AttrConstraint, IRDLOperation, irdl_op_definition, prop_def, region_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, NoTerminator, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from pypto_ir.dialects.declaration import OptionParam, Role, declare, operands, require, syntax
from pypto_ir.dialects.instruction import ByteRange, Effect, Instruction
from pypto_ir.dialects.structure import as_branch, as_exit, as_loop
from pypto_ir.dialects.system.control import ScopeOp
from pypto_ir.dialects.system.kernel import parse_body
from pypto_ir.dialects.system.scalars import ChooseOp, LookupOp, UndefinedOp
from pypto_ir.dialects.tile.operands import TileConstraint
from pypto_ir.dialects.types import SCALAR_TYPES, TileType
from pypto_ir.dialects.vf.arguments import known_interval
from pypto_ir.dialects.vf.footprint import Footprint, footprint, unbounded_access
from pypto_ir.dialects.vf.intervals import ANY, Interval
from pypto_ir.dialects.vf.memory import AccessOp
from pypto_ir.dialects.vf.registers import RegisterOp, UBPointerType
from pypto_ir.target import Feature, Pipe, Space


def runs_in_vector_function(op: Operation) -> bool:
    if isinstance(op, RegisterOp | ScopeOp | ChooseOp | LookupOp | UndefinedOp):
        return True
    return op.dialect_name() == arith.Arith.name or bool(as_loop(op) or as_branch(op) or as_exit(op))


@irdl_op_definition
class FuncOp(IRDLOperation):
    """Register ops, scalar arithmetic and control flow, over pointers into UB and scalars."""

    name = "vf.func"

    sym_name = prop_def(StringAttr)
    body = region_def("single_block")

    traits = traits_def(IsolatedFromAbove(), NoTerminator(), SymbolOpInterface())

    def __init__(self, name: str, body: Region) -> None:
        super().__init__(properties={"sym_name": StringAttr(name)}, regions=[body])

    def footprint(self, arguments: tuple[Interval, ...]) -> Footprint:
        known: dict[tuple[Interval, ...], Footprint] = vars(self).setdefault("_footprints", {})
        if arguments not in known:
            known[arguments] = footprint(self.body.block, arguments)
        return known[arguments]

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), ModuleOp | None), "vf.func belongs directly in a module; move it there")
        for kind in self.body.block.arg_types:
            if not isinstance(kind, (UBPointerType, *SCALAR_TYPES)):
                raise VerifyException(f"a vector function cannot take {kind}; pass a !vf.ptr or a scalar")
        for op in self.body.walk():
            require(runs_in_vector_function(op), f"{op.name} cannot run in a vector function; move it to the kernel")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name)
        with printer.in_parens():
            printer.print_list(self.body.block.args, printer.print_block_argument)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name().data
        arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: _parse_argument(parser))
        extra = parser.parse_optional_attr_dict_with_keyword()
        op = cls(name, parse_body(parser, arguments))
        op.attributes.update(extra.data if extra else {})
        return op


def _parse_argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    argument.location = argument.location or parser.parse_optional_location()
    return argument


class _SymbolParam(OptionParam):
    def encode(self, value: Any) -> Attribute:
        return SymbolRefAttr(value)

    def decode(self, attribute: Any) -> str:
        name: str = attribute.root_reference.data
        return name

    def constr(self) -> AttrConstraint:
        return FlatSymbolRefAttrConstr


def _byte_range(span: Interval) -> ByteRange:
    return ByteRange(None if span.low == -inf else int(span.low), None if span.high == inf else int(span.high) + 1)


def parameter_type(value: SSAValue) -> Attribute:
    """The type that an operand of a call has inside the function."""
    return UBPointerType(value.type.dtype) if isinstance(value.type, TileType) else value.type


@declare
class CallOp(Instruction):
    """Run a vector function as one instruction. Each tile is passed as its address."""

    name = "vf.call"
    PIPE = Pipe.V
    NEEDS = Feature.vector_functions

    callee = cast(str, _SymbolParam(kind=str))
    inputs = operands(TileType, *SCALAR_TYPES, role=Role.UPDATE, constraint=TileConstraint((Space.Vec,)))

    def _module(self) -> ModuleOp | None:
        op = self.parent_op()
        while op is not None and not isinstance(op, ModuleOp):
            op = op.parent_op()
        return op

    def function(self) -> FuncOp | None:
        """None for a call that is in no module, or whose module lacks the function."""
        module = self._module()
        siblings = module.ops if module is not None else ()
        return next((op for op in siblings if isinstance(op, FuncOp) and op.sym_name.data == self.callee), None)

    def effects(self) -> Sequence[Effect]:
        function, inputs = self.function(), self.inputs
        if function is None:
            return [Effect(tile, Role.UPDATE, ByteRange(None, None)) for _, tile in self.memory_operands()]
        touched = function.footprint(self._bounds())
        return [Effect(inputs[place], role, _byte_range(span)) for (place, role), span in touched.items()]

    def _bounds(self) -> tuple[Interval, ...]:
        return tuple(ANY if isinstance(value.type, TileType) else known_interval(value) for value in self.inputs)

    def unbounded_access(self) -> AccessOp | None:
        """An access that makes `effects` run to an end of UB."""
        function, bounds = self.function(), self._bounds()
        if function is None or all(span.high - span.low < inf for span in function.footprint(bounds).values()):
            return None
        return unbounded_access(function.body.block, bounds)

    def check(self) -> None:
        if self._module() is None:
            return
        function = self.function()
        require(function is not None, f"there is no vf.func @{self.callee}; define it in this module")
        assert function is not None
        expected = function.body.block.arg_types
        if tuple(map(parameter_type, self.inputs)) != tuple(expected):
            raise VerifyException(
                f"@{self.callee} takes ({', '.join(map(str, expected))}); pass tiles and scalars that match"
            )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.callee)
        printer.print_string(", ")
        syntax.print_value(printer, self.inputs)
        printer.print_op_attributes(self.attributes)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start, callee = parser.pos, parser.parse_symbol_name().data
        parser.parse_punctuation(",")
        inputs = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: syntax.parse_operand(parser))
        return cls.finish_parsing(parser, {"callee": callee, "inputs": inputs}, start)
