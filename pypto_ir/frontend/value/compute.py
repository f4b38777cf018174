"""The computing ops. Each makes a tile for its result, and emits the destination-first op of the `tile` dialect."""

from __future__ import annotations

from functools import partial, reduce

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import declared_ops
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.tile import elementwise, fused, reduction
from pypto_ir.dialects.tile.conversions import RoundMode
from pypto_ir.dialects.tile.filling import ExpandsOp
from pypto_ir.dialects.tile.scratch import scratch_type
from pypto_ir.dialects.types import tile_spec
from pypto_ir.frontend import scalars
from pypto_ir.frontend.value.arrays import dtype_from, sizes
from pypto_ir.frontend.value.casts import cast_chain
from pypto_ir.frontend.value.incore import InCoreTranslator
from pypto_ir.frontend.value.movement import slice_of, transpose
from pypto_ir.frontend.value.placement import dtype_of, shape_of
from pypto_ir.frontend.value.terms import Index
from pypto_ir.frontend.value.vocabulary import INCORE
from pypto_ir.frontend.values import Refusal, Scalar, Value, constant, describe
from pypto_ir.target import DType
from pypto_ir.target.layouts import BLOCK_BYTES

_Op = type[Instruction]
_UNORDERED = (elementwise.AddOp, elementwise.MulOp, elementwise.MaximumOp, elementwise.MinimumOp)
_ROUNDINGS = {mode.removeprefix("CAST_").lower(): mode for mode in RoundMode}


def _scratch(tr: InCoreTranslator, op: _Op, tmp: Value, data: SSAValue, **options: object) -> SSAValue:
    """Allocate an op's scratch tile. The author's `tmp` is ignored, since the size needed differs by target."""
    if tmp is not None:
        shape_of(tmp)
    spec = scratch_type(op, tr.tiles.target, tile_spec(data), **options)
    return tr.tiles.new(spec.shape, spec.dtype)


def _is_column(tile: Value) -> bool:
    """Tell whether a tile is column-major. Ops that need rows then work on its transpose, which has the same bytes."""
    rows, cols = shape_of(tile)
    return cols == 1 < rows


def _unary(op: _Op, tr: InCoreTranslator, tile: Value, tmp: Value = None, *, high_precision: Value = False) -> Value:
    """Emit a unary op. `tmp` and `high_precision` change nothing, as the simulator is always precise."""
    src = tr.tiles.in_vec(tile)
    return tr.tiles.emit(op, out=tr.tiles.like(src), src=src).out


def _binary(op: _Op, tr: InCoreTranslator, lhs: Value, rhs: Value, tmp: Value = None) -> Value:
    if scalars.is_number(lhs) and not scalars.is_number(rhs):
        lhs, rhs = (rhs, lhs) if op in _UNORDERED else (expands(tr, rhs, lhs), rhs)
    lhs = tr.tiles.in_vec(lhs)
    if not scalars.is_number(rhs) and shape_of(rhs := tr.tiles.in_vec(rhs)) != shape_of(lhs):
        shapes = f"{list(shape_of(lhs))} and {list(shape_of(rhs))}"
        raise Refusal(f"the shapes {shapes} differ; to broadcast, use a row_expand_* or col_expand_* op")
    extra = {"tmp": _scratch(tr, op, tmp, lhs)} if op is elementwise.XorOp else {}
    return tr.tiles.emit(op, out=tr.tiles.like(lhs), lhs=lhs, rhs=rhs, **extra).out


def _partial(op: _Op, tr: InCoreTranslator, src0: Value, src1: Value) -> Value:
    """Emit a `part_` op, whose result is valid as far as either operand is."""
    src0, src1 = tr.tiles.in_vec(src0), tr.tiles.in_vec(src1)
    if shape_of(src0) != shape_of(src1):
        shapes = f"{list(shape_of(src0))} and {list(shape_of(src1))}"
        raise Refusal(f"the shapes {shapes} differ; give both one shape, and the smaller a valid shape")
    valid = tuple(map(partial(tr.binary, "max"), tr.tiles.valid_of(src0), tr.tiles.valid_of(src1)))
    return tr.tiles.emit(op, out=tr.tiles.new(shape_of(src0), dtype_of(src0), valid=valid), src0=src0, src1=src1).out


def _reduce(op: _Op, dim: int, tr: InCoreTranslator, tile: Value, tmp: Value = None) -> Value:
    if _is_column(src := tr.tiles.in_vec(tile)):
        return transpose(tr, _reduce(op, 1 - dim, tr, transpose(tr, src), tmp))
    (rows, cols), (valid_rows, valid_cols) = shape_of(src), tr.tiles.valid_of(src)
    dtype = DType.INT32 if issubclass(op, reduction.FindOp) else dtype_of(src)
    shape, valid = ((1, cols), (1, valid_cols)) if dim else ((rows, 1), (valid_rows, 1))
    out = tr.tiles.new(shape, dtype, valid=valid)
    return tr.tiles.emit(op, out=out, src=src, tmp=_scratch(tr, op, tmp, src, dim=dim), dim=dim).out


def _line(tr: InCoreTranslator, line: Value, matrix: Value, dim: int) -> SSAValue:
    rows, cols = shape_of(matrix)
    wanted, given = (1, cols) if dim else (rows, 1), shape_of(line)
    if given[dim] != wanted[dim] or (dim and given[0] != 1):
        raise Refusal(f"a tile of {list(given)} does not broadcast over {[rows, cols]}; pass one of {list(wanted)}")
    return tr.tiles.in_vec(line)


