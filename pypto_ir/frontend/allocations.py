"""The check of the mutex ids that a tile may have."""

from xdsl.ir import Operation

from pypto_ir.analysis.allocations import allocations_of
from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.tile.descriptors import MakeGroupOp


def check_mutex_counts(kernel: Operation) -> None:
    """The device's compiler merges a tile's mutex ids one by one, so each path has to bring as many."""
    counts: dict[Operation, int] = {
        op: len(op.mutex_ids[0]) for op in kernel.walk() if isinstance(op, MakeGroupOp) and op.mutex_ids
    }
    if len(set(counts.values())) < 2:
        return
    origins = Origins(kernel)
    for op in kernel.walk():
        for param, tile in op.memory_operands() if isinstance(op, Instruction) else ():
            found = sorted({counts[made] for made in allocations_of(tile, origins) if made in counts})
            if len(found) > 1:
                cause = f"`{param.name}` has {found[0]} mutex id(s) on one path and {found[1]} on another"
                raise refuse(op, f"{cause}; give the groups that it may come from equally many for each tile")
