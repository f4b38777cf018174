"""A builder for the few scalar ops and regions that the pass adds."""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from pypto_ir.dialects.canonicalization.arithmetic import fold_binary
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.system.control import IfOp, SectionOp, YieldOp
from pypto_ir.dialects.types import INDEX
from pypto_ir.target import Core

_Op = TypeVar("_Op", bound=Operation)


class Before:
    """Inserts ops before `anchor`, with the location of `source`. With no anchor, they end `source`'s block."""

    def __init__(self, anchor: Operation | None, source: Operation) -> None:
        block = (anchor or source).parent
        assert block is not None
        self._block, self._anchor, self._source = block, anchor, source

    def place(self, op: _Op) -> _Op:
        """Insert an op that has a location already."""
        if self._anchor is None:
            self._block.add_op(op)
        else:
            self._block.insert_op_before(op, self._anchor)
        return op

    def emit(self, op: _Op) -> _Op:
        return self.place(located(op, self._source))

    def value(self, op: Operation) -> SSAValue:
        return self.emit(op).results[0]

    def index(self, number: int) -> SSAValue:
        return self.value(arith.ConstantOp(IntegerAttr(number, INDEX)))

    def plus(self, value: SSAValue, number: int) -> SSAValue:
        return self.compute(arith.AddiOp if number > 0 else arith.SubiOp, value, abs(number))

    def compute(self, kind: type[arith.SignlessIntegerBinaryOperation], lhs: Index, rhs: Index) -> SSAValue:
        """Return the result of an integer op, which is left out if it folds."""
        if (known := fold_binary(kind, lhs, rhs)) is None:
            return self.value(kind(self._as_value(lhs), self._as_value(rhs)))
        return self._as_value(known)

    def _as_value(self, number: Index) -> SSAValue:
        return self.index(number) if isinstance(number, int) else number

    def body(self, arguments: Sequence[SSAValue] = ()) -> tuple[Region, "Before"]:
        """Return a new region with arguments of these values' types, and a builder that inserts into it."""
        end = located(YieldOp(), self._source)
        return Region(Block([end], arg_types=[it.type for it in arguments])), Before(end, self._source)

    def section(self, core: Core) -> "Before":
        region, inside = self.body()
        self.emit(SectionOp(core, (), region))
        return inside

    def when(self, condition: SSAValue) -> "Before":
        region, inside = self.body()
        self.emit(IfOp(condition, (), region, self.body()[0]))
        return inside
