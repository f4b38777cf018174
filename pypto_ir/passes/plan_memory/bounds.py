"""Refuses an access that constants show to leave a planned tile. The simulator checks all others."""

from functools import partial

from xdsl.ir import SSAValue

from pypto_ir.analysis.allocations import allocations_of, is_view
from pypto_ir.analysis.control_tree import ControlTree
from pypto_ir.analysis.flow import Flow
from pypto_ir.analysis.origins import Origins
from pypto_ir.analysis.valid_shapes import ValidShapes
from pypto_ir.diagnostics import Finding, KernelError
from pypto_ir.dialects.hints import from_hint
from pypto_ir.dialects.instruction import ByteRange, Element, Extent, Instruction
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.structure import constant_of
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.tile.geometry import leaves_tile, span
from pypto_ir.dialects.types import TileType, tile_spec
from pypto_ir.passes.support.editing import decided_kind, program_ops


def check_bounds(kernel: KernelOp) -> None:
    origins = Origins(kernel)
    suspects: dict[Instruction, list[tuple[SSAValue, int]]] = {}
    for op in (op for op in program_ops(kernel) if isinstance(op, Instruction)):
        for effect in op.effects():
            tile, part = effect.value, effect.part
            if part is None or not isinstance(tile, SSAValue) or (size := _planned_bytes(tile, origins)) is None:
                continue
            if isinstance(part, Element) and (offset := constant_of(part.offset)) is not None:
                width = tile_spec(tile).dtype.nbytes()
                _require_within(op, tile, offset * width, (offset + 1) * width, size)
            elif isinstance(part, ByteRange) and part.stop is not None and part.stop > size:
                suspects.setdefault(op, []).append((tile, size))
    if suspects:  # an effect is only an upper bound, so the valid shapes decide
        tree = ControlTree(kernel.body.block)
        for core in decided_kind(kernel).cores:
            shapes = ValidShapes(tree, flow := Flow(tree, core), origins)
            for node in flow.nodes:
                if isinstance(suspect := node.step.op, Instruction) and suspect in suspects:
                    extents = suspect.tile_extents(partial(shapes.at, node))
                    for tile, size in suspects[suspect]:
                        _require_within(suspect, tile, 0, _least_bytes(tile, extents.get(tile)), size)


def _planned_bytes(tile: SSAValue, origins: Origins) -> int | None:
    """Return the most bytes that the tile has, unless it may be a view or have an address of the author's."""
    if not isinstance(tile.type, TileType) or is_view(tile, origins):
        return None
    sizes = [allocation.planned for allocation in allocations_of(tile, origins)]
    return None if None in sizes else max(filter(None, sizes), default=None)


def _least_bytes(tile: SSAValue, extent: Extent | None) -> int:
    """Return a lower bound on the bytes that `extent` spans. It is 0 for a compact tile, whose pitch varies."""
    rows, cols = extent or (0, 0)
    spec = tile_spec(tile)
    if isinstance(rows, int) and isinstance(cols, int) and min(rows, cols) > 0 and not spec.compact:
        return span(spec, rows, cols)
    return 0


def _require_within(op: Instruction, tile: SSAValue, start: int, stop: int, size: int) -> None:
    if start < 0 or stop > size:
        name = f"tile `{from_hint(tile.name_hint)}`" if tile.name_hint else "the tile"
        raise KernelError([Finding("out-of-bounds", "error", leaves_tile(name, start, stop, size), (source_of(op),))])
