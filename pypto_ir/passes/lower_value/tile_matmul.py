"""tile-matmul: shape each product for the cube unit."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.locations import located, refuse
from pypto_ir.dialects.system.control import IfOp, YieldOp
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.tile.matmul import MAX_PRODUCT_SIZE
from pypto_ir.dialects.types import TensorSpec, TensorType
from pypto_ir.dialects.value import data
from pypto_ir.dialects.value.compute import CastOp, MatmulOp, PartialOp
from pypto_ir.dialects.value.types import flat_shape, value_spec, value_type
from pypto_ir.passes.lower_value.emitter import Emitter
from pypto_ir.passes.lower_value.flows import Flows, closure, value_kernels
from pypto_ir.passes.lower_value.sums import has_vector_seed, may_be_narrower, refuse_stale_reads
from pypto_ir.passes.support.editing import discard, replace, substitute
from pypto_ir.target import Space, Target
from pypto_ir.target.layouts import BLOCK_BYTES, FRACTAL_ROWS, round_up

_FACTORS = (Space.Left, Space.Right)
_UNIT = 32
"""Panels start at multiples of this, where a fractal of any dtype starts."""


@dataclass(frozen=True)
class TileMatmulPass(ModulePass):
    """Cut each product along K, M and N until it fits L0, and pad a factor that could spoil the rows of a sum."""

    name = "tile-matmul"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in value_kernels(op):
            _lower(kernel)


def _lower(kernel: KernelOp) -> None:
    flows = Flows(kernel)
    if seeded := [op for op in flows.ops if isinstance(op, MatmulOp) and has_vector_seed(flows, op)]:
        for op in seeded:
            _add_in_vec(op)
        flows = Flows(kernel)
    products = [op for op in flows.ops if isinstance(op, MatmulOp) and value_spec(op.result).space is None]
    if not products:
        return
    partial, sums = flows.partial_values(), [op for op in products if op.acc is not None]
    for op in sums:
        refuse_stale_reads(flows, op)
    narrower = [op for op in sums if op.rows is None and may_be_narrower(flows, partial, op)]
    moves = {op: _moves_of(flows, op) for op in products}
    if any(factor in partial for op in products for factor in (op.lhs, op.rhs)):
        # Only a product knows which part of a factor counts, so the tiles wait in Mat.
        for move in [op for op in flows.ops if isinstance(op, data.MoveOp) and op.memory in _FACTORS]:
            substitute(move, move.rebuilt(memory=Space.Mat))
        moves = {}
    for op in products:
        is_placed = bool(moves.get(op))
        if op in narrower:
            op = _padded(op)
        if not is_placed:
            _cut(op, kernel.target)


def _add_in_vec(op: MatmulOp) -> None:
    """Turn a sum into a product and an addition, since no data path leads from Vec to Acc."""
    e, total = Emitter(op), op.acc
    product = e.emit(MatmulOp, lhs=op.lhs, rhs=op.rhs).result
    if op.starts is None:
        replace(op, [e.emit(PartialOp, kind="add", lhs=total, rhs=product).result])
        return
    ends = [located(YieldOp(product), op) for _ in range(2)]
    substitute(op, IfOp(op.starts, op.result_types, *(Region(Block([end])) for end in ends)))
    ends[1].operands = [Emitter(ends[1]).emit(PartialOp, kind="add", lhs=total, rhs=product).result]


def _moves_of(flows: Flows, op: MatmulOp) -> list[Operation]:
    """Return the moves by which the author put the factors in Left and Right."""

    def earlier(tile: SSAValue) -> list[SSAValue]:
        return [tile.owner.source] if isinstance(tile.owner, data.SetValidOp) else flows.sources.get(tile, [])

    found: list[Operation] = []
    for factor, side in zip((op.lhs, op.rhs), _FACTORS, strict=True):
        for move in (it.owner for it in closure([factor], earlier)):
            if isinstance(move, data.MoveOp) and move.memory in _FACTORS:
                if move.memory is not side:
                    cause = f"a tile in {move.memory} is needed in {side}, and no data path leads there"
                    raise refuse(op, f"{cause}; use the tile that it was moved from")
                found.append(move)
    return found


def _valid_size(e: Emitter, tile: SSAValue, axis: int) -> SSAValue:
    return e.emit(data.ValidDimOp, source=tile, axis=axis).result


def _padded(op: MatmulOp) -> MatmulOp:
    """Give `lhs` zeros past its valid rows, since the cube unit adds to all the rows of an accumulator."""
    e = Emitter(op)
    rows, depth = (_valid_size(e, op.lhs, axis) for axis in (0, 1))
    zeroed = e.emit(data.FillPadOp, source=op.lhs).result
    lhs = e.emit(data.SetValidOp, source=zeroed, valid=(flat_shape(zeroed)[0], depth)).result
    substitute(op, new := op.rebuilt(lhs=lhs, rows=rows))
    return new


def _panels(op: MatmulOp, target: Target) -> tuple[int, int, int]:
    """Return the M, K and N of the pieces. K is cut first, as that keeps the result in one accumulator."""
    (m, k), n, dtype = flat_shape(op.lhs), flat_shape(op.rhs)[1], value_spec(op.lhs).dtype
    left, right, acc = (target.memories[it].capacity for it in (*_FACTORS, Space.Acc))

    def deepest() -> int:
        most = min(left // dtype.nbytes(round_up(m, FRACTAL_ROWS)), right // dtype.nbytes(round_up(n, FRACTAL_ROWS)))
        most = min(most, MAX_PRODUCT_SIZE)
        unit = _UNIT if dtype.width <= 8 else FRACTAL_ROWS
        return k if round_up(k, BLOCK_BYTES * 8 // dtype.width) <= most else most // unit * unit

    while op.acc is None and (round_up(m, FRACTAL_ROWS) * round_up(n, FRACTAL_ROWS) * 4 > acc or not deepest()):
        m, n = (round_up(-(-m // 2), _UNIT), n) if m > n else (m, round_up(-(-n // 2), _UNIT))
    return m, deepest() or k, n


def _part(e: Emitter, tile: SSAValue, row: int, col: int, rows: int, cols: int) -> SSAValue:
    whole = flat_shape(tile)
    shape = min(rows, whole[0] - row), min(cols, whole[1] - col)
    kind = value_type(shape, value_spec(tile).dtype)
    return tile if shape == whole else e.emit(data.SliceOp, kind, source=tile, offsets=(row, col)).result


def _cut(op: MatmulOp, target: Target) -> None:
    (rows, depth), cols, (m, k, n) = flat_shape(op.lhs), flat_shape(op.rhs)[1], _panels(op, target)
    if (m, k, n) == (rows, depth, cols):
        return
    e = Emitter(op)
    lhs, rhs = (e.emit(data.MoveOp, source=it, memory=Space.Mat).result for it in (op.lhs, op.rhs))

    def product(row: int, col: int) -> SSAValue:
        bias = None if op.bias is None else _part(e, op.bias, 0, col, 1, n)
        rest = {"acc": op.acc, "bias": bias, "starts": op.starts}
        for start in range(0, depth, k):
            factors = {"lhs": _part(e, lhs, row, start, m, k), "rhs": _part(e, rhs, start, col, k, n)}
            total = e.emit(MatmulOp, None, **factors, **rest, rows=op.rows).result
            rest = {"acc": total}
        return total

    if (m, n) == (rows, cols):
        replace(op, [product(0, 0)])
        return
    # The result exceeds Acc, so each part leaves for GM: for the tensor that it is stored to, or else for a hidden one.
    cast = user if isinstance(user := _next_user(op), CastOp) else None
    last = cast or op
    store = user if isinstance(user := _next_user(last), data.StoreOp) and user.row_axis is None else None
    dtype, corner = value_spec(last.result).dtype, list[Index]((0, 0, 0))
    if store is not None and len(store.offsets) > 1:
        place, corner, e.anchor = store.arguments(), list(store.offsets), store
    else:
        store, place = None, {"tensor": e.emit(data.ScratchOp, TensorType(TensorSpec((1, rows, cols), dtype))).result}
    for row, col in ((row, col) for row in range(0, rows, m) for col in range(0, cols, n)):
        part = product(row, col)
        if cast is not None:
            kind = value_type(flat_shape(part), dtype)
            part = e.emit(CastOp, kind, source=part, mode=cast.mode, saturate=cast.saturate).result
        offsets = *corner[:-2], e.add(corner[-2], row), e.add(corner[-1], col)
        e.emit(data.StoreOp, None, **place | {"source": part, "offsets": offsets})
    if store is None:
        valid = _valid_size(e, lhs, 0), _valid_size(e, rhs, 1)
        whole = e.emit(data.LoadOp, last.result.type, tensor=place["tensor"], offsets=corner, valid=valid)
        last.result.replace_all_uses_with(whole.result)
    for dead in filter(None, (store, cast, op)):
        discard(dead)


def _next_user(op: MatmulOp | CastOp) -> Operation | None:
    """Return the only user of an op's result, if it is in the same block."""
    users = [use.operation for use in op.result.uses]
    return users[0] if len(users) == 1 and users[0].parent is op.parent else None
