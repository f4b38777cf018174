"""The cycles of a vector function: a fixed start and drain, its longest chain once, and its busiest port."""

from collections import Counter

from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.dialects.vf.registers import Port, RegisterOp
from pypto_ir.target.costs import Costs


def port_counts(costs: Costs) -> dict[Port, int]:
    return {port: costs.vector_function_ports[port.name.lower()] for port in Port}


def port_use(block: Block) -> Counter[Port]:
    """What one pass through a block asks of each kind of port, nested blocks aside."""
    use: Counter[Port] = Counter()
    for op in block.ops:
        if isinstance(op, RegisterOp):
            use[op.COST.port] += op.COST.busy
    return use


def fixed_cycles(function: Operation, costs: Costs) -> int:
    """Trips of a loop overlap, so the latency of a chain of dependent ops is paid only once."""
    ready: dict[SSAValue, int] = {}
    longest = 0
    for op in function.walk(region_first=True):
        inputs = [*op.operands]
        for region in op.regions:
            inputs.extend(value for block in region.blocks if block.last_op for value in block.last_op.operands)
        done = max((ready.get(value, 0) for value in inputs), default=0)
        done += op.COST.latency if isinstance(op, RegisterOp) else 0
        ready.update(dict.fromkeys(op.results, done))
        longest = max(longest, done)
    return costs.vector_function_start + longest
