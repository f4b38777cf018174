"""Computes where a tile's elements lie in memory, for the ops' effects and the simulator's accesses."""

from dataclasses import replace
from typing import NamedTuple

from xdsl.ir import SSAValue

from pypto_ir.dialects.declaration import Role
from pypto_ir.dialects.instruction import ByteRange, Effect
from pypto_ir.dialects.types import TileSpec, tile_spec
from pypto_ir.target import Layout, Space
from pypto_ir.target.layouts import FRACTAL_ROWS, round_up

COLUMN_MAJOR = frozenset({Layout.DN, Layout.ZN, Layout.NN})
"""The column-major layouts, which store a matrix as ND, NZ and ZZ store its transpose."""

_CUBE_OPERANDS = frozenset({Space.Left, Space.Right, Space.Acc})


class Axis(NamedTuple):
    """The strides of one axis, in elements: `inner` within a fractal of `size`, and `outer` between fractals."""

    size: int
    inner: int
    outer: int

    @staticmethod
    def linear(stride: int) -> "Axis":
        return Axis(1, stride, stride)

    def offset(self, position: int) -> int:
        fractal, within = divmod(position, self.size)
        return fractal * self.outer + within * self.inner


def tile_axes(spec: TileSpec, pitch: int) -> tuple[Axis, Axis]:
    """Return the row and column axes. `pitch` stands for R in DN, NZ and NN, and for C in ND, ZN and ZZ."""
    height, width = spec.fractal
    match spec.layout:
        case Layout.ND:
            return Axis.linear(pitch), Axis.linear(1)
        case Layout.DN:
            return Axis.linear(1), Axis.linear(pitch)
        case Layout.NZ:
            return Axis.linear(width), Axis(width, 1, pitch * width)
        case Layout.ZN:
            return Axis(height, 1, pitch * height), Axis.linear(height)
        case Layout.ZZ:
            return Axis(height, width, pitch * height), Axis(width, 1, height * width)
        case Layout.NN:
            return Axis(height, 1, height * width), Axis(width, height, pitch * width)


def pitch_axis(spec: TileSpec) -> int:
    """Return the axis whose size is the tile's pitch."""
    return 0 if spec.layout in (Layout.DN, Layout.NZ, Layout.NN) else 1


def tile_pitch(spec: TileSpec, valid: tuple[int, int] | None = None) -> int:
    """Return a tile's own pitch, which an instruction may override. Without `valid`, return the largest possible."""
    axis = pitch_axis(spec)
    size = spec.shape[axis]
    if spec.space in _CUBE_OPERANDS:
        return round_up(valid[axis] if valid and spec.compact == 1 else size, spec.fractal[axis])
    return round_up(size, spec.fractal[axis]) if spec.layout in (Layout.ZZ, Layout.NN) else size


def packed_pitch(rows: int) -> int:
    """Return the NZ pitch of an instruction that has no pitch parameter, and so packs the rows that it handles."""
    return round_up(rows, FRACTAL_ROWS)


def transposed(spec: TileSpec) -> TileSpec:
    """Return the type that reads the same bytes as the transposed matrix."""
    pairs = {Layout.ND: Layout.DN, Layout.NZ: Layout.ZN, Layout.ZZ: Layout.NN}
    layout = (pairs | {second: first for first, second in pairs.items()})[spec.layout]
    return replace(spec, rows=spec.cols, cols=spec.rows, layout=layout, valid=(spec.valid[1], spec.valid[0]))


def span(spec: TileSpec, rows: int, cols: int, pitch: int | None = None) -> int:
    """Return the bytes from a tile's address to the end of its first `rows` x `cols` elements."""
    down, across = tile_axes(spec, tile_pitch(spec) if pitch is None else pitch)
    return spec.dtype.nbytes(down.offset(rows - 1) + across.offset(cols - 1) + 1)


def leaves_tile(name: str, start: int, stop: int, size: int) -> str:
    """Return the message for an access to bytes `start` to `stop` of a planned tile of `size` bytes."""
    return (
        f"{name} has {size} bytes, but is accessed at bytes {start} to {stop}, where other tiles may lie; "
        "make the tile larger, or check the offsets and the operands' valid shapes"
    )


def reaching(value: SSAValue, role: Role, nbytes: int) -> Effect:
    """Return the effect of an access that may reach `nbytes` from a tile's address, even past its end."""
    return Effect(value, role, ByteRange(0, nbytes) if nbytes > tile_spec(value).footprint else None)


def covering(value: SSAValue, role: Role, rows: int, cols: int) -> Effect:
    """Return the effect of an access to `rows` x `cols` elements, which may pass the tile's declared shape."""
    return reaching(value, role, span(tile_spec(value), rows, cols))
