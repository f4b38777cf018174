"""The kinds of `Rule` that only copies and products need, and conditions that select a copy's data path."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

from xdsl.ir import SSAValue

from pypto_ir.dialects.rules import Condition, PlacedTile, Rule, RunTimeRule
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.tile.descriptors import AllocationOp, DerivedTileOp, GroupAccessOp
from pypto_ir.dialects.tile.rules import tiles_named
from pypto_ir.dialects.types import TileSpec, dtype_of, tensor_spec, tile_spec
from pypto_ir.target import Layout, Space, Target
from pypto_ir.target.layouts import BLOCK_BYTES, round_up

SCALED: Final = Condition("with `scale`", lambda op: op.scale is not None)
UNSCALED: Final = Condition("without `scale`", lambda op: op.scale is None)


def path(source: Space, *destinations: Space) -> Condition:
    routes = {(source, destination) for destination in destinations}
    text = f"from {source} to {' or '.join(destinations)}".replace(Space.DDR, "GM")
    return Condition(text, lambda op: op.route() in routes)


def both(*conditions: Condition) -> Condition:
    return Condition(", ".join(it.text for it in conditions), lambda op: all(it.holds(op) for it in conditions))


def placed_by_author(name: str) -> Condition:
    return Condition(f"if the kernel gives `{name}` its address", lambda op: _has_given_address(getattr(op, name)))


def _has_given_address(tile: SSAValue) -> bool:
    op = tile.owner
    while isinstance(op, DerivedTileOp | GroupAccessOp):
        op = op.operands[0].owner
    return isinstance(op, AllocationOp) and op.slot_addresses() is not None and op.planned is None


@dataclass(frozen=True)
class SameDtype(Rule):
    """Requires the source and the destination of a copy to have the same dtype, not just the same width."""

    def violation(self, op: Any, target: Target) -> str | None:
        given, wanted = map(dtype_of, op.ends())
        if given is wanted:
            return None
        return f"it does not turn {given} into {wanted}; give both tiles one dtype, or reinterpret the source"

    def describe(self) -> str:
        return "The source and the destination have one dtype."


@dataclass(frozen=True)
class LayoutPairs(Rule):
    """Lists the destination layouts that a copy allows for each source layout.

    A single row or column is the same in ND and DN.
    """

    allowed: Mapping[Layout, tuple[Layout, ...]]

    def violation(self, op: Any, target: Target) -> str | None:
        source, destination = map(tile_spec, op.ends())
        made = self.allowed.get(source.layout, ())
        is_line = 1 in (*source.shape, *destination.shape)
        if destination.layout in made or (is_line and not (source.layout.is_fractal or destination.layout.is_fractal)):
            return None
        fix = f"make `dst_tile` {' or '.join(made)}" if made else f"make `src_tile` {' or '.join(self.allowed)}"
        return f"it does not turn {source.layout} into {destination.layout} on {target.name}; {fix}"

    def describe(self) -> str:
        listed = "; ".join(f"{source} to {' or '.join(made)}" for source, made in self.allowed.items())
        return f"The layouts go from {listed}."


def window_layout(op: Any) -> Layout:
    """Return the layout in which a load or a store sees GM: DN if `order` transposes."""
    if tensor_spec(op.sides()[1]).layout is Layout.NZ:
        return Layout.NZ
    return Layout.DN if op.order is not None and op.order[0] > op.order[-1] else Layout.ND


@dataclass(frozen=True)
class WindowLayouts(Rule):
    """Lists the tile layouts that go with each layout of a window of GM."""

    allowed: Mapping[Layout, tuple[Layout, ...]]

    def violation(self, op: Any, target: Target) -> str | None:
        tile, tensor = op.sides()
        spec, seen = tile_spec(tile), window_layout(op)
        layouts = self.allowed.get(seen, tuple(Layout))
        if tensor_spec(tensor).layout is Layout.DN:
            layouts += self.allowed[Layout.DN]
        if spec.layout in layouts or 1 in spec.shape or op.paired is not None:
            return None
        kind = "transposing" if seen is Layout.DN else "plain"
        cause = f"{target.name} has no {kind} copy between GM and a {spec.layout} tile in {spec.space}"
        return f"{cause}; make the tile {' or '.join(layouts)}"

    def describe(self) -> str:
        plain, transposed = (" or ".join(self.allowed[it]) for it in (Layout.ND, Layout.DN))
        return f"A tile of several rows and columns is {plain}, or {transposed} if `order` descends."


@dataclass(frozen=True)
class WholeLines(Rule):
    """Requires a tile's rows, or its columns in DN, to be a multiple of `nbytes` long. Fractal tiles always are."""

    operand: str
    nbytes: int = BLOCK_BYTES

    def violation(self, op: Any, target: Target) -> str | None:
        spec = tile_spec(getattr(op, self.operand))
        line, length = ("column", spec.rows) if spec.layout is Layout.DN else ("row", spec.cols)
        unit = self.nbytes * 8 // spec.dtype.width
        if length % unit == 0 or (spec.layout.is_fractal and spec.rows > 1):
            return None
        cause = f"a {line} of `{self.operand}` has {spec.dtype.nbytes(length)} bytes, no multiple of {self.nbytes}"
        return f"{cause}; declare {round_up(length, unit)} elements and set a valid shape"

    def describe(self) -> str:
        return f"A row of `{self.operand}`, or in DN a column, is a multiple of {self.nbytes} bytes."


