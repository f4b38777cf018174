"""Fold constant integer arithmetic and the control flow that it decides."""

import operator
from collections import Counter
from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1, i64
from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.analysis.congruences import SIGNED_COMPARISONS, truncating_division
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.structure import Jump, as_branch, as_exit, as_loop, constant_of
from pypto_ir.dialects.system.control import LeaveOp, ScopeOp
from pypto_ir.dialects.system.scalars import ChooseOp
from pypto_ir.dialects.types import INDEX
from pypto_ir.passes.support.editing import (
    block_of,
    bodies,
    discard,
    insert_before,
    integer_constant,
    replace,
    take_ops,
)

_ARITHMETIC: dict[type[Operation], Callable[[int, int], int]] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.DivSIOp: truncating_division,
    arith.RemSIOp: lambda left, right: left - right * truncating_division(left, right),
    arith.MinSIOp: min,
    arith.MaxSIOp: max,
    arith.AndIOp: operator.and_,
    arith.OrIOp: operator.or_,
    arith.XOrIOp: operator.xor,
}
_RIGHT_UNITS = {arith.AddiOp: 0, arith.SubiOp: 0, arith.MuliOp: 1, arith.DivSIOp: 1, arith.OrIOp: 0, arith.XOrIOp: 0}
_LEFT_UNITS = {arith.AddiOp: 0, arith.MuliOp: 1, arith.OrIOp: 0, arith.XOrIOp: 0}
_LOGIC = (arith.AndIOp, arith.OrIOp, arith.XOrIOp)


def fold_binary(kind: type[Operation], left: Index, right: Index) -> Index | None:
    """The result of a 64-bit arith op, if it needs no op at run time."""
    first, second = constant_of(left), constant_of(right)
    if second == 0 and kind in (arith.DivSIOp, arith.RemSIOp):
        return None
    if first is not None and second is not None:
        return (_ARITHMETIC[kind](first, second) + 2**63) % 2**64 - 2**63
    if 0 in (first, second) and kind in (arith.MuliOp, arith.AndIOp):
        return 0
    if second is not None and _RIGHT_UNITS.get(kind) == second:
        return left
    return right if first is not None and _LEFT_UNITS.get(kind) == first else None


def _fold_scalar(op: Operation) -> Index | None:
    kind = type(op)
    if kind in _ARITHMETIC:
        result_type = op.results[0].type
        if result_type in (INDEX, i64) or (result_type == i1 and kind in _LOGIC):
            return fold_binary(kind, *op.operands)
    elif isinstance(op, arith.CmpiOp):
        left, right, predicate = constant_of(op.lhs), constant_of(op.rhs), op.predicate.value.data
        if left is not None and right is not None and predicate < len(SIGNED_COMPARISONS):
            return int(SIGNED_COMPARISONS[predicate](left, right))
    elif isinstance(op, arith.SelectOp):
        if (condition := constant_of(op.cond)) is not None:
            return op.lhs if condition else op.rhs
    elif isinstance(op, ChooseOp) and (position := constant_of(op.position)) is not None:
        return op.values[position] if 0 <= position < len(op.values) else None
    return None


def replace_with_index(op: Operation, value: Index) -> None:
    if not isinstance(value, SSAValue):
        value = insert_before(op, integer_constant(value, op.results[0].type)).result
    replace(op, [value])


def inline_body(op: Operation, body: Block) -> None:
    """Put one of an op's blocks in its place. If that block jumps elsewhere, what followed the op goes."""
    block, last = block_of(op), body.last_op
    leaving = as_exit(last)
    assert last is not None and leaving is not None
    for inner in take_ops(body):
        block.insert_op_before(inner, op)
    if leaving.destination is op:
        replace(op, list(leaving.values))
        discard(last)
    else:
        while last.next_op is not None:
            discard(last.next_op)


class Folder:
    """One forward sweep. A subclass extends `rewrite` with what it knows."""

    def __init__(self) -> None:
        self._leaves: Counter[Operation | None] = Counter()

    def fold(self, block: Block) -> None:
        op = block.first_op
        while op is not None:
            previous = op.prev_op
            if self.rewrite(op):
                op = block.first_op if previous is None else previous.next_op
                continue
            for body in bodies(op):
                self.fold(body)
            following = op.next_op
            if isinstance(op, LeaveOp):
                self._leaves[op.destination()] += 1
            elif isinstance(op, ScopeOp) and not self._is_left_early(op):
                inline_body(op, op.body.block)
            op = following if following is not None and following.parent is block else None

    def _is_left_early(self, scope: ScopeOp) -> bool:
        leaving = as_exit(scope.body.block.last_op)
        ends_in_leave = leaving is not None and leaving.destination is scope and leaving.jump is Jump.OUT
        return self._leaves[scope] > ends_in_leave

    def rewrite(self, op: Operation) -> bool:
        """Replace `op` if it can be, and tell whether it was. Its replacement is visited next."""
        if not op.regions:
            if (value := _fold_scalar(op)) is None:
                return False
            replace_with_index(op, value)
        elif (branch := as_branch(op)) and (condition := constant_of(branch.condition)) is not None:
            if (taken := branch.then if condition else branch.otherwise) is None:
                discard(op)
            else:
                inline_body(op, taken)
        elif (loop := as_loop(op)) and loop.bounds and _never_runs(*map(constant_of, loop.bounds[1:])):
            replace(op, list(loop.inits))
        else:
            return False
        return True


def _never_runs(start: int | None, stop: int | None, step: int | None) -> bool:
    return start is not None and stop is not None and step is not None and step != 0 and not range(start, stop, step)
