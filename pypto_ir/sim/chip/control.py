"""A core's CTRL register, and what it and the vector mask tell a vector function."""

from collections import deque
from typing import NamedTuple

from pypto_ir.sim.semantics import Machine

CTRL_AT_LAUNCH = 0x1000_0000_0000_0008
FLOATS_OVERFLOW, FP8_KEEPS_NAN, ARITHMETIC_SATURATES, INTEGERS_WRAP, OVERRIDES_OPS = 48, 50, 53, 59, 60
"""Bit numbers."""


class Saturation(NamedTuple):
    """Which results saturate where the op does not say. None do until the kernel sets CTRL."""

    floats: bool = False
    integers: bool = False
    keeps_nan: bool = False


NO_SATURATION = Saturation()


def write_control(machine: Machine, value: int) -> None:
    machine.registers["ctrl"] = value
    floats, nan, integers, overrides = (
        bool(value >> bit & 1) for bit in (FLOATS_OVERFLOW, FP8_KEEPS_NAN, INTEGERS_WRAP, OVERRIDES_OPS)
    )
    change = machine.order, Saturation(overrides and not floats, overrides and not integers, nan)
    machine.registers.setdefault("saturation", deque([(0, NO_SATURATION)])).append(change)


def saturation_at_issue(machine: Machine) -> Saturation:
    """For the instruction that V is executing. S runs ahead of it, and may have changed CTRL since."""
    changes: deque[tuple[int, Saturation]] | None = machine.registers.get("saturation")
    if changes is None:
        return NO_SATURATION
    while len(changes) > 1 and changes[1][0] < machine.order:
        changes.popleft()
    return changes[0][1]


def vector_mask(machine: Machine) -> int:
    """The 128 bits of `set_vec_mask`. In count mode, its low word is the number of bits that are set."""
    bits: int = machine.registers.get("vector_mask", 2**128 - 1)
    return 2 ** min(bits % 2**64, 128) - 1 if machine.registers.get("vector_mask_counts") else bits
