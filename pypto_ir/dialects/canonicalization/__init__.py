"""The canonicalization patterns of control flow, of integer arithmetic and of whole bodies.

The patterns import the ops that they match, so importing this package is what attaches them to those ops.
"""

from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern
from xdsl.traits import HasCanonicalizationPatternsTrait

from pypto_ir.dialects.canonicalization.control_flow import (
    ConvertToScfFor,
    EraseLoopWithoutTrips,
    ForwardInvariantValues,
    InlineConstantBranch,
    InlineScope,
)
from pypto_ir.dialects.canonicalization.dead_values import RemoveDeadValues
from pypto_ir.dialects.system import control
from pypto_ir.dialects.system.kernel import CoreOp, KernelOp


def attach_patterns(kind: type[Operation], *patterns: RewritePattern) -> None:
    class Patterns(HasCanonicalizationPatternsTrait):
        @classmethod
        def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
            return patterns

    kind.traits.add_trait(Patterns())


attach_patterns(control.IfOp, InlineConstantBranch())
attach_patterns(control.ScopeOp, InlineScope())
attach_patterns(control.LoopOp, ForwardInvariantValues())
attach_patterns(control.ForOp, EraseLoopWithoutTrips(), ForwardInvariantValues(), ConvertToScfFor())
attach_patterns(KernelOp, RemoveDeadValues())
attach_patterns(CoreOp, RemoveDeadValues())
