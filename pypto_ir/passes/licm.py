"""`licm` as `pypto-opt` and `embed` run it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import is_side_effect_free, is_speculatable
from xdsl.transforms.loop_invariant_code_motion import can_be_hoisted

from pypto_ir.dialects.effects import may_divide_by_zero
from pypto_ir.dialects.structure import as_loop


@dataclass(frozen=True)
class LicmPass(ModulePass):
    """Hoist what xDSL's pass hoists, out of `system` loops too, except for a division that may fault."""

    name = "licm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for loop in [loop for loop in map(as_loop, op.walk(region_first=True)) if loop]:
            for inner in list(loop.body.ops):
                is_safe = is_speculatable(inner) and is_side_effect_free(inner) and not may_divide_by_zero(inner)
                if is_safe and can_be_hoisted(inner, loop.op.regions[0]):
                    Rewriter.insert_op(loop.body.detach_op(inner), InsertPoint.before(loop.op))
