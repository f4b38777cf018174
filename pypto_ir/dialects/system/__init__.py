"""The `system` dialect: kernels, their cores and sections, control flow with exits, scalar state and debugging."""

from functools import cache
from importlib import import_module

from xdsl.dialects.arith import ArithConstantMaterializationInterface
from xdsl.ir import Dialect

from pypto_ir.dialects.declaration import declared_ops, enum_attributes
from pypto_ir.dialects.system import control, kernel, scalars
from pypto_ir.discovery import import_submodules
from pypto_ir.target import Core, KernelKind


@cache
def dialect() -> Dialect:
    import_module("pypto_ir.dialects.canonicalization")  # attaches the patterns
    ops = declared_ops(*import_submodules(__name__))
    enums = enum_attributes("system", ops, Core, KernelKind, kernel.SyncMode)
    return Dialect(
        "system",
        [*kernel.OPS, *control.OPS, *ops],
        [scalars.CellsType, *enums],
        [ArithConstantMaterializationInterface()],
    )
