"""The cycles of a vector function: a fixed start and drain, its longest chain once, and its busiest port."""

from collections import Counter

from xdsl.ir import Block, Operation, SSAValue

from pypto_ir.dialects.vf.registers import Port, RegisterOp

_START_AND_DRAIN = 23 + 12
PORT_COUNTS = {Port.COMPUTE: 2, Port.LOAD: 2, Port.STORE: 1}


def port_use(block: Block) -> Counter[Port]:
    """What one pass through a block asks of each kind of port, nested blocks aside."""
    use: Counter[Port] = Counter()
    for op in block.ops:
        if isinstance(op, RegisterOp):
            use[op.COST.port] += op.COST.busy
    return use


def fixed_cycles(function: Operation) -> int:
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
    return _START_AND_DRAIN + longest
