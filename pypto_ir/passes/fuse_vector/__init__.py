"""fuse-vector: runs of tile ops become vector functions. `docs/fusion.md` describes the method."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_ir.diagnostics import remark
from pypto_ir.dialects.locations import source_of
from pypto_ir.passes.adoption import adopted_kernels
from pypto_ir.passes.software_pipeline import separate_stages
from pypto_ir.target import Feature


@dataclass(frozen=True)
class FuseVectorPass(ModulePass):
    """Turn runs of tile ops into vector functions where that is faster, keeping their intermediate tiles in registers.

    It works on the kernels with `fuse = true`, and on those with several buffers that do not set `fuse`.
    """

    name = "fuse-vector"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in adopted_kernels(op):
            stated, by_default = kernel.setting("fuse"), kernel.setting("multi_buffer") > 1
            if Feature.vector_functions not in kernel.target.features:
                if stated:
                    remark(f"{kernel.target.name} has no vector functions, so `fuse` does nothing", source_of(kernel))
                kernel.configure(fuse=None)
            elif by_default if stated is None else stated:
                from pypto_ir.passes.fuse_vector.fusing import fuse  # most kernels never need the register ops

                separate_stages(kernel)
                fuse(kernel)
                kernel.configure(fuse=False if by_default else None)
