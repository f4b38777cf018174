"""What a device demands of an instruction beyond its operands' types, as data in the op's declaration.

`legalize-kernel` checks each rule on the targets that it holds for. The op reference lists them all.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Final

from pypto_ir.target import TARGETS, Target

ON_950: Final = ("ascend950",)
ON_A2A3: Final = ("a2a3",)


@dataclass(frozen=True)
class Rule(ABC):
    on: tuple[str, ...] = field(default=tuple(TARGETS), kw_only=True)
    """The names of the targets that have this rule."""
    warns: bool = field(default=False, kw_only=True)
    """True for a documented rule that working kernels are known to break. Breaking it is then only a warning."""

    @abstractmethod
    def violation(self, op: Any, target: Target) -> str | None:
        """Return "cause; fix" if the instruction `op` breaks the rule."""

    @abstractmethod
    def describe(self) -> str:
        """Return the rule as one sentence, for the op reference."""
