"""`canonicalize` as `pypto-opt` and `embed` run it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import GreedyRewritePatternApplier
from xdsl.transforms.canonicalize import CanonicalizationRewritePattern
from xdsl.transforms.dead_code_elimination import region_dce

from pypto_ir.dialects.canonicalization.arithmetic import FoldIntegers
from pypto_ir.dialects.canonicalization.control_flow import ForwardInvariantValues
from pypto_ir.passes.support.rewriting import apply_patterns


@dataclass(frozen=True)
class CanonicalizePass(ModulePass):
    """Apply every op's folder and canonicalization patterns, as xDSL's pass does, but keep the source locations."""

    name = "canonicalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        patterns = [CanonicalizationRewritePattern(), FoldIntegers(), ForwardInvariantValues()]
        apply_patterns(op.body, GreedyRewritePatternApplier(patterns, ctx, folding_enabled=True))
        region_dce(op.body)
