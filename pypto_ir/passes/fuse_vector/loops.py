"""Emits one phase: its loops over rows and columns, and the register ops in them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from pypto_ir.dialects.declaration import DeclaredOp, Index
from pypto_ir.dialects.vf import arithmetic, bitwise, masks, reductions
from pypto_ir.dialects.vf.conversions import OF_TILE_CAST, AsTypeOp
from pypto_ir.dialects.vf.modes import MergeMode, SaturateMode
from pypto_ir.dialects.vf.moves import FullOp
from pypto_ir.dialects.vf.wide import MulAddDstOp
from pypto_ir.passes.fuse_vector.builder import Builder, Scope
from pypto_ir.passes.fuse_vector.expressions import Compute, Expression, Load, Pattern, Reduce, Scalar
from pypto_ir.passes.fuse_vector.phases import Phase, Store
from pypto_ir.passes.fuse_vector.recipes import extreme
from pypto_ir.passes.fuse_vector.tiles import Place, Unfusable
from pypto_ir.passes.fuse_vector.transfers import Chunk, Position, Row, Transfers
from pypto_ir.target import DType

_MAX_UNROLLED = 8
"""The registers of the longest row that is written out in full."""
_REDUCTION_UNROLL = 4
"""A loop that accumulates waits for its last sum on each trip, so each trip takes several registers."""

_ACROSS_LANES: dict[type[DeclaredOp], type[DeclaredOp]] = {
    arithmetic.AddOp: reductions.ReduceSumOp,
    arithmetic.MaxOp: reductions.ReduceMaxOp,
    arithmetic.MinOp: reductions.ReduceMinOp,
}
_TAKE_SCALARS: tuple[type, ...] = (*_ACROSS_LANES, arithmetic.MulOp, MulAddDstOp, masks.CompareOp, bitwise.ShiftOp)
"""The ops with a documented form for a scalar as the second source."""

_Values = Sequence[SSAValue]
_Body = Callable[[Scope, Sequence[Chunk], _Values], _Values]


class LoopNest:
    def __init__(self, builder: Builder, phase: Phase, roomy: frozenset[Place]) -> None:
        self._b, self._phase = builder, phase
        expressions = phase.expressions()
        self._reductions = [it for it in expressions if isinstance(it, Reduce)]
        self._width = max(it.dtype.nbytes() for it in expressions)
        accesses = [it.access for it in phase.loads] + [it.access for it in phase.stores]
        self._patterns = {access.pattern for access in accesses}
        rows, cols = phase.domain
        is_flat = not self._reductions and all(
            access.pattern is Pattern.ELEMENT and access.tile.row_step == cols.value for access in accesses
        )
        self._transfers = Transfers(builder, phase.domain, self._width, is_flat, roomy)
        self._lanes, self._most = self._transfers.lanes, cols.most
        self._rows, self._cols = builder.size(rows), builder.size(cols)
        if is_flat:
            self._rows, self._cols = 1, builder.binary(builder.top, arith.MuliOp, self._rows, self._cols)
            self._most *= rows.most
        # A reduction of nothing leaves its result as it was.
        elif self._reductions and phase.dim == 0 and not cols.least:
            self._rows = self._unless_empty(self._rows, self._cols)
        elif self._reductions and phase.dim == 1 and not rows.least:
            self._cols = self._unless_empty(self._cols, self._rows)
        self._last_sweep = max(
            [it.value.sweep for it in phase.stores if it.access.pattern not in (Pattern.PER_ROW, Pattern.PER_COLUMN)]
            + [it.sweep - 1 for it in self._reductions],
            default=0,
        )

    def emit(self) -> None:
        if self._reductions and self._phase.dim == 1:
            self._over_columns(self._b.top, (), self._down_columns)
        else:
            self._b.loop(self._b.top, (0, self._rows, 1), (), self._along_row)

    def _unless_empty(self, count: Index, other: Index) -> Index:
        b = self._b
        return b.binary(b.top, arith.MuliOp, count, b.binary(b.top, arith.MinSIOp, other, 1))

    def _is_unrolled(self) -> bool:
        registers = -(-self._most // self._lanes)
        if self._last_sweep or Pattern.BIT in self._patterns:
            return registers <= _MAX_UNROLLED
        if self._reductions or not self._patterns.isdisjoint((Pattern.PADDED, Pattern.FRACTAL)):
            return registers <= (_MAX_UNROLLED if isinstance(self._cols, int) else _REDUCTION_UNROLL)
        return registers <= 2

    def _chunk(self, scope: Scope, start: Index) -> Chunk:
        b = self._b
        return Chunk(scope, start, b.clamp(scope, b.binary(scope, arith.SubiOp, self._cols, start), self._lanes))

    def _over_columns(self, scope: Scope, inits: _Values, body: _Body) -> _Values:
        """Pass all columns to `body`, a few registers at a time. Only the last ones need masks."""
        b, lanes, cols = self._b, self._lanes, self._cols
        if self._is_unrolled():
            return body(scope, [self._chunk(b.top, start) for start in range(0, self._most, lanes)], inits)
        step = lanes * (_REDUCTION_UNROLL if self._reductions else 2 if Pattern.FRACTAL in self._patterns else 1)

        def whole(inner: Scope, start: Index, carried: _Values) -> _Values:
            starts = (b.binary(inner, arith.AddiOp, start, offset) for offset in range(0, step, lanes))
            return body(inner, [Chunk(inner, first, lanes) for first in starts], carried)

        def partly(inner: Scope, start: Index, carried: _Values) -> _Values:
            return body(inner, [self._chunk(inner, start)], carried)

        end = b.binary(b.top, arith.MuliOp, b.binary(b.top, arith.DivSIOp, cols, step), step)
        carried = b.loop(scope, (0, end, step), inits, whole)
        if not isinstance(cols, int) or not isinstance(end, int):
            return b.loop(scope, (end, cols, lanes), carried, partly)
        rest = [self._chunk(b.top, start) for start in range(end, cols, lanes)]
        return body(scope, rest, carried) if rest else carried

    def _along_row(self, scope: Scope, number: Index, _: _Values) -> _Values:
        b, row, is_unrolled = self._b, Row(scope, number), self._is_unrolled()
        if self._last_sweep and not is_unrolled:
            raise Unfusable
        every = Position(scope, row, Chunk(b.top, 0, self._lanes))
        for sweep in range(self._last_sweep + 1):
            folds = [it for it in self._reductions if it.sweep == sweep + 1]
            inits = [] if is_unrolled else [self._identity(it) for it in folds]
            totals = self._over_columns(scope, inits, partial(self._sweep, row, sweep, folds))
            mask = self._mask(self._chunk(b.top, 0) if is_unrolled else every.chunk)
            for fold, total in zip(folds, totals, strict=True):
                b.origin = fold.source
                scope.values[fold] = b.value(scope, _ACROSS_LANES[fold.combine](total, mask))
        for store in self._stores(Pattern.PER_ROW):
            value = scope.values[store.value] if isinstance(store.value, Reduce) else self._value(store.value, every)
            b.origin = store.step.op
            self._transfers.store_line(store.access.tile, row, value)
        return ()

    def _sweep(
        self, row: Row, sweep: int, folds: Sequence[Reduce], scope: Scope, chunks: Sequence[Chunk], carried: _Values
    ) -> _Values:
        terms = self._elements([Position(scope, row, chunk) for chunk in chunks], sweep, folds)
        totals = []
        for place, fold in enumerate(folds):
            self._b.origin, pairs = fold.source, list(zip(terms[place], chunks, strict=True))
            whole = [term for term, chunk in pairs if chunk.live == self._lanes or _ignores_inactive_lanes(fold)]
            # The first chunk of a row has the most lanes, so with nothing carried it can start the total.
            whole = whole or ([] if carried else [pairs[0][0]])
            rest, every = pairs[len(whole) :], self._b.mask(scope, self._lanes, self._width)
            while len(whole) > 1:
                joined = zip(whole[::2], whole[1::2], strict=False)
                whole = [self._b.value(scope, fold.combine(*it, every)) for it in joined] + whole[len(whole) & ~1 :]
            if carried:
                whole = [self._b.value(scope, fold.combine(carried[place], *whole, every)) if whole else carried[place]]
            (total,) = whole
            for term, chunk in rest:
                merge = fold.combine(total, term, self._mask(chunk), MergeMode.MERGING, target=total)
                total = self._b.value(scope, merge)
            totals.append(total)
        return totals

    def _down_columns(self, outer: Scope, chunks: Sequence[Chunk], _: _Values) -> _Values:
        b, folds = self._b, self._reductions

        def trip(scope: Scope, number: Index, carried: _Values) -> _Values:
            terms = self._elements([Position(scope, Row(scope, number), chunk) for chunk in chunks], 0, folds)
            totals, following = iter(carried), []
            for fold, values in zip(folds, terms, strict=True):
                b.origin = fold.source
                for term, chunk in zip(values, chunks, strict=True):
                    following.append(b.value(scope, fold.combine(next(totals), term, self._mask(chunk))))
            return following

        totals = iter(b.loop(outer, (0, self._rows, 1), [self._identity(it) for it in folds for _ in chunks], trip))
        results = {(fold, chunk.start): next(totals) for fold in folds for chunk in chunks}
        for store in self._stores(Pattern.PER_COLUMN):
            b.origin = store.step.op
            assert isinstance(store.value, Reduce)
            for chunk in chunks:
                at = Position(outer, Row(outer, 0), chunk)
                self._transfers.store(store.access, at, results[store.value, chunk.start])
        return ()

    def _elements(self, positions: Sequence[Position], sweep: int, folds: Sequence[Reduce]) -> list[list[SSAValue]]:
        """Compute and store the elements of one sweep, and return each reduction's terms."""
        stores = [it for it in self._stores(Pattern.ELEMENT) if it.value.sweep == sweep]
        terms: list[list[SSAValue]] = [[] for _ in folds]
        for at in positions:
            for store in stores:
                value, self._b.origin = self._value(store.value, at), store.step.op
                self._transfers.store(store.access, at, value)
            for found, fold in zip(terms, folds, strict=True):
                found.append(self._value(fold.inputs[0], at))
        for store in (it for it in self._stores(Pattern.FRACTAL) if it.value.sweep == sweep):
            parts, self._b.origin = [(at, self._value(store.value, at)) for at in positions], store.step.op
            self._transfers.store_fractals(store.access.tile, parts)
        return terms

    def _stores(self, pattern: Pattern) -> list[Store]:
        return [store for store in self._phase.stores if store.access.pattern is pattern]

    def _mask(self, chunk: Chunk) -> SSAValue:
        return self._b.mask(chunk.scope, chunk.live, self._width)

    def _identity(self, fold: Reduce) -> SSAValue:
        value = 0 if fold.combine is arithmetic.AddOp else extreme(fold.dtype, fold.combine is arithmetic.MinOp)
        return self._splat(value, fold.dtype)

    def _splat(self, value: SSAValue | float, dtype: DType) -> SSAValue:
        b = self._b
        scalar = b.scalar(float(value) if isinstance(value, int) and dtype.is_float() else value)
        every = b.mask(b.top, self._lanes, self._width)
        return b.shared(b.top, (FullOp, scalar, dtype), lambda: FullOp(scalar, every, dtype))

    def _value(self, value: Expression, at: Position) -> SSAValue:
        """Compute a value once, outside the loops along which it does not change."""
        if 1 not in value.varies:
            scope = at.row.scope if value.varies else self._b.top
            at = Position(scope, at.row, Chunk(self._b.top, 0, self._lanes))
        key = value, at.chunk.start
        if key not in at.scope.values:
            at.scope.values[key] = self._computed(value, at)
        return at.scope.values[key]

    def _computed(self, value: Expression, at: Position) -> SSAValue:
        b = self._b
        if isinstance(value, Compute):
            inputs = [self._operand(value, place, at) for place in range(len(value.inputs))]
            b.origin = value.source
            return b.value(at.scope, _register_op(value, inputs, self._mask(at.chunk)))
        b.origin = value.source
        if isinstance(value, Scalar):
            return self._splat(value.value, value.dtype)
        if isinstance(value, Reduce):
            return b.value(at.scope, FullOp(at.scope.values[value], self._mask(at.chunk)))
        assert isinstance(value, Load)
        access = value.access
        match access.pattern:
            case Pattern.PER_ROW:
                return self._transfers.load_line(access.tile, at.row)
            case Pattern.PADDED:
                return self._transfers.load_padded(access, at, self._value(value.inputs[0], at))
            case Pattern.BIT:
                return self._transfers.load_bits(access.tile, at)
        return self._transfers.load(access, at)

    def _operand(self, user: Compute, place: int, at: Position) -> SSAValue:
        value = user.inputs[place]
        takes_scalar = issubclass(user.kind, _TAKE_SCALARS) and value.dtype not in user.kind.SCALAR_FORM_LACKS
        if place == 1 and isinstance(value, Scalar) and takes_scalar:
            return self._b.scalar(value.value)
        return self._value(value, at)


def _ignores_inactive_lanes(fold: Reduce) -> bool:
    """Tell whether it sums the results of an op that zeroes the lanes beyond a row's end."""
    (terms,) = fold.inputs
    is_zeroed = isinstance(terms, Compute) and terms.kind not in (masks.SelectOp, MulAddDstOp) and 1 in terms.varies
    return is_zeroed and fold.combine is arithmetic.AddOp


def _register_op(value: Compute, inputs: _Values, mask: SSAValue) -> Operation:
    if value.kind is masks.SelectOp:
        return masks.SelectOp(*inputs)
    if value.kind is MulAddDstOp:
        return MulAddDstOp(*inputs[:2], mask, target=inputs[2])
    op = value.kind(*inputs, mask, **value.options)
    # The sources leave open a NaN in a float that saturates, and a huge value in an integer that wraps.
    unsettled = SaturateMode.ON if value.dtype.is_float() else SaturateMode.OFF
    if isinstance(op, AsTypeOp) and value.inputs[0].dtype.is_float() and op.saturate is unsettled:
        op.attributes[OF_TILE_CAST] = UnitAttr()
    return op
