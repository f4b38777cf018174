"""The common kinds of `Rule` for tile instructions. They name operands as the declaration does.

A rule passes over an operand that is absent or a scalar.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Final

from xdsl.ir import SSAValue

from pypto_ir.dialects.rules import Condition, PlacedTile, Rule, RunTimeRule
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.tile.descriptors import MakeGroupOp, MakeTileOp, ReinterpretOp, SlotOp, SnapshotOp
from pypto_ir.dialects.tile.geometry import COLUMN_MAJOR, span, tile_pitch
from pypto_ir.dialects.types import TileType, dtype_of, tile_spec
from pypto_ir.target import TARGETS, DType, Layout, Target

ROWS: Final = (0,)
COLUMNS: Final = (1,)
BOTH: Final = (0, 1)
_AXES: Final[Mapping[tuple[int, ...], str]] = {ROWS: "rows", COLUMNS: "columns", BOTH: "rows and columns"}

Pairs = Mapping[DType, tuple[DType, ...]]
"""For each dtype of a source, the dtypes that its result may have."""


def option_is(name: str, value: object) -> Condition:
    return Condition(f"with `{name}={value}`", lambda op: bool(getattr(op, name) == value))


def is_tile(name: str) -> Condition:
    return Condition(f"with a tile as `{name}`", lambda op: bool(tiles_named(op, [name])))


def is_scalar(name: str) -> Condition:
    return Condition(f"with a scalar as `{name}`", lambda op: not tiles_named(op, [name]))


def dtypes(names: str) -> tuple[DType, ...]:
    """Return the dtypes of a list such as "fp16 fp32"."""
    return tuple(map(DType, names.split()))


def pairs(**results: str) -> Pairs:
    return {DType(source): dtypes(names) for source, names in results.items()}


def tiles_named(op: Any, names: Iterable[str]) -> dict[str, SSAValue]:
    given = {name: getattr(op, name) for name in names}
    return {name: it for name, it in given.items() if isinstance(it, SSAValue) and isinstance(it.type, TileType)}


def listed(names: Iterable[str], joint: str = "and") -> str:
    return f" {joint} ".join(f"`{name}`" for name in names)


@dataclass(frozen=True)
class Missing(Rule):
    """Refuses an instruction that the target does not have."""

    fix: str = "compute it with other ops"

    def violation(self, op: Any, target: Target) -> str | None:
        others = [name for name in TARGETS if name not in self.on]
        elsewhere = f", or compile for {' or '.join(others)}" if others else ""
        return f"it needs an instruction, which {target.name} lacks; {self.fix}{elsewhere}"

    def describe(self) -> str:
        return "The device has no such instruction."


@dataclass(frozen=True)
class Dtypes(Rule):
    operand: str
    allowed: Collection[DType]

    def violation(self, op: Any, target: Target) -> str | None:
        for value in tiles_named(op, [self.operand]).values():
            if (given := dtype_of(value)) not in self.allowed:
                return f"`{self.operand}` does not take {given} on {target.name}; use {' or '.join(self.allowed)}"
        return None

    def describe(self) -> str:
        return f"`{self.operand}` is {' or '.join(self.allowed)}."


@dataclass(frozen=True)
class DtypePairs(Rule):
    source: str
    result: str
    allowed: Pairs

    def violation(self, op: Any, target: Target) -> str | None:
        given, wanted = dtype_of(getattr(op, self.source)), dtype_of(getattr(op, self.result))
        if given not in self.allowed:
            return f"`{self.source}` does not take {given} on {target.name}; use {' or '.join(self.allowed)}"
        if wanted in self.allowed[given]:
            return None
        between = (route(self.allowed, given, wanted) or [])[:-1]
        fix = f"go through {' and then '.join(between)}" if between else f"use {' or '.join(self.allowed[given])}"
        return f"it does not turn {given} into {wanted} on {target.name}; {fix}"

    def describe(self) -> str:
        given = "; ".join(f"{source} to {', '.join(results)}" for source, results in self.allowed.items())
        return f"From `{self.source}` to `{self.result}`: {given}."


def route(allowed: Pairs, source: DType, result: DType) -> list[DType] | None:
    """Return the dtypes after each step of a shortest chain of conversions. Of equal chains, the first listed wins."""
    paths = {source: list[DType]()}
    for _ in allowed:
        for start, path in list(paths.items()):
            paths |= {end: [*path, end] for end in allowed.get(start, ()) if end not in paths}
    return paths.get(result)


@dataclass(frozen=True)
class Layouts(Rule):
    operands: tuple[str, ...]
    allowed: tuple[Layout, ...]
    fix: str | None = None

    def violation(self, op: Any, target: Target) -> str | None:
        for name, value in tiles_named(op, self.operands).items():
            if (given := tile_spec(value).layout) not in self.allowed:
                return f"`{name}` cannot be {given}; {self.fix or 'use ' + ' or '.join(self.allowed)}"
        return None

    def describe(self) -> str:
        return f"The layout of {listed(self.operands)} is {' or '.join(self.allowed)}."


@dataclass(frozen=True)
class SameShape(Rule):
    """Requires the declared shapes of `operands` to agree on `axes`."""

    operands: tuple[str, ...]
    axes: tuple[int, ...] = BOTH

    def violation(self, op: Any, target: Target) -> str | None:
        shapes = {name: tile_spec(value).shape for name, value in tiles_named(op, self.operands).items()}
        if len({tuple(shape[axis] for axis in self.axes) for shape in shapes.values()}) <= 1:
            return None
        given = " and ".join(f"`{name}` is {rows}x{cols}" for name, (rows, cols) in shapes.items())
        return f"{given}; declare them with the same {_AXES[self.axes]}"

    def describe(self) -> str:
        return f"{listed(self.operands)} are declared with the same {_AXES[self.axes]}."


@dataclass(frozen=True)
class Covers(Rule):
    """Requires the declared shape of `operand` to be at least that of `covered` on `axes`."""

    operand: str
    covered: str
    axes: tuple[int, ...] = BOTH

    def violation(self, op: Any, target: Target) -> str | None:
        shapes = [tile_spec(value).shape for value in tiles_named(op, (self.operand, self.covered)).values()]
        if len(shapes) < 2 or all(shapes[0][axis] >= shapes[1][axis] for axis in self.axes):
            return None
        (rows, cols), (needed_rows, needed_cols) = shapes
        cause = f"`{self.operand}` is {rows}x{cols} and `{self.covered}` is {needed_rows}x{needed_cols}"
        return f"{cause}; give `{self.operand}` at least as many {_AXES[self.axes]}"

    def describe(self) -> str:
        return f"`{self.operand}` is declared with at least the {_AXES[self.axes]} of `{self.covered}`."


@dataclass(frozen=True)
class SameValidShape(RunTimeRule):
    operands: tuple[str, ...]
    axes: tuple[int, ...] = BOTH

    def run_time_violation(self, tiles: Mapping[str, PlacedTile], target: Target) -> str | None:
        shapes = {name: tiles[name].valid for name in self.operands if name in tiles}
        if len({tuple(shape[axis] for axis in self.axes) for shape in shapes.values()}) <= 1:
            return None
        given = ", ".join(f"`{name}` has {list(shape)}" for name, shape in shapes.items())
        return f"the valid shapes differ: {given}; give them the same {_AXES[self.axes]} with set_validshape"

    def describe(self) -> str:
        return f"{listed(self.operands)} have the same valid {_AXES[self.axes]}."


@dataclass(frozen=True)
class ValidShapeCovers(RunTimeRule):
    """Requires the valid shape of each of `operands` to be at least that of `covered` on `axes`."""

    operands: tuple[str, ...]
    covered: str
    axes: tuple[int, ...] = BOTH

    def run_time_violation(self, tiles: Mapping[str, PlacedTile], target: Target) -> str | None:
        needed = tiles[self.covered].valid
        for name in self.operands:
            if name in tiles and 0 not in needed and any(tiles[name].valid[it] < needed[it] for it in self.axes):
                cause = f"`{name}` has the valid shape {list(tiles[name].valid)} and `{self.covered}` {list(needed)}"
                return f"{cause}; give `{name}` at least as many valid {_AXES[self.axes]}"
        return None

    def describe(self) -> str:
        return f"The valid {_AXES[self.axes]} of {listed(self.operands)} are at least those of `{self.covered}`."


def constant_address(tile: SSAValue) -> int | None:
    """Return the address of a tile, if the op that gives the tile shows it."""
    match op := tile.owner:
        case MakeTileOp():
            return None if op.addr is None else int(op.addr)
        case ReinterpretOp() | SnapshotOp():
            return constant_address(op.source)
        case SlotOp() if isinstance(group := op.group.owner, MakeGroupOp) and group.addrs is not None:
            slot = constant_of(op.position)
            return int(group.addrs[slot]) if slot is not None and 0 <= slot < len(group.addrs) else None
    return None


def _lines(tile: PlacedTile) -> tuple[int, int, int]:
    """Return how many runs of bytes the valid region has, their length and their pitch. Fractals count as one run."""
    spec, (rows, cols) = tile.spec, tile.valid
    if spec.layout.is_fractal:
        return 1, span(spec, rows, cols), 0
    count, length = (cols, rows) if spec.layout in COLUMN_MAJOR else (rows, cols)
    return count, spec.dtype.nbytes(length), spec.dtype.nbytes(tile_pitch(spec))


def overlap(one: PlacedTile, other: PlacedTile) -> bool:
    """Tell whether the valid regions of two tiles share a byte."""
    if one.spec.space is not other.spec.space or 0 in one.valid or 0 in other.valid:
        return False
    (count, length, pitch), (other_count, other_length, other_pitch) = _lines(one), _lines(other)
    distance, reach = one.address - other.address, (other_count - 1) * other_pitch + other_length
    if distance >= reach or distance + (count - 1) * pitch + length <= 0:
        return False
    for line in range(count):
        start = distance + line * pitch
        nearest = min((start + length - 1) // (other_pitch or reach), other_count - 1)
        if nearest >= 0 and nearest * other_pitch + other_length > start:
            return True
    return False


@dataclass(frozen=True)
class NotInPlace(RunTimeRule):
    """Requires `written` to share no byte with any of `others`.

    The compiler refuses one tile in two roles, and two tiles at one constant address.
    Whether other overlaps reach the valid regions shows only in a run.
    """

    written: str
    others: tuple[str, ...]

    def violation(self, op: Any, target: Target) -> str | None:
        for written in tiles_named(op, [self.written]).values():
            address, space = constant_address(written), tile_spec(written).space
            for name, other in tiles_named(op, self.others).items():
                same_start = address is not None and address == constant_address(other)
                if other is written or (same_start and tile_spec(other).space is space):
                    return self._message(name, target)
        return None

    def run_time_violation(self, tiles: Mapping[str, PlacedTile], target: Target) -> str | None:
        for name in self.others:
            if self.written in tiles and name in tiles and overlap(tiles[self.written], tiles[name]):
                return self._message(name, target)
        return None

    def _message(self, name: str, target: Target) -> str:
        cause = f"it cannot work in place on {target.name}, but `{self.written}` overlaps `{name}`"
        return f"{cause}; give `{self.written}` a tile of its own"

    def describe(self) -> str:
        return f"`{self.written}` does not overlap {listed(self.others, 'or')}."
