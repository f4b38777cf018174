"""A builder for the `arith` ops that replace an op."""

from xdsl.dialects import arith
from xdsl.ir import Attribute, Operation, SSAValue

from pypto_ir.dialects.canonicalization.arithmetic import integer_constant
from pypto_ir.dialects.types import INDEX
from pypto_ir.passes.support.editing import insert_before


class ScalarBuilder:
    """Inserts ops before `anchor`, at its location, and returns their results."""

    def __init__(self, anchor: Operation) -> None:
        self._anchor = anchor

    def __call__(self, op: Operation) -> SSAValue:
        return insert_before(self._anchor, op).results[0]

    def integer(self, value: int, kind: Attribute = INDEX) -> SSAValue:
        return self(integer_constant(value, kind))

    def compare(self, value: SSAValue, predicate: str, number: int) -> SSAValue:
        return self(arith.CmpiOp(value, self.integer(number, value.type), predicate))