@dataclass(frozen=True)
class WholeFractals(Rule):
    operand: str

    def violation(self, op: Any, target: Target) -> str | None:
        spec = tile_spec(getattr(op, self.operand))
        height, width = spec.fractal
        whole = [1 if spec.rows == 1 else round_up(spec.rows, height), round_up(spec.cols, width)]
        if whole == list(spec.shape):
            return None
        cause = f"`{self.operand}` is {spec.rows}x{spec.cols}, which is not whole {height}x{width} fractals"
        return f"{cause}; declare {whole} and set a valid shape"

    def describe(self) -> str:
        return f"`{self.operand}` is declared as whole fractals, or as one row of them."


@dataclass(frozen=True)
class MostRows(Rule):
    operand: str
    limit: int

    def violation(self, op: Any, target: Target) -> str | None:
        for value in tiles_named(op, [self.operand]).values():
            if (rows := tile_spec(value).rows) > self.limit:
                return f"`{self.operand}` has {rows} rows, too many on {target.name}; declare at most {self.limit}"
        return None

    def describe(self) -> str:
        return f"`{self.operand}` has {'one row' if self.limit == 1 else f'at most {self.limit} rows'}."


@dataclass(frozen=True)
class WidthLimits(Rule):
    """Requires a tile's elements to have from `least` to `most` bits."""

    operand: str
    least: int
    most: int

    def violation(self, op: Any, target: Target) -> str | None:
        if self.least <= (dtype := dtype_of(getattr(op, self.operand))).width <= self.most:
            return None
        return f"{target.name} cannot change the layout of {dtype} in this way; give the tile another layout"

    def describe(self) -> str:
        return f"The elements of `{self.operand}` have {self.least} to {self.most} bits."


@dataclass(frozen=True)
class SameDepth(RunTimeRule):
    """Requires the factors of a product to agree on K, in their declared or in their valid shapes."""

    def run_time_violation(self, tiles: Mapping[str, PlacedTile], target: Target) -> str | None:
        left, right = tiles["lhs_tile"], tiles["rhs_tile"]
        if left.spec.cols == right.spec.rows or left.valid[1] == right.valid[0]:
            return None
        return f"`lhs_tile` has {left.valid[1]} valid columns and `rhs_tile` {right.valid[0]} rows; give them one K"

    def describe(self) -> str:
        return "`lhs_tile` has as many columns as `rhs_tile` has rows, declared or valid."


@dataclass(frozen=True)
class Unsupported(Rule):
    """Refuses the forms that `when` selects."""

    cause: str
    fix: str

    def violation(self, op: Any, target: Target) -> str | None:
        return f"{self.cause}; {self.fix}"

    def describe(self) -> str:
        return f"{self.cause[0].upper()}{self.cause[1:]}."


def misalignment(offset: Sequence[int | None], spec: TileSpec) -> str | None:
    """Return "cause; fix" if an offset into a tile does not start a fractal, or a block of an ND row."""
    units = spec.fractal if spec.layout.is_fractal else (1, BLOCK_BYTES * 8 // spec.dtype.width)
    for axis, position, unit in zip(("row", "column"), offset, units, strict=True):
        if position is not None and position % unit:
            return f"the copy cannot start at {axis} {position} of this {spec.layout} tile; use a multiple of {unit}"
    return None


@dataclass(frozen=True)
class AlignedOffset(Rule):
    def violation(self, op: Any, target: Target) -> str | None:
        outer = op.written_as if op.inserted_at() else tile_spec(op.src_tile)
        return None if op.offset is None else misalignment([constant_of(it) for it in op.offset], outer)

    def describe(self) -> str:
        return f"`offset` is the start of a fractal, or in ND of a {BLOCK_BYTES}-byte block."