def _expand(op: _Op, dim: int, tr: InCoreTranslator, tile: Value, vector: Value) -> Value:
    src, line = tr.tiles.in_vec(tile), _line(tr, vector, tile, dim)
    if not dim and shape_of(line)[1] > 1:  # the device repeats 32 bytes of each row, and only the first column counts
        width, rows = BLOCK_BYTES // dtype_of(line).nbytes(), tr.tiles.valid_of(src)[0]
        if _is_column(src):
            line = slice_of(tr, line, shape_of(src), (0, 0))
        else:
            blocks = tr.tiles.new((shape_of(line)[0], width), dtype_of(line), valid=(rows, width))
            line = tr.tiles.emit(reduction.BroadcastOp, out=blocks, src=line, dim=0).out
    if _is_column(src):
        return transpose(tr, _expand(op, 1 - dim, tr, transpose(tr, src), transpose(tr, line)))
    return tr.tiles.emit(op, out=tr.tiles.like(src), src=src, scalar=line, dim=dim).out


def _expand_exp(dim: int, tr: InCoreTranslator, tile: Value, vector: Value) -> Value:
    return _unary(elementwise.ExpOp, tr, _expand(reduction.ExpandSubOp, dim, tr, tile, vector))


def _broadcast(dim: int, tr: InCoreTranslator, target: Value, vector: Value = None) -> Value:
    """Broadcast `vector` to the shape of `target`. With no `vector`, broadcast its first column or row."""
    shape, line = shape_of(target), tr.tiles.in_vec(target) if vector is None else _line(tr, vector, target, dim)
    if _is_column(target):
        first = line if dim or _is_column(line) else slice_of(tr, line, shape, (0, 0))
        return transpose(tr, _broadcast(1 - dim, tr, transpose(tr, target), transpose(tr, first)))
    out = tr.tiles.new(shape, dtype_of(line), valid=tr.tiles.valid_of(tr.tiles.in_vec(target)))
    return tr.tiles.emit(reduction.BroadcastOp, out=out, src=line, dim=dim).out


def _register_families() -> None:
    """Register the elementwise, reduction and fused ops as built-ins, under their names in the dialect."""
    for op in declared_ops(elementwise, reduction, fused):
        name = op.name.removeprefix("tile.")
        keyword = name + "_" * (name in ("and", "or", "not"))
        if issubclass(op, elementwise.BinaryOp):
            INCORE(keyword, f"{name}s")(partial(_binary, op))
        elif issubclass(op, fused.PartialOp):
            INCORE(name.replace("part", "part_"))(partial(_partial, op))
        elif issubclass(op, elementwise.UnaryOp) and op is not elementwise.CastOp:
            INCORE(keyword)(partial(_unary, op))
        for dim, axis in enumerate(("row", "col")):
            if issubclass(op, reduction.ReduceOp):
                INCORE(f"{axis}_{name.removeprefix('reduce_')}")(partial(_reduce, op, dim))
            elif issubclass(op, reduction.ExpandOp):
                INCORE(f"{axis}_{name}")(partial(_expand, op, dim))
    for dim, axis in enumerate(("row", "col")):
        INCORE(f"{axis}_expand")(partial(_broadcast, dim))
        INCORE(f"{axis}_expand_expdif")(partial(_expand_exp, dim))


_register_families()


@INCORE("expands")
def expands(tr: InCoreTranslator, target: Value, scalar: Value) -> Value:
    return tr.tiles.emit(ExpandsOp, out=tr.tiles.like(tr.tiles.in_vec(target)), scalar=scalar).out


@INCORE("full")
def full(tr: InCoreTranslator, shape: Value, dtype: Value, value: Value) -> Value:
    return tr.tiles.emit(ExpandsOp, out=tr.tiles.new(sizes(shape), dtype_from(dtype)), scalar=value).out


def _extreme(which: str, tr: InCoreTranslator, lhs: Value, rhs: Value, *more: Value) -> Value:
    if not all(map(scalars.is_number, (lhs, rhs, *more))):
        raise Refusal(f"this takes scalars; for tiles use pl.{which}imum or pl.row_{which}")
    return reduce(partial(tr.binary, which), (rhs, *more), lhs)


INCORE("min")(partial(_extreme, "min"))
INCORE("max")(partial(_extreme, "max"))


@INCORE("const")
def const(tr: InCoreTranslator, value: Value, dtype: Value) -> Value:
    return _cast_scalar(tr, constant(value, "the value"), dtype)


def _cast_scalar(tr: InCoreTranslator, value: Value, dtype: Value) -> Scalar:
    wanted = DType.INT64 if dtype is Index.INDEX else dtype_from(dtype)
    if isinstance(value, Scalar) and value.known is None:
        from_index = value.dtype is DType.INT64 and value.ssa in tr.indices and scalars.is_float(wanted)
        if from_index or (dtype is Index.INDEX and scalars.is_float(value.dtype)):
            raise Refusal(
                "Cast between float and index types is not supported, and a counter or a sum with a literal is an "
                "index; cast it to pl.INT32 first"
            )
    return scalars.convert(tr.builder, value, wanted)


@INCORE("cast")
def cast(tr: InCoreTranslator, input: Value, dtype: Value, mode: Value = "round") -> Value:
    if scalars.is_number(input):
        return _cast_scalar(tr, input, dtype)
    rounding = dict(enumerate(_ROUNDINGS.values())).get(mode) if type(mode) is int else _ROUNDINGS.get(str(mode))
    if rounding is None:
        raise Refusal(f"`mode` is {describe(mode)}; pass one of {', '.join(map(repr, _ROUNDINGS))}")
    tile = tr.tiles.in_vec(input)
    for hop in cast_chain(tr.tiles.target, dtype_of(tile), dtype_from(dtype)):
        tile = tr.tiles.emit(elementwise.CastOp, out=tr.tiles.like(tile, hop), src=tile, mode=rounding).out
    return tile
