"""The part of UB that pto-isa takes for itself on the A2/A3."""

from xdsl.dialects import arith

from pypto_ir.diagnostics import warn
from pypto_ir.dialects.declaration import Index
from pypto_ir.dialects.interp import ProgramOp, TileOp
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system.scalars import LookupOp
from pypto_ir.dialects.tile.reduction import SCRATCH_AREA, uses_scratch_area
from pypto_ir.dialects.types import tile_spec
from pypto_ir.target import Space

_DEEPEST = 6


def _highest(address: Index, depth: int = _DEEPEST) -> int:
    """The last slot of a ring, or the higher arm of a choice. An offset that only a run can tell counts as 0."""
    if isinstance(address, int):
        return address
    if (known := constant_of(address)) is not None or not depth:
        return known or 0
    match op := address.owner:
        case arith.AddiOp():
            return _highest(op.lhs, depth - 1) + _highest(op.rhs, depth - 1)
        case arith.MuliOp():
            return _highest(op.lhs, depth - 1) * _highest(op.rhs, depth - 1)
        case arith.RemSIOp():
            return (constant_of(op.rhs) or 1) - 1
        case arith.SelectOp():
            return max(_highest(op.lhs, depth - 1), _highest(op.rhs, depth - 1))
        case LookupOp():
            return max(_highest(entry, depth - 1) for entry in op.table)
    return 0


def _reaches_scratch(tile: TileOp) -> bool:
    return _highest(tile.address) + tile_spec(tile.result).footprint > SCRATCH_AREA


def warn_of_scratch(program: ProgramOp) -> None:
    ops = list(program.walk())
    users = [op for op in ops if uses_scratch_area(op, program.target)]
    tiles = (op for op in ops if isinstance(op, TileOp) and tile_spec(op.result).space is Space.Vec)
    if users and (tile := next(filter(_reaches_scratch, tiles), None)):
        cause = (
            f"pto-isa overwrites UB from {SCRATCH_AREA:#x} on for this op, and `{tile.label or 'a tile'}` lies there"
        )
        warn("unsettled", f"{cause}; keep tiles below it", source_of(users[0]))
