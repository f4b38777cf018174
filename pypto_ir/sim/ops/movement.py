"""Semantics of `dialects.tile.movement`."""

from collections.abc import Sequence

from pypto_ir.dialects.tile.copies import STPhase
from pypto_ir.dialects.tile.copy_rules import misalignment
from pypto_ir.dialects.tile.geometry import packed_pitch, tile_pitch
from pypto_ir.dialects.tile.movement import SPLIT_UNITS, AccToVecMode, InsertOp, MoveOp, TileCopyOp
from pypto_ir.sim.numerics import Array
from pypto_ir.sim.ops.fixpipe import Scale, on_the_way
from pypto_ir.sim.ops.packing import checked_pitch, last_packing, packing_of
from pypto_ir.sim.semantics import Fault, Machine, implements
from pypto_ir.sim.views import Area, TileView
from pypto_ir.target import DType, Layout, Space
from pypto_ir.target.layouts import FRACTAL_ROWS, round_up

_FACTORS = frozenset({Space.Left, Space.Right})


def _take(
    op: TileCopyOp, dst: TileView, src: TileView, scale: Scale, rows: int, cols: int, row: int = 0, col: int = 0
) -> Array:
    """Return a rectangle of the source, as the destination receives it."""
    return on_the_way(op, _source_area(op, src, rows, cols, row, col).read(), src.dtype, dst.dtype, scale)


def _source_area(op: TileCopyOp, src: TileView, rows: int, cols: int, row: int, col: int) -> Area:
    pitch, spec, machine = None, src.spec, src.machine
    if spec.space is Space.Acc and rows > 0 and cols > 0:
        pitch = checked_pitch(machine, src, (row + rows, col + cols), _acc_pitch(op, src))
    elif spec.space is Space.Vec and spec.layout is Layout.NZ and not spec.compact:
        written = last_packing(machine, src)
        # Other instructions write UB too, so only a packing of this very shape is taken to be current.
        if written and written.shape == src.valid:
            checked_pitch(machine, src, (row + rows, col + cols), spec.rows)
    return src.area(rows, cols, row, col, pitch=pitch)


def _acc_pitch(op: TileCopyOp, src: TileView) -> int:
    spec = src.spec
    declared, own = packed_pitch(spec.rows), tile_pitch(spec, src.valid)
    if op.written_as.layout.is_fractal:
        if own != declared and src.valid_cols > FRACTAL_ROWS and src.extent is None:
            src.machine.warn(
                "unsettled",
                f"pto-isa copies {src.name} to NZ by its {spec.rows} declared rows, though the language documents a "
                "compact tail; run the product over all rows",
            )
        return own
    if op.offset is not None and not op.inserted_at():
        return own
    return declared if op.offset is None and 0 <= spec.valid[0] < spec.rows else packed_pitch(src.valid_rows)


@implements(InsertOp)
def insert(machine: Machine, op: TileCopyOp, dst: TileView, src: TileView, offset: Sequence[int], scale: Scale) -> None:
    (row, col), (rows, cols), spec = offset, src.valid, op.written_as
    if rows and cols and not (0 <= row <= spec.rows - rows and 0 <= col <= spec.cols - cols):
        raise Fault(
            "out-of-bounds",
            f"{rows}x{cols} elements at {list(offset)} do not fit {dst.name}, which is {spec.rows}x{spec.cols}; "
            "change the offset or the source's valid shape",
        )
    dst.area(rows, cols, row, col, seen_as=spec).write(_take(op, dst, src, scale, rows, cols))


@implements(MoveOp)
def move(
    machine: Machine, op: MoveOp, dst: TileView, src: TileView, offset: Sequence[int] | None, scale: Scale
) -> None:
    if offset is not None and op.inserts:
        insert(machine, op, dst, src, offset, scale)
        return
    row, col = offset or (0, 0)
    source, spec = src.spec, op.written_as
    if not (0 <= row < source.rows and 0 <= col < source.cols) and 0 not in dst.valid:
        raise Fault(
            "out-of-bounds",
            f"offset {[row, col]} is outside {src.name}, which is {source.rows}x{source.cols}; keep it inside",
        )
    if spec.space is Space.Scaling and src.dtype.width != dst.dtype.width:
        start = src.dtype.nbytes(col)
        nbytes = min(dst.dtype.nbytes(dst.valid_cols), source.nbytes - start)
        dst.flat(0, nbytes, DType.UINT8).write(src.flat(start, nbytes, DType.UINT8).read())
        return
    if op.split_axis is not None:
        _split(machine, op, dst, src, scale, row, col)
        return
    rows, cols = _moved_shape(dst, src) if offset is None else _extracted_shape(op, dst, src, offset)
    pitch = op.imposed_pitch(dst.valid_rows)
    if spec.space in _FACTORS and rows and cols:
        _check_factor_source(machine, src, row, col)
        pitch = op.factor_pitch(dst.valid)
        if not op.packs:
            rows, cols = spec.shape
    elif source.space is Space.Acc:
        _check_room(machine, dst, rows, cols)
    rows, cols = min(rows, source.rows - row, spec.rows), min(cols, source.cols - col, spec.cols)
    subblock = int(op.subblocks() == (1,))
    area = dst.area(rows, cols, pitch=pitch, subblock=subblock, seen_as=spec)
    packing = packing_of(dst, rows, cols, pitch) if pitch and rows > 0 and cols > 0 else None
    if source.space is Space.Acc or src.dtype.width != dst.dtype.width:
        area.write(_take(op, dst, src, scale, rows, cols, row, col))
        return
    origin = _source_area(op, src, rows, cols, row, col)
    origin.announce_read()
    area.announce_write()
    area.poke_from(origin)
    if packing:
        area.buffer.packings.note(packing)


