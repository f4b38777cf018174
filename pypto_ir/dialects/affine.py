"""xDSL's `affine` dialect, with what it lacks: `affine.max`, and the custom syntax of `affine.if`."""

from typing import Self, cast

from xdsl.dialects import affine
from xdsl.dialects.builtin import AffineMapAttr, AffineSetAttr, IndexType
from xdsl.ir import Dialect, Region
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure, RecursivelySpeculatable, RecursiveMemoryEffect

from pypto_ir.dialects.terminators import terminated


@irdl_op_definition
class MaxOp(IRDLOperation):
    """The greatest result of a map. It has the syntax and the rules of `affine.min`."""

    name = "affine.max"

    arguments = var_operand_def(IndexType)
    result = result_def(IndexType)
    map = prop_def(AffineMapAttr)

    traits = traits_def(Pure())

    def verify_(self) -> None:
        affine.MinOp.verify_(cast(affine.MinOp, self))

    def print(self, printer: Printer) -> None:
        affine.MinOp.print(cast(affine.MinOp, self), printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        twin = affine.MinOp.parse(parser)
        op = cls.create(operands=twin.operands, result_types=twin.result_types, properties=twin.properties)
        twin.drop_all_references()
        return op


@irdl_op_definition
class IfOp(IRDLOperation):
    """Stands in for xDSL's `affine.if`, which has only the generic syntax. It prints in that syntax too."""

    name = "affine.if"

    args = var_operand_def(IndexType)
    res = var_result_def()
    condition = prop_def(AffineSetAttr)
    then_region = region_def("single_block")
    else_region = region_def()

    traits = traits_def(RecursiveMemoryEffect(), RecursivelySpeculatable())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parser.parse_attribute()
        operands = [
            operand
            for brackets in (parser.Delimiter.PAREN, parser.Delimiter.SQUARE)
            for operand in parser.parse_optional_comma_separated_list(
                brackets, lambda: parser.parse_operand(IndexType())
            )
            or ()
        ]
        types = None
        if parser.parse_optional_punctuation("->"):
            types = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
            types = [parser.parse_type()] if types is None else types
        then = terminated(parser.parse_region(), affine.YieldOp)
        has_else = parser.parse_optional_keyword("else")
        otherwise = terminated(parser.parse_region(), affine.YieldOp) if has_else else Region()
        return cls.create(
            operands=operands,
            result_types=types or (),
            properties={"condition": condition},
            attributes=parser.parse_optional_attr_dict(),
            regions=[then, otherwise],
        )


def dialect() -> Dialect:
    ops = [op for op in affine.Affine.operations if op is not affine.IfOp]
    return Dialect("affine", [*ops, IfOp, MaxOp], list(affine.Affine.attributes))
