"""Instructions that compute each element of `out` from the same element of their inputs."""

from typing import ClassVar

from pypto_ir.dialects.declaration import Role, declare, require
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.tile.operands import FLOATS, NUMBERS, require_same_dtype, tile
from pypto_ir.dialects.types import dtype_of
from pypto_ir.target import DType, Pipe, Space


class ElementwiseOp(Instruction):
    PIPE = Pipe.V
    DTYPES: ClassVar[tuple[DType, ...]] = NUMBERS

    out = tile(Role.WRITE, Space.Vec)

    def check(self) -> None:
        dtype = dtype_of(self.out)
        require(dtype in self.DTYPES, f"{self.name} has no {dtype} form; use one of {', '.join(self.DTYPES)}")
        require_same_dtype(**{param.name: value for param, value in self.memory_operands()})


class UnaryOp(ElementwiseOp):
    src = tile(Role.READ, Space.Vec)


class BinaryOp(ElementwiseOp):
    lhs = tile(Role.READ, Space.Vec)
    rhs = tile(Role.READ, Space.Vec, or_scalar=True)


@declare
class AddOp(BinaryOp):
    """`out = lhs + rhs`."""

    name = "tile.add"
    SPELLINGS = {"add": {}, "adds": {}}


@declare
class ExpOp(UnaryOp):
    """`out = e ** src`."""

    name = "tile.exp"
    SPELLINGS = {"exp": {}}
    DTYPES = FLOATS
