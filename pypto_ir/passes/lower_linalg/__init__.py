"""lower-linalg: from `linalg` on tensors to a kernel of `value` ops. `docs/value-dialect.md` has what it takes."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_ir.passes.support.editing import discard, insert_before


@dataclass(frozen=True)
class LowerLinalgPass(ModulePass):
    """Turn each function of `linalg` ops into a kernel, whose blocks share the rows. Results become arguments."""

    name = "lower-linalg"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in [it for it in op.ops if isinstance(it, func.FuncOp)]:
            if any(each.dialect_name() == "linalg" for each in function.walk()):
                from pypto_ir.passes.lower_linalg.tiling import kernel_of  # importing `linalg` is slow

                insert_before(function, kernel_of(function))
                discard(function)