def _check_factor_source(machine: Machine, src: TileView, row: int, col: int) -> None:
    if src.spec.layout.is_fractal:
        if (row or col) and (problem := misalignment((row, col), src.spec)):
            raise Fault("invalid", problem)
    elif src.spec.rows > 1:
        machine.warn(
            "unsettled",
            f"the language documents a move from {src.spec.layout} in Mat, but pto-isa reads {src.name} as fractals; "
            "make it NZ",
        )


def _check_room(machine: Machine, dst: TileView, rows: int, cols: int) -> None:
    """FIX writes as much as the source holds, whatever the shape of the destination."""
    spec = dst.spec
    if rows and cols and (rows > spec.rows or cols > spec.cols):
        cause = f"{rows}x{cols} elements leave Acc for {dst.name}, which is {spec.rows}x{spec.cols}"
        tell = machine.warn if dst.extent is None else machine.report
        tell("out-of-bounds", f"{cause}; enlarge it, or limit the valid shape of the source")


def _extracted_shape(op: MoveOp, dst: TileView, src: TileView, offset: Sequence[int]) -> tuple[int, int]:
    (row, col), (rows, cols), source = offset, dst.valid, src.spec
    if op.written_as.shape != dst.spec.shape:
        rows, cols = cols, rows
    if rows and cols and (row + rows > source.rows or col + cols > source.cols):
        raise Fault(
            "out-of-bounds",
            f"{rows}x{cols} elements at {list(offset)} reach past {src.name}, which is {source.rows}x{source.cols}; "
            "change the offset or the destination's valid shape",
        )
    return rows, cols


def _moved_shape(dst: TileView, src: TileView) -> tuple[int, int]:
    if src.spec.space is Space.Mat:
        return dst.valid
    if src.spec.space is dst.spec.space:
        return min(src.valid_rows, dst.valid_rows), min(src.valid_cols, dst.valid_cols)
    return src.valid


def _split(machine: Machine, op: MoveOp, dst: TileView, src: TileView, scale: Scale, row: int, col: int) -> None:
    """Give each vector core one half of an Acc tile, padded as the hardware pads it."""
    rows, cols = max(src.valid_rows - row, 0), max(src.valid_cols - col, 0)
    if op.acc_to_vec_mode is AccToVecMode.DualModeSplitM:
        rows = round_up(rows, SPLIT_UNITS[0]) // 2
        corners = (row, col), (row + rows, col)
    else:
        _check_phase(machine, op, src)
        cols = round_up(cols, SPLIT_UNITS[1]) // 2
        corners = (row, col), (row, col + cols)
    _check_room(machine, dst, rows, min(cols, src.valid_cols))
    dst = dst.whole  # its valid shape plays no part, and may be that of both halves together
    held_rows, held_cols = map(round_up, src.spec.shape, src.spec.fractal)
    for subblock, (top, left) in enumerate(corners):
        shape = min(rows, dst.spec.rows, held_rows - top), min(cols, dst.spec.cols, held_cols - left)
        dst.area(*shape, subblock=subblock).write(_take(op, dst, src, scale, *shape, top, left))


def _check_phase(machine: Machine, op: MoveOp, src: TileView) -> None:
    """With a phase, FIX waits for every fractal that it reads, also for one that only the padding adds."""
    written, padded = last_packing(machine, src), round_up(src.valid_cols, SPLIT_UNITS[1])
    if op.phase is not STPhase.Unspecified and written and round_up(written.shape[1], FRACTAL_ROWS) < padded:
        machine.warn(
            "deadlock",
            f"the split reads {padded} columns of {src.name}, and may wait forever for those that the product of "
            f"{written.shape[1]} did not write; give the right operand {padded} valid columns",
        )
