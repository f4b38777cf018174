"""Finds the `make_tile` or `make_tile_group` ops that a tile may come from."""

from xdsl.ir import SSAValue

from pypto_ir.analysis.origins import Origins
from pypto_ir.dialects.tile.descriptors import AllocationOp, DerivedTileOp, GroupAccessOp, group_depth
from pypto_ir.dialects.types import GroupType

MAX_TILES = 8192
"""The most tiles that a kernel may make. This many of the smallest tiles fill UB."""
TOO_MANY_TILES = f"the kernel makes more than {MAX_TILES} tiles; reuse them, in a loop or a group"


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


def is_view(tile: SSAValue, origins: Origins) -> bool:
    return any(isinstance(origin.owner, DerivedTileOp) for origin in origins.of(tile))


def slot_count(op: AllocationOp) -> int:
    return group_depth(op.result) if isinstance(op.result.type, GroupType) else 1
