"""What a tile op computes, as expressions over the elements of a domain of rows and columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from pypto_ir.dialects.vf.registers import RegisterOp
from pypto_ir.passes.fuse_vector.tiles import Shape, Tile
from pypto_ir.target import DType


class Pattern(Enum):
    """Which part of a tile belongs to the element `(row, col)` of a domain."""

    ELEMENT = auto()
    PER_ROW = auto()
    """The element `(row, 0)`."""
    PER_COLUMN = auto()
    """The element `(0, col)`."""
    PADDED = auto()
    """The element `(row, col)` within the access's shape, and a constant beyond it."""
    BIT = auto()
    """The bit `col` of the row."""
    FRACTAL = auto()
    """The element `(row, col)` of an NZ tile."""


class Access(NamedTuple):
    tile: Tile
    pattern: Pattern
    shape: Shape
    """The rows and columns of the tile that it touches."""

    def overlaps(self, other: Access) -> bool:
        return self.tile.overlaps(self.shape, other.tile, other.shape)

    def matches(self, other: Access) -> bool:
        """Tell whether the two give each element of one domain the same bytes."""
        return (self.tile.place, self.pattern) == (other.tile.place, other.pattern)


@dataclass(frozen=True, eq=False)
class Expression:
    source: Operation
    """The tile op that it comes from."""
    dtype: DType
    """BOOL for a mask."""
    inputs: tuple[Expression, ...]

    @cached_property
    def varies(self) -> frozenset[int]:
        """The axes of the domain along which the value may change."""
        return frozenset().union(*(it.varies for it in self.inputs))

    @cached_property
    def sweep(self) -> int:
        """How many sweeps over a row must end before the value is known."""
        return max((it.sweep for it in self.inputs), default=0)


@dataclass(frozen=True, eq=False)
class Scalar(Expression):
    value: SSAValue | float


@dataclass(frozen=True, eq=False)
class Load(Expression):
    """Its one input, if it is PADDED, is the padding."""

    access: Access

    @cached_property
    def varies(self) -> frozenset[int]:
        return frozenset({Pattern.PER_ROW: (0,), Pattern.PER_COLUMN: (1,)}.get(self.access.pattern, (0, 1)))


@dataclass(frozen=True, eq=False)
class Compute(Expression):
    """One register op, lane by lane."""

    kind: type[RegisterOp]
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Reduce(Expression):
    combine: type[RegisterOp]
    """The register op that joins two values."""
    dim: int
    """0 for one result per row, and 1 for one per column."""

    @cached_property
    def varies(self) -> frozenset[int]:
        return frozenset({self.dim})

    @cached_property
    def sweep(self) -> int:
        return self.inputs[0].sweep + 1


class Step(NamedTuple):
    """One assignment to a tile. A tile op is one step or several."""

    op: Operation
    domain: Shape
    out: Access
    value: Expression


def walk(roots: Iterable[Expression]) -> Iterator[Expression]:
    """Yield each expression once, after its inputs."""
    seen: set[Expression] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        top, is_ready = pending.pop()
        if is_ready:
            yield top
        elif top not in seen:
            seen.add(top)
            pending += [(top, True), *((it, False) for it in reversed(top.inputs))]


def loads_of(*roots: Expression) -> list[Load]:
    return [it for it in walk(roots) if isinstance(it, Load)]
