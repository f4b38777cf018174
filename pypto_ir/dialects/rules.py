"""The rules that a device imposes on an instruction beyond its operands' types, as data in its declaration.

`legalize-kernel` checks each rule on the targets that it holds for. The simulator checks those that depend on
addresses and valid shapes. The op reference lists them all.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple, Protocol

from pypto_ir.dialects.types import TileSpec
from pypto_ir.target import TARGETS, Target

ON_950: Final = ("ascend950",)
ON_A2A3: Final = ("a2a3",)


class Condition(NamedTuple):
    """Selects some forms of an op."""

    text: str
    """A phrase such as "with `dim=0`"."""
    holds: Callable[[Any], bool]


@dataclass(frozen=True)
class Rule(ABC):
    on: tuple[str, ...] = field(default=tuple(TARGETS), kw_only=True)
    """The names of the targets that have this rule."""
    warns: bool = field(default=False, kw_only=True)
    """True for a documented rule that working kernels are known to break. Breaking it is then only a warning."""
    when: Condition | None = field(default=None, kw_only=True)
    """Limits the rule to some forms of the op."""

    def applies(self, op: Any, target: Target) -> bool:
        return target.name in self.on and (self.when is None or self.when.holds(op))

    @abstractmethod
    def violation(self, op: Any, target: Target) -> str | None:
        """Return "cause; fix" if the instruction `op` breaks the rule."""

    @abstractmethod
    def describe(self) -> str:
        """Return the rule as one sentence, for the op reference."""


class PlacedTile(Protocol):
    """A tile with the address and valid shape that it has when an instruction executes."""

    spec: TileSpec
    address: int
    valid: tuple[int, int]


@dataclass(frozen=True)
class RunTimeRule(Rule):
    """A rule on addresses or valid shapes, which the simulator checks before it executes the instruction."""

    def violation(self, op: Any, target: Target) -> str | None:
        return None

    @abstractmethod
    def run_time_violation(self, tiles: Mapping[str, PlacedTile], target: Target) -> str | None:
        """Return "cause; fix" if the instruction's tiles, given by the names of their operands, break the rule."""
