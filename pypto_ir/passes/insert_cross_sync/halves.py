"""Whether the two vector cores, each running one statement, can touch the same bytes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from itertools import product
from math import gcd

from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.analysis.congruences import FOLDABLE, UNKNOWN, Known, fold
from pypto_ir.analysis.index_forms import IndexForms
from pypto_ir.analysis.origins import Origins
from pypto_ir.analysis.polynomials import Polynomial, Symbols
from pypto_ir.analysis.windows import Patch, Windows
from pypto_ir.dialects.structure import Loop, as_branch, constant_of
from pypto_ir.dialects.system.scalars import UndefinedOp
from pypto_ir.dialects.tile.movement import TileCopyOp
from pypto_ir.dialects.types import tile_spec
from pypto_ir.passes.insert_cross_sync.joint import Joint
from pypto_ir.passes.support.editing import insert_before


class _OwnForms(IndexForms):
    """The forms on one vector core, which has unknowns of its own for the private values."""

    def __init__(
        self,
        symbols: Symbols,
        trips_back: Loop | None,
        known: Mapping[SSAValue, int],
        subblock: int,
        is_private: Callable[[SSAValue], bool],
    ) -> None:
        super().__init__(symbols, trips_back, known)
        self._subblock, self._is_private = subblock, is_private

    def differs_from_present(self, value: SSAValue) -> bool:
        return self._is_private(value) or super().differs_from_present(value)

    def _key(self, value: SSAValue) -> Hashable:
        if self._is_private(value):
            return value, self._subblock, super().differs_from_present(value)
        return super()._key(value)

    def _loop_value(self, loop: Loop, value: SSAValue) -> Polynomial | None:
        return None if self._is_private(value) and value in loop.carried else super()._loop_value(loop, value)


def _known_values(joint: Joint, subblock: int) -> dict[SSAValue, Known]:
    """What follows from constants and the subblock's number alone."""
    known = {joint.subblock: Known(subblock)}
    for op in joint.program.walk():
        if isinstance(op, FOLDABLE):
            lhs, rhs = (known.get(operand, UNKNOWN) for operand in op.operands)
            results = fold(op, lhs, rhs, natural=False)
            known[op.results[0]] = results[0] if len(results) == 1 else UNKNOWN
        elif op.results and (constant := constant_of(op.results[0])) is not None:
            known[op.results[0]] = Known(constant)
    return known


class Halves(Windows):
    """It hides the conditions that depend on the subblock, so that one path holds what either vector core does."""

    def __init__(self, joint: Joint) -> None:
        super().__init__(joint.program, Origins(joint.program))
        self._joint = joint
        self._runners: dict[Block | None, set[int]] = {}
        subblocks = range(joint.kernel.target.vector_cores_per_block)
        self._known = [_known_values(joint, subblock) for subblock in subblocks]
        self._note_runners(joint.program.body.block, set(subblocks))

    def _note_runners(self, block: Block, subblocks: set[int]) -> None:
        self._runners[block] = subblocks
        for op in [op for op in block.ops if op.regions]:
            branch = as_branch(op)
            for truth, region in zip((1, 0), op.regions, strict=False):
                taken = {n for n in subblocks if not branch or self._value(branch.condition, n) != Known(1 - truth)}
                for inner in region.blocks:
                    self._note_runners(inner, taken)
            if branch and branch.condition in self._joint.private:
                op.operands = insert_before(op, UndefinedOp(result_types=[branch.condition.type])).results

    def _value(self, value: SSAValue, subblock: int) -> Known:
        return self._known[subblock].get(value, UNKNOWN)

    def _separated(self, a: tuple[Polynomial, Polynomial], b: tuple[Polynomial, Polynomial]) -> bool:
        """Also where each core keeps to its own part of every band, whichever bands they are in."""
        terms = dict((b[0] - a[0]).terms)
        shift, band = terms.pop((), 0), gcd(*terms.values())
        first, second = a[1].constant, b[1].constant
        if band and first and second and first <= shift % band <= band - second:
            return True
        return super()._separated(a, b)

    def pairings(self, earlier: Operation, later: Operation) -> list[tuple[int, int]]:
        """The ways in which two different vector cores can run the two."""
        pairs = product(self._runners[earlier.parent], self._runners[later.parent])
        return [(one, other) for one, other in pairs if one != other]

    def patches_meet(self, earlier: Patch, later: Patch, trips_back: Loop | None, pairing: tuple[int, int]) -> bool:
        private = self._joint.private

        def forms(patch: Patch, loop: Loop | None, subblock: int, uses_known: bool) -> IndexForms:
            known = {value: number for value, number in patch.known if uses_known and value not in private}
            known[self._joint.subblock] = subblock
            return _OwnForms(self._symbols, loop, known, subblock, private.__contains__)

        return not any(
            self._apart(
                earlier, forms(earlier, trips_back, pairing[0], view), later, forms(later, None, pairing[1], view)
            )
            for view in {False, bool(earlier.known or later.known)}
        )

    def insertions_meet(self, earlier: Operation, later: Operation, pairing: tuple[int, int]) -> bool:
        """For two writes to a tile at one address, in any two trips."""
        if not (isinstance(earlier, TileCopyOp) and isinstance(later, TileCopyOp)):
            return True
        boxes = []
        for op, subblock in zip((earlier, later), pairing, strict=True):
            forms = _OwnForms(self._symbols, None, {self._joint.subblock: subblock}, subblock, lambda _: True)
            extents = map(Polynomial.of, tile_spec(op.src_tile).shape)
            boxes.append(list(zip(map(forms.of, op.inserted_at()), extents, strict=False)))
        return earlier.written_as != later.written_as or not self._boxes_apart(*boxes)
