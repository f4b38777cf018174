"""Follows undefined values through a core's scalar registers, once the core has loaded one.

A register is undefined as a whole, and so is any result that it is an operand of.
"""

from __future__ import annotations

from pypto_ir.sim.engine import export
from pypto_ir.sim.engine.plans import IssueSite
from pypto_ir.sim.engine.state import Core
from pypto_ir.sim.engine.undefined import ADDRESS


@export
def set_origin(core: Core, register: int, origin: int) -> None:
    core.origins[register] = origin
    core.has_undefined = core.has_undefined or origin != 0


def escape(core: Core, op: int, sink: int, origin: int) -> None:
    if origin:
        core.worklist.follower.escape(core.engine.executed, op, sink, origin)


def origin_of_operands(core: Core, site: IssueSite) -> int:
    """Return the origin of the scalars that an instruction computes with. Any other word of it is an address."""
    given = 0
    for index in range(site.count):
        origin = core.origins[site.registers[index]]
        if site.is_data[index]:
            given = max(given, origin)
        else:
            escape(core, site.op, ADDRESS, origin)
    return given
