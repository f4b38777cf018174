"""How long an instruction takes on whole tiles, from the figures of `target.costs`."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from pypto_ir.analysis import vector_timing
from pypto_ir.analysis.integers import IntegerAnalysis
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.structure import as_loop, constant_of
from pypto_ir.dialects.tile.matmul import ProductOp
from pypto_ir.dialects.types import INDEX, TileType, tile_spec
from pypto_ir.dialects.vf.function import CallOp, FuncOp
from pypto_ir.dialects.vf.registers import Port
from pypto_ir.interval import Interval, exactly
from pypto_ir.target import Pipe, Space, Target


class Duration(NamedTuple):
    busy: float
    """The cycles for which the instruction holds its pipe."""
    latency: float = 0
    """The further cycles until its result is there."""


def duration_of(op: Instruction, target: Target) -> Duration:
    costs, pipe, route = target.costs, op.pipe(), op.route()
    if pipe is Pipe.S:
        return Duration(costs.scalar_access if op.effects() else costs.issue)
    if isinstance(op, ProductOp):
        left = tile_spec(op.lhs_tile)
        return Duration(costs.matmul(left.rows, left.cols, tile_spec(op.rhs_tile).cols, left.dtype))
    sizes = [tile_spec(value).nbytes for value in op.operands if isinstance(value.type, TileType)] or [0]
    if isinstance(op, CallOp) and (function := op.function()) is not None:
        return Duration(_call_cycles(op, function, max(sizes) // target.register_bytes, target))
    if pipe is Pipe.V:
        start, per_register = costs.vector.get(op.name.rpartition(".")[2], costs.default_vector)
        return Duration(start + per_register * max(sizes) / target.register_bytes)
    if route is not None and Space.DDR in route:
        level = costs.dram if route[0] is Space.DDR else costs.l2
        return Duration(max(sizes) / level.pipe_bandwidth, level.latency)
    start, bandwidth = costs.copies.get(route, costs.default_copy) if route else costs.default_copy
    return Duration(start + (max(sizes) if route and route[0] is Space.Acc else min(sizes)) / bandwidth)


def _call_cycles(call: CallOp, function: FuncOp, registers: int, target: Target) -> float:
    pairs = zip(function.body.block.args, call.inputs, strict=True)
    known: dict[SSAValue, Interval] = {
        name: exactly(it) for name, given in pairs if name.type == INDEX and (it := constant_of(given)) is not None
    }
    use = _port_use(function.body.block, IntegerAnalysis(known), max(registers, 1))
    busiest = max(use[port] / count for port, count in vector_timing.port_counts(target.costs).items())
    return vector_timing.fixed_cycles(function, target.costs) + busiest


def _port_use(block: Block, integers: IntegerAnalysis, registers: int) -> Counter[Port | str]:
    """Count the cycles on each port. Loops with no known count are taken to visit each of the `registers` once."""
    use = vector_timing.port_use(block)
    for op in block.ops:
        trips = 1
        if (loop := as_loop(op)) is not None:
            low, high = integers.trip_count(loop)
            trips = int(high if low == high else min(high, max(registers // _registers_per_trip(loop.body), 1)))
        for inner in (inner for region in op.regions for inner in region.blocks):
            within = _port_use(inner, integers, max(registers // max(trips, 1), 1))
            use.update({port: trips * cycles for port, cycles in within.items()})
    return use


def _registers_per_trip(block: Block) -> int:
    """Return how many registers a trip is taken to cover: the fewer of its loads and its stores."""
    use = vector_timing.port_use(block)
    return max(min(use[Port.LOAD], use[Port.STORE]), 1)
