"""Kinds of `Rule` for instructions whose operands differ in shape: reductions, gathers, sorts and the transpose."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pypto_ir.dialects.rules import PlacedTile, Rule, RunTimeRule
from pypto_ir.dialects.tile.rules import tiles_named
from pypto_ir.dialects.types import dtype_of, tile_spec
from pypto_ir.target import Layout, Target
from pypto_ir.target.layouts import BLOCK_BYTES


@dataclass(frozen=True)
class SameDtype(Rule):
    operands: tuple[str, str]

    def violation(self, op: Any, target: Target) -> str | None:
        given = [dtype_of(value) for value in tiles_named(op, self.operands).values()]
        if len(set(given)) < 2:
            return None
        first, second = self.operands
        return f"`{second}` is {given[1]}, but on {target.name} it needs the dtype of `{first}`; use {given[0]}"

    def describe(self) -> str:
        return f"`{self.operands[1]}` has the dtype of `{self.operands[0]}`."


@dataclass(frozen=True)
class SingleColumn(Rule):
    operand: str

    def violation(self, op: Any, target: Target) -> str | None:
        spec = tile_spec(getattr(op, self.operand))
        if spec.cols == 1 and not spec.layout.is_fractal:
            return None
        return f"`{self.operand}` is {spec.rows}x{spec.cols} in {spec.layout}; use a DN tile of one column"

    def describe(self) -> str:
        return f"`{self.operand}` is declared with one column."


@dataclass(frozen=True)
class RowsFit(RunTimeRule):
    """Requires the rows of `operand` to be as long as the valid rows of `leader`, so that they do not overlap."""

    operand: str
    leader: str
    transposed: bool = False
    """Whether the valid columns of `leader` become the rows."""

    def run_time_violation(self, tiles: Mapping[str, PlacedTile], target: Target) -> str | None:
        spec, valid = tiles[self.operand].spec, tiles[self.leader].valid
        rows, cols = valid[::-1] if self.transposed else valid
        if rows < 2 or cols <= spec.cols or spec.layout is not Layout.ND:
            return None
        cause = f"`{self.operand}` has {spec.cols} columns, but `{self.leader}` has the valid shape {list(valid)}"
        return f"{cause}; give `{self.operand}` at least {cols} columns"

    def describe(self) -> str:
        axis = "rows" if self.transposed else "columns"
        return f"`{self.operand}` is declared with at least as many columns as `{self.leader}` has valid {axis}."


@dataclass(frozen=True)
class Aligned(RunTimeRule):
    operands: tuple[str, ...]

    def run_time_violation(self, tiles: Mapping[str, PlacedTile], target: Target) -> str | None:
        for name in self.operands:
            if (address := tiles[name].address) % BLOCK_BYTES and 0 not in tiles[name].valid:
                return f"`{name}` starts at {address:#x}; start it at a multiple of {BLOCK_BYTES} bytes"
        return None

    def describe(self) -> str:
        return f"{', '.join(f'`{name}`' for name in self.operands)} each start at a multiple of {BLOCK_BYTES} bytes."


@dataclass(frozen=True)
class Spills(Rule):
    """Allows the instruction to write past the end of `operand`, within its effects, as upstream's examples do."""

    operand: str

    def violation(self, op: Any, target: Target) -> str | None:
        return None

    def describe(self) -> str:
        return f"It may write past `{self.operand}`. The compiler leaves room after a `make_tile` with no address."
