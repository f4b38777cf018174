"""bufferize-tiles: give each tile value a buffer, and turn its op into instructions."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.system.kernel import KernelOp, SyncMode
from pypto_ir.dialects.value.base import KernelValueOp, TileOp
from pypto_ir.dialects.value.data import AssembleOp
from pypto_ir.dialects.value.types import value_spec
from pypto_ir.passes.lower_value.bufferize_tiles import compute, movement, products  # noqa: F401  (they fill the table)
from pypto_ir.passes.lower_value.bufferize_tiles.buffers import LOWERINGS, Buffers
from pypto_ir.passes.lower_value.bufferize_tiles.in_place import share_between_arms, update_in_place
from pypto_ir.passes.lower_value.bufferize_tiles.ownership import Ownership, copy_outlived_tiles
from pypto_ir.passes.lower_value.flows import Flows, defined_values, retyped, value_kernels
from pypto_ir.passes.support.editing import discard


@dataclass(frozen=True)
class BufferizeTilesPass(ModulePass):
    """Replace each `value` op by instructions on new tiles, with their scratch tiles and hidden arguments."""

    name = "bufferize-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in value_kernels(op):
            _bufferize(kernel)


def _bufferize(kernel: KernelOp) -> None:
    flows = Flows(kernel)
    values = defined_values(flows.ops)
    if any(value_spec(it).space is None for it in values):
        raise refuse(kernel, "a tile here has no memory; run place-tiles first")
    b, partial = Buffers(kernel, Ownership(flows).destinations()), flows.partial_values()
    for value in values:
        if not isinstance(value.owner, TileOp):
            shape, dtype, space = value_spec(value)
            assert space is not None
            buffer = b.of[value] = retyped(value, b.type_for(shape, dtype, space))
            if value not in partial:
                b.stated[buffer] = shape
    lowered = []
    for op in flows.ops:
        if not isinstance(op, KernelValueOp):
            if any(it in b.of for it in op.operands):
                op.operands = [b.whole(it) for it in op.operands]
            continue
        b.anchor = op
        result = LOWERINGS[type(op)](b, op)
        if isinstance(op, TileOp):
            if op in b.destinations and not isinstance(op, AssembleOp):
                result = b.redirected(result, b.whole(b.destinations[op]))
            b.of[op.result] = result
            b.name(result, op.result.name_hint)
        elif op.results:
            op.result.replace_all_uses_with(b.value(result))
        lowered.append(op)
    for op in reversed(lowered):
        discard(op)
    share_between_arms(b, kernel)
    update_in_place(kernel.body.block)
    copy_outlived_tiles(b, kernel)
    if kernel.setting("sync") is SyncMode.keep:
        kernel.configure(sync=SyncMode.complete)
