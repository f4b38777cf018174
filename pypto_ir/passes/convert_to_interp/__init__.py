"""convert-to-interp: from descriptors and instructions to byte addresses and pipes."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_ir.dialects.interp import ProgramOp
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.system.kernel import kernels
from pypto_ir.passes.convert_to_interp.core import convert_core
from pypto_ir.passes.support.editing import split_cores, substitute, take_body


@dataclass(frozen=True)
class ConvertToInterpPass(ModulePass):
    """Turn each split kernel into the machine program that the simulator runs."""

    name = "convert-to-interp"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels(op):
            cores = split_cores(kernel, self.name)
            if kernel.setting("auto_mutex"):
                raise refuse(kernel, "the kernel's auto_mutex locks are not placed yet; run insert-mutex first")
            for core in cores:
                convert_core(kernel, core)
            names = [name.data for name in kernel.arg_names]
            substitute(kernel, ProgramOp(kernel.sym_name.data, names, take_body(kernel)))
