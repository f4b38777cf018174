"""Which `make_tile` or `make_tile_group` a tile of a translated kernel may come from."""

from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.tile.descriptors import AllocationOp, DerivedTileOp, GroupAccessOp, MakeGroupOp


def allocations_of(tile: SSAValue, origins: Origins) -> set[AllocationOp]:
    found: set[AllocationOp] = set()
    seen, pending = {tile}, [tile]
    while pending:
        for origin in origins.of(pending.pop()):
            op = origin.owner
            if isinstance(op, AllocationOp):
                found.add(op)
            elif isinstance(op, DerivedTileOp | GroupAccessOp) and op.operands[0] not in seen:
                seen.add(op.operands[0])
                pending.append(op.operands[0])
    return found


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
