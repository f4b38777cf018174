"""Who made an access, and of what kind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from pypto_ir.diagnostics import SourceLocation
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.sim.checks.clocks import PipeClock
from pypto_ir.sim.memory import Region

# Plain integers, since they index tables on the hottest path.
READ, WRITE, ADD = range(3)
CONFLICTS = ((WRITE, ADD), (READ, WRITE, ADD), (READ, WRITE))
"""For each mode, the modes that it conflicts with."""


@dataclass(eq=False, slots=True)
class Party:
    """One source line's accesses to one tile or tensor, in one mode, from one pipe of one core."""

    agent: PipeClock
    slot: int
    """The agent's."""
    mode: int
    label: str
    source: SourceLocation
    line: int
    """Stands for the file and line of `source`: findings are reported once for each pair of these."""
    ops: list[Instruction]
    """Those of that line that its pipe has executed."""
    serial: int
    """Counts parties in the order of their first accesses."""
    fed_at: int = 0
    """When it last read on-chip bytes that something had written."""


class Access(NamedTuple):
    party: Party
    region: Region
    time: int
