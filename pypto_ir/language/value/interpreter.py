"""Runs the scalar ops and the control flow of a block. A subclass gives meaning to the other ops."""

from __future__ import annotations

import operator
from collections.abc import Callable, Generator, Iterable, Sequence
from itertools import count
from typing import Any

import ml_dtypes
import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import bf16, f16, f32, i1
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pypto_ir.dialects.canonicalization.arithmetic import truncating_division, wrapped
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.structure import Exit, Jump, Loop, as_branch, as_exit, as_loop
from pypto_ir.dialects.system.scalars import ChooseOp, LookupOp, UndefinedOp

MAX_TRIPS = 1 << 22
_UNSIGNED = 2**64
_FLOATS: dict[Attribute, Any] = {f16: np.float16, bf16: ml_dtypes.bfloat16, f32: np.float32}
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
_INTEGER_TESTS = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)
_FLOAT_TESTS = {1: operator.eq, 2: operator.gt, 3: operator.ge, 4: operator.lt, 5: operator.le, 13: operator.ne}
"""The predicates of `arith.cmpf` that Python's comparisons give, by number."""

_FUNCTIONS: dict[type[Operation], Callable[..., Any]] = {
    **dict.fromkeys((arith.AddiOp, arith.AddfOp), operator.add),
    **dict.fromkeys((arith.SubiOp, arith.SubfOp), operator.sub),
    **dict.fromkeys((arith.MuliOp, arith.MulfOp), operator.mul),
    **dict.fromkeys((arith.ExtFOp, arith.TruncFOp, arith.SIToFPOp), float),
    **dict.fromkeys((arith.IndexCastOp, arith.FPToSIOp), int),
    arith.UIToFPOp: lambda a: float(a % _UNSIGNED),
    arith.DivSIOp: truncating_division,
    arith.RemSIOp: lambda a, b: a - b * truncating_division(a, b),
    arith.DivUIOp: lambda a, b: (a % _UNSIGNED) // (b % _UNSIGNED),
    arith.RemUIOp: lambda a, b: (a % _UNSIGNED) % (b % _UNSIGNED),
    arith.AndIOp: operator.and_,
    arith.OrIOp: operator.or_,
    arith.XOrIOp: operator.xor,
    arith.ShLIOp: lambda a, b: a << b % 64,
    arith.ShRSIOp: lambda a, b: a >> b % 64,
    arith.ShRUIOp: lambda a, b: a % _UNSIGNED >> b % 64,
    arith.MinSIOp: min,
    arith.MaxSIOp: max,
    arith.MinUIOp: lambda a, b: min(a % _UNSIGNED, b % _UNSIGNED),
    arith.MaxUIOp: lambda a, b: max(a % _UNSIGNED, b % _UNSIGNED),
    arith.DivfOp: np.divide,
    arith.MinimumfOp: np.minimum,
    arith.MaximumfOp: np.maximum,
    arith.NegfOp: operator.neg,
}

Running = Generator[None, None, Exit]
"""A block under way. It yields while an op has to wait, and returns the exit that ended it, with plain values."""


def held_as(kind: Attribute, number: Any) -> Any:
    """Wrap or round a number as a scalar of this type does."""
    if kind not in _FLOATS:
        return bool(number & 1) if kind == i1 else wrapped(int(number))
    with np.errstate(all="ignore"):
        return float(_FLOATS[kind](number))


class Interpreter:
    def __init__(self) -> None:
        self.values: dict[SSAValue, Any] = {}
        self._trips = 0

    def execute(self, op: Operation) -> Any:
        """Carry out an op that is neither scalar arithmetic nor control flow, and return its result."""
        raise refuse(op, f"{op.name} cannot run here; remove it")

    def has_to_wait(self, op: Operation) -> bool:
        return False

    def numbers(self, entries: Iterable[Index]) -> tuple[Any, ...]:
        return tuple(it if isinstance(it, int) else self.values[it] for it in entries)

    def run(self, block: Block, arguments: Sequence[Any] = ()) -> Running:
        values = self.values
        values.update(zip(block.args, arguments, strict=True))
        for op in block.ops:
            if op.regions:
                results, leaving = op.results, (yield from self._structured(op))
                if leaving.destination is not op:
                    return leaving
                values.update(zip(results, leaving.values, strict=True))
            elif op.next_op is None and (end := as_exit(op)):
                return end._replace(values=self.numbers(end.values))
            else:
                while self.has_to_wait(op):
                    yield
                result = self._evaluate(op)
                if op.results:
                    values[op.results[0]] = result
        return Exit(Jump.RETURN, None, ())

    def _structured(self, op: Operation) -> Running:
        if loop := as_loop(op):
            return (yield from self._loop(loop))
        branch = as_branch(op)
        block = op.regions[0].block if branch is None or self.values[branch.condition] else branch.otherwise
        return Exit(Jump.FALL, op, ()) if block is None else (yield from self.run(block))

    def _loop(self, loop: Loop) -> Running:
        carried, bounds = self.numbers(loop.inits), loop.bounds and self.numbers(loop.bounds[1:])
        if bounds and bounds[2] == 0:
            raise refuse(loop.op, "the step is 0, so the loop would never end; give another step")
        for counter in range(*bounds) if bounds else count():
            self._trips += 1
            if self._trips > MAX_TRIPS:
                raise refuse(
                    loop.op, f"the loops around kernels make over {MAX_TRIPS} trips; move this one into a kernel"
                )
            leaving = yield from self.run(loop.body, (counter, *carried) if bounds else carried)
            if leaving.destination is not loop.op or leaving.jump is not Jump.REPEAT:
                return leaving
            carried = tuple(leaving.values)
        return Exit(Jump.OUT, loop.op, carried)

    def _evaluate(self, op: Any) -> Any:
        kind = type(op)
        if (function := _FUNCTIONS.get(kind)) is not None:
            try:
                with np.errstate(all="ignore"):
                    return held_as(op.results[0].type, function(*self.numbers(op.operands)))
            except (ArithmeticError, ValueError) as error:
                raise refuse(op, f"this scalar has no value ({error}); test its operands first") from None
        if kind is arith.ConstantOp:
            return held_as(op.result.type, op.value.value.data)
        if kind is arith.CmpiOp:
            predicate, operands = op.predicate.value.data, self.numbers(op.operands)
            return _INTEGER_TESTS[predicate](*(it % _UNSIGNED if predicate > 5 else it for it in operands))
        if kind is arith.CmpfOp:
            return _FLOAT_TESTS[op.predicate.value.data](*self.numbers(op.operands))
        if kind is arith.SelectOp:
            return self.values[op.lhs if self.values[op.cond] else op.rhs]
        if kind is ChooseOp or kind is LookupOp:
            (position,), entries = (
                self.numbers([op.position]),
                self.numbers(op.values if kind is ChooseOp else op.table),
            )
            if not 0 <= position < len(entries):
                raise refuse(op, f"index {position} is outside a list of {len(entries)}; use a smaller one")
            return entries[position]
        return None if kind is UndefinedOp else self.execute(op)
