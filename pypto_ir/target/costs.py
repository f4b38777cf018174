"""The vocabulary of a target's timing model. Times are in cycles, and bandwidths in bytes a cycle."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pypto_ir.target.dtypes import DType
from pypto_ir.target.layouts import BLOCK_BYTES, FRACTAL_ROWS
from pypto_ir.target.machine import Space


class VectorCost(NamedTuple):
    start: float
    per_register: float

    def then(self, other: VectorCost) -> VectorCost:
        return VectorCost(self.start + other.start, self.per_register + other.per_register)


class CopyCost(NamedTuple):
    start: float
    bandwidth: float


class MemoryLevel(NamedTuple):
    """L2 or DRAM, as a transfer sees it."""

    pipe_bandwidth: float
    """What one pipe of one core can draw."""
    chip_bandwidth: float
    """Shared by all cores."""
    latency: float
    """From a transfer's last byte to its completion. The pipe's next transfer does not wait for it."""


@dataclass(frozen=True, eq=False)
class Costs:
    clock_mhz: float
    issue: float
    """What the scalar unit spends on issuing an instruction."""
    sync: float
    scalar_access: float
    """An instruction on S that reads or writes memory."""
    l2: MemoryLevel
    dram: MemoryLevel
    l2_bytes: int
    l2_line_bytes: int
    copies: Mapping[tuple[Space, Space], CopyCost]
    """By (source, destination), for copies within the chip. On a route through GM, the bandwidth is a further limit."""
    default_copy: CopyCost
    link: CopyCost
    """From one rank to another. Its start is also what a notify takes to land."""
    vector: Mapping[str, VectorCost]
    """By the last part of the op's name."""
    default_vector: VectorCost
    vector_function_start: int
    """With its drain."""
    vector_function_ports: Mapping[str, int]
    """How many register ops of each kind can start in one cycle."""
    matmul_start: float
    matmul_steps: Mapping[DType, float]
    """The cycles for one pair of fractals, where they are not 1."""

    def matmul(self, m: int, k: int, n: int, dtype: DType) -> float:
        depth = BLOCK_BYTES * 8 // dtype.width
        steps = -(-m // FRACTAL_ROWS) * -(-n // FRACTAL_ROWS) * -(-k // depth)
        return self.matmul_start + steps * self.matmul_steps.get(dtype, 1)
