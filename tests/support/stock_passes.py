"""xDSL's general passes, run between the stages of `lower-kernel`."""

from xdsl.transforms.canonicalize import CanonicalizePass as StockCanonicalizePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination
from xdsl.transforms.loop_invariant_code_motion import LoopInvariantCodeMotionPass

from pypto_ir.diagnostics import collect_remarks
from pypto_ir.dialects.plugins import make_context
from pypto_ir.dialects.verification import verify_module
from pypto_ir.passes.canonicalize import CanonicalizePass
from pypto_ir.passes.licm import LicmPass
from pypto_ir.passes.lower_kernel import LowerKernelPass

STOCK = (
    StockCanonicalizePass(),
    CommonSubexpressionElimination(),
    DeadCodeElimination(),
    LoopInvariantCodeMotionPass(),
)
OURS = (CanonicalizePass(), LicmPass())


def lower_with_general_passes(module, rng, chance=0.25):
    """Before each stage, by chance, and after the last one, run some of the general passes in a random order."""
    context, stages = make_context(), LowerKernelPass().stages()

    def disturb():
        for each in rng.sample([*STOCK, *OURS], rng.randint(2, 5)):
            each.apply(context, module)
        verify_module(module)

    with collect_remarks():
        for stage in stages:
            if rng.random() < chance:
                disturb()
            stage.apply(context, module)
        disturb()
    return module
