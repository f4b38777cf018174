"""Emit scalar code that is folded and shared as it is made."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from xdsl.dialects import arith
from xdsl.ir import Attribute, Block, Operation, SSAValue

from pypto_ir.dialects.canonicalization.arithmetic import fold_binary, integer_constant
from pypto_ir.dialects.declaration import DeclaredOp, Index
from pypto_ir.dialects.hints import to_hint
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.system.kernel import CoreOp
from pypto_ir.dialects.system.scalars import ChooseOp, LookupOp, UndefinedOp
from pypto_ir.dialects.types import INDEX
from pypto_ir.passes.support.editing import block_of

_Op = TypeVar("_Op", bound=Operation)


class Emitter:
    def __init__(self, core: CoreOp) -> None:
        self._block = core.body.block
        self._origin: Operation = core
        # A dead op that marks the end of the core's prologue.
        self._prologue_end = UndefinedOp(result_types=[INDEX])
        self._before = self._block.first_op
        self.emit(self._prologue_end)
        self._before = self._prologue_end
        self._in_prologue: dict[Hashable, SSAValue] = {}
        self._in_scope: dict[Hashable, SSAValue] = {}

    def move_to(self, block: Block, before: Operation | None, origin: Operation) -> None:
        """Emit from now on at this place, with the location of `origin`."""
        self._block, self._before, self._origin = block, before, origin

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Open a scope, whose values are not reused by the code after it."""
        count = len(self._in_scope)
        yield
        while len(self._in_scope) > count:
            self._in_scope.popitem()

    def emit(self, op: _Op) -> _Op:
        if self._before is None:
            self._block.add_op(op)
        else:
            self._block.insert_op_before(op, self._before)
        return located(op, self._origin)

    def hoist(self, op: _Op) -> _Op:
        """Emit at the start of the core, to run once."""
        block_of(self._prologue_end).insert_op_before(op, self._prologue_end)
        return located(op, self._origin)

    def value(self, index: Index) -> SSAValue:
        if not isinstance(index, int):
            return index
        if index not in self._in_prologue:
            self._in_prologue[index] = self.hoist(integer_constant(index)).result
        return self._in_prologue[index]

    def pure(
        self, kind: type[DeclaredOp], result: Attribute, *arguments: Any, label: str = "", **options: Hashable
    ) -> SSAValue:
        """Return the result of a pure op, reusing an equal one that dominates. Pass lists in `arguments` as tuples."""
        key = (kind, result, arguments, label, *options.items())
        if (found := self._in_scope.get(key) or self._in_prologue.get(key)) is None:
            op = kind(*arguments, result_types=[result], **options, **({"label": label} if label else {}))
            found = op.result
            found.name_hint = hint if SSAValue.is_valid_name(hint := to_hint(label)) else None
            if op.operands:
                self._in_scope[key] = self.emit(op).result
            else:
                self._in_prologue[key] = self.hoist(op).result
        return found

    def binary(self, kind: type[arith.SignlessIntegerBinaryOperation], left: Index, right: Index) -> Index:
        if (folded := fold_binary(kind, left, right)) is not None:
            return folded
        key = (kind, left, right)
        if key not in self._in_scope:
            self._in_scope[key] = self.emit(kind(self.value(left), self.value(right))).result
        return self._in_scope[key]

    def add(self, left: Index, right: Index) -> Index:
        return self.binary(arith.AddiOp, left, right)

    def multiply(self, left: Index, right: Index) -> Index:
        return self.binary(arith.MuliOp, left, right)

    def pick(self, values: Sequence[Index], position: Index, *, checked: bool = False) -> Index:
        """Emit `values[position]`. If `checked`, a position out of range faults even if the values are all equal."""
        if isinstance(position, int) and 0 <= position < len(values):
            return values[position]
        if not checked and len(set(values)) == 1:
            return values[0]
        # As an operand, a bad constant keeps the op from being hoisted out of a branch that never runs.
        position = self.value(position)
        if all(isinstance(value, int) for value in values):
            return self.pure(LookupOp, INDEX, tuple(values), position)
        return self.pure(ChooseOp, INDEX, position, tuple(map(self.value, values)))

    def select(self, condition: SSAValue, then: Index, otherwise: Index) -> Index:
        if then == otherwise:
            return then
        return self.emit(arith.SelectOp(condition, self.value(then), self.value(otherwise))).result
