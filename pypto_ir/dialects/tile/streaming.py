"""Rules that follow from how the vector unit walks a tile: row by row, and one register at a time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Final

from pypto_ir.dialects.rules import PlacedTile, Rule, RunTimeRule
from pypto_ir.dialects.tile.rules import listed, overlap, tiles_named
from pypto_ir.dialects.types import TileSpec, tile_spec
from pypto_ir.target import DType, Layout, Target

AS_ROWS: Final = "columns_as_rows"
"""The attribute that marks an op whose `[n, 1]` operands an exporter must pass as `[1, n]` rows."""

_ROW_MAJOR: Final = (Layout.ND, Layout.ZN, Layout.ZZ)
_REPEAT_BYTES: Final = 256


def is_column(spec: TileSpec) -> bool:
    return spec.cols == 1 and not spec.layout.is_fractal


@dataclass(frozen=True)
class RowMajor(Rule):
    operands: tuple[str, ...]

    def violation(self, op: Any, target: Target) -> str | None:
        for name, value in tiles_named(op, self.operands).items():
            spec = tile_spec(value)
            if spec.layout not in _ROW_MAJOR and AS_ROWS not in op.attributes:
                view = f"see the column as a [1, {spec.rows}] ND tile at the same address"
                fix = view if is_column(spec) else "use an ND tile"
                return f"it takes row-major tiles only, and `{name}` is {spec.layout}; {fix}"
        return None

    def describe(self) -> str:
        return f"The layout of {listed(self.operands)} is row-major: {', '.join(_ROW_MAJOR)}."


@dataclass(frozen=True)
class SameOrder(RunTimeRule):
    """Warns where the device would pair the wrong elements, since it pairs them by their place in memory.

    The device ignores fractals. And where the types say that all rows are full, it walks each tile as one long row.
    """

    leader: str
    others: tuple[str, ...]
    warns: bool = field(default=True, kw_only=True)

    def run_time_violation(self, tiles: Mapping[str, PlacedTile], target: Target) -> str | None:
        leader = tiles[self.leader]
        spec, (rows, cols) = leader.spec, leader.valid
        others = {name: tiles[name] for name in self.others if name in tiles}
        is_flat = rows > 1 and all(it.valid[1] == it.spec.cols for it in (leader, *others.values()))
        for name, other in others.items() if rows and cols else ():
            if spec.layout.is_fractal or other.spec.layout.is_fractal:
                if (other.spec.layout, other.spec.shape, leader.valid) != (spec.layout, spec.shape, spec.shape):
                    cause = f"the device ignores the fractals of `{self.leader}` and `{name}`"
                    return f"{cause}; use ND tiles, or whole tiles of one shape and layout"
            elif is_flat and other.spec.cols != spec.cols:
                cause = f"`{self.leader}` has {cols} valid columns and `{name}` has {other.spec.cols}"
                return f"{cause}, so the device may pair the wrong rows; give them one valid shape"
        return None

    def describe(self) -> str:
        return "Tiles of different widths need one valid shape, and tiles with fractals must be whole and alike."


@dataclass(frozen=True)
class WritesBehindReads(RunTimeRule):
    """Requires that where `out` overlaps an input, no result lands on an element that is still to be read."""

    inputs: tuple[str, ...]
    warns: bool = field(default=True, kw_only=True)

    def run_time_violation(self, tiles: Mapping[str, PlacedTile], target: Target) -> str | None:
        out = tiles["out"]
        for name in self.inputs:
            if (source := tiles.get(name)) is not None and _overtakes(out, source, target.register_bytes):
                cause = f"`out` lies over `{name}`, so the device may overwrite elements before it reads them"
                return f"{cause}; give `out` a tile of its own"
        return None

    def describe(self) -> str:
        return f"`out` may lie over {listed(self.inputs, 'or')}, if no element of it ends after that of the input."


def tail_columns(source: DType, cols: int) -> int:
    """Return the columns that the A2/A3 casts last, after the whole repeats of every row. A short row has none."""
    per_repeat = _REPEAT_BYTES * 8 // source.width
    return cols % per_repeat if cols > per_repeat else 0


@dataclass(frozen=True)
class KeepsTails(RunTimeRule):
    """Requires that a narrowing cast does not overwrite the ends of the rows of `src` before it reads them."""

    warns: bool = field(default=True, kw_only=True)

    def run_time_violation(self, tiles: Mapping[str, PlacedTile], target: Target) -> str | None:
        out, src = tiles["out"], tiles["src"]
        rows, cols = out.valid
        if out.spec.dtype.width >= src.spec.dtype.width or not (tail := tail_columns(src.spec.dtype, cols)):
            return None
        heads = _Read(out.spec, out.address, (rows, cols - tail))
        if not overlap(heads, _Read(src.spec, src.address + src.spec.dtype.nbytes(cols - tail), (rows, tail))):
            return None
        cause = f"`out` lies over `src`, and the device overwrites the last {tail} columns before it reads them"
        return f"{cause}; give `out` a tile of its own"

    def describe(self) -> str:
        return f"A narrower `out` keeps off what follows the last whole {_REPEAT_BYTES} bytes of each row of `src`."


@dataclass
class _Read:
    spec: TileSpec
    address: int
    valid: tuple[int, int]


def _overtakes(out: PlacedTile, source: PlacedTile, register_bytes: int) -> bool:
    written, read, (rows, cols) = out.spec, source.spec, out.valid
    if not -written.footprint < out.address - source.address < read.footprint:
        return False
    if written.layout is not Layout.ND or read.layout is not Layout.ND:
        return False
    if rows == 1 and written.dtype.nbytes(cols) <= register_bytes >= read.dtype.nbytes(cols):
        return False
    # Both ends move linearly, so the corners of the region decide.
    is_ahead = any(
        out.address + written.dtype.nbytes(row * written.cols + col)
        > source.address + read.dtype.nbytes(row * read.cols + col)
        for row in (0, rows - 1)
        for col in (1, cols)
    )
    return is_ahead and overlap(out, _Read(read, source.address, out.valid))
