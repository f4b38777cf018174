"""Checks that the device has each form of register op, and enough staging registers."""

from collections.abc import Iterable

from xdsl.ir import Operation

from pypto_ir.diagnostics import warn
from pypto_ir.dialects.locations import refuse, source_of
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.vf.function import CallOp, FuncOp
from pypto_ir.dialects.vf.memory import LoadOp, StoreOp
from pypto_ir.dialects.vf.registers import RegisterOp
from pypto_ir.dialects.vf.unaligned import STAGING_REGISTERS, LoadUnalignPreOp, StoreUnalignPostOp, UnalignedAccess
from pypto_ir.passes.legalize_kernel.register_stores import check_register_stores
from pypto_ir.passes.support.editing import program_ops


def check_vector_functions(kernel: KernelOp) -> None:
    checked: set[FuncOp] = set()
    for call in program_ops(kernel):
        if isinstance(call, CallOp) and (function := call.function()) is not None:
            if function not in checked:
                checked.add(function)
                _check_function(function)
            check_register_stores(call, function)


def _check_function(function: FuncOp) -> None:
    ops = [op for op in function.walk() if isinstance(op, RegisterOp)]
    for op in ops:
        for violation in op.violations():
            if not violation.warns:
                raise refuse(op, violation.message)
            warn("invalid", violation.message, source_of(op))
    # A load's register is live back to its `_pre` op, and a store's until its `_post` op.
    _check_staging(reversed(ops), LoadOp, LoadUnalignPreOp)
    _check_staging(ops, StoreOp, StoreUnalignPostOp)


def _check_staging(
    ops: Iterable[Operation], access: type[Operation], end: type[LoadUnalignPreOp | StoreUnalignPostOp]
) -> None:
    live: set[int] = set()
    for op in ops:
        if isinstance(op, end):
            live.discard(op.staging)
        elif isinstance(op, access) and isinstance(op, UnalignedAccess) and op.staging is not None:
            live.add(op.staging)
            if len(live) > STAGING_REGISTERS:
                cause = f"{op.name} needs a staging register while all {STAGING_REGISTERS} are in use"
                fix = "finish one stream of unaligned accesses before the next starts"
                warn("invalid", f"{cause}; {fix}", source_of(op))
                return
