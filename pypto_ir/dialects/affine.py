"""xDSL's `affine` dialect, with the `affine.max` that it lacks."""

from typing import Self, cast

from xdsl.dialects import affine
from xdsl.dialects.builtin import AffineMapAttr, IndexType
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure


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


def dialect() -> Dialect:
    return Dialect("affine", [*affine.Affine.operations, MaxOp], list(affine.Affine.attributes))
