"""What work costs, in cycles. These are a model's figures, taken from public manuals and not from a device."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pypto_ir.target.dtypes import DType
from pypto_ir.target.layouts import BLOCK_BYTES, FRACTAL_ROWS
from pypto_ir.target.machine import Core, Space


class VectorCost(NamedTuple):
    start: float
    per_register: float


@dataclass(frozen=True, eq=False)
class Costs:
    clock_mhz: float
    issue: float
    """What the scalar unit spends on issuing an instruction."""
    sync: float
    scalar_access: float
    """An instruction on S that reads or writes memory."""
    gm_latency: float
    """From a transfer's last byte to its completion. The next transfer does not wait for it."""
    gm_core_bandwidth: Mapping[Core, float]
    """In bytes a cycle, like every bandwidth here."""
    gm_chip_bandwidth: float
    """Shared by all cores."""
    route_bandwidths: Mapping[tuple[Space, Space], float]
    default_bandwidth: float
    vector: Mapping[str, VectorCost]
    """By the last part of the op's name."""
    default_vector: VectorCost


_MHZ = 1650

ASCEND950_COSTS = Costs(
    clock_mhz=_MHZ,
    issue=1,
    sync=1,
    scalar_access=10,
    gm_latency=550,
    gm_core_bandwidth={Core.cube: 100, Core.vector: 100},
    gm_chip_bandwidth=1.6e6 / _MHZ,
    route_bandwidths={(Space.Mat, Space.Left): 256, (Space.Mat, Space.Right): 256},
    default_bandwidth=128,
    vector={
        "mul": VectorCost(56, 1.19),
        "exp": VectorCost(63, 1.97),
        "div": VectorCost(63, 1.97),
        "cast": VectorCost(52, 1.32),
    },
    default_vector=VectorCost(55, 1.25),
)

COSTS = {"ascend950": ASCEND950_COSTS}
"""By the target's name."""

_MATMUL_START = 6


def matmul_cycles(m: int, k: int, n: int, dtype: DType) -> int:
    """The cube unit multiplies one pair of fractals a step; a step of fp32 takes two cycles."""
    depth = BLOCK_BYTES * 8 // dtype.width
    steps = -(-m // FRACTAL_ROWS) * -(-n // FRACTAL_ROWS) * -(-k // depth)
    return _MATMUL_START + steps * (2 if dtype is DType.FP32 else 1)
