"""Checks that a matrix in fractals is read at the pitch at which it was written.

A product takes no pitch: it packs the fractals of its valid shape, in Left, Right and Acc. A copy steps by the declared
shape unless the tile is `compact`. So each write notes its pitch, and a read at another one is a finding.
"""

from pypto_ir.dialects.tile.geometry import pitch_axis, span
from pypto_ir.sim.memory import Packing
from pypto_ir.sim.semantics import Machine
from pypto_ir.sim.views import Area, TileView
from pypto_ir.target import Layout, Space
from pypto_ir.target.layouts import round_up

_LINES = "rows", "columns"


def packing_of(tile: TileView, rows: int, cols: int, pitch: int) -> Packing:
    """Describe a write of this shape, which is not empty."""
    spec = tile.spec
    stop = tile.address + span(spec, rows, cols, pitch)
    return Packing(tile.address, stop, spec.shape[pitch_axis(spec)], pitch, (rows, cols))


def last_packing(machine: Machine, tile: TileView) -> Packing | None:
    """Return how the tile was last written. An alias of another size may read the bytes as its author likes."""
    packing = machine.buffer(tile.spec.space).packings.at(tile.address)
    return packing if packing and packing.declared == tile.spec.shape[pitch_axis(tile.spec)] else None


def checked_pitch(machine: Machine, tile: TileView, shape: tuple[int, int], pitch: int) -> int:
    """Report a read of the top left `shape` that would scramble the tile, and return the pitch to read at."""
    written = last_packing(machine, tile)
    if written is None or written.pitch == pitch or 0 in shape:
        return pitch
    spec = tile.spec
    axis = pitch_axis(spec)
    if min(shape[1 - axis], written.shape[1 - axis]) <= spec.fractal[1 - axis]:
        return pitch  # a single line of fractals has no pitch
    lines = _LINES[axis]
    cause = f"{tile.name} was written with a pitch of {written.pitch} {lines}, and is read with one of {pitch}"
    fix = _fix(tile, written, pitch, lines)
    if spec.layout is Layout.ZZ:
        machine.warn("unsettled", f"{cause}, which may scramble a tail in K on {machine.target.name}; {fix}")
        return written.pitch
    machine.report("invalid", f"{cause}, which scrambles it; {fix}")
    return pitch


def _fix(tile: TileView, written: Packing, pitch: int, lines: str) -> str:
    spec = tile.spec
    axis = pitch_axis(spec)
    needed = written.shape[axis]
    if spec.space is Space.Vec:
        return f"declare it with {written.pitch} rows, or with whole fractals and compact=1"
    if spec.space is not Space.Acc:
        return f"set its valid {lines} before the move" if spec.compact == 1 else "declare it with compact=1"
    if 0 <= spec.valid[0] < spec.rows and spec.compact == 1:
        return "declare it with valid_shape=[-1, -1], and call set_validshape"
    if round_up(tile.valid_rows, spec.fractal[0]) == written.pitch and pitch > written.pitch:
        return "declare it with compact=1"
    return f"keep to the {needed} valid rows of the product that wrote it, in it and in the next left operand"


def factor_area(machine: Machine, tile: TileView, shape: tuple[int, int]) -> Area:
    """Return what a product reads of a Left or Right tile."""
    axis = pitch_axis(tile.spec)
    return tile.area(*shape, pitch=checked_pitch(machine, tile, shape, round_up(shape[axis], tile.spec.fractal[axis])))
