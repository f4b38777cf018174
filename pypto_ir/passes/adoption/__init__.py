"""Rewrite what embedders bring from `func`, `scf`, `affine` and `math` into the ops that the passes understand."""

from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp

from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.system.kernel import SETTINGS, KernelOp, kernels, unknown_settings
from pypto_ir.passes.adoption.control import adopt_switch, adopt_while
from pypto_ir.passes.adoption.functions import adopt_functions
from pypto_ir.passes.support.editing import program_ops

__all__ = ["adopt_functions", "adopted_kernels"]


def adopted_kernels(module: ModuleOp) -> list[KernelOp]:
    """Rewrite the module's kernels in place, and return them. Every pass starts with this, so each can run alone."""
    adopt_functions(module)
    found = list(kernels(module))
    for kernel in found:
        if unknown := [name for name in kernel.attributes if name not in SETTINGS and "." not in name]:
            raise refuse(kernel, f"{unknown_settings(unknown)}, or give an attribute of your own a dialect prefix")
        _adopt_body(kernel)
    return found


def _adopt_body(kernel: KernelOp) -> None:
    ops = program_ops(kernel)
    kinds = {type(op) for op in ops}
    # Few kernels use these two dialects, and importing them takes longer than compiling a small kernel.
    dialects = {kind.dialect_name() for kind in kinds}
    if "affine" in dialects:
        from pypto_ir.passes.adoption.affine import lower_affine

        lower_affine(ops)
    if "math" in dialects:
        from pypto_ir.passes.adoption.math import expand_math

        expand_math(ops)
    if kinds & {scf.WhileOp, scf.IndexSwitchOp}:
        for op in ops:
            if isinstance(op, scf.WhileOp):
                adopt_while(op)
            elif isinstance(op, scf.IndexSwitchOp):
                adopt_switch(op)
