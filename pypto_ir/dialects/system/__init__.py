"""The `system` dialect: kernels, their cores and sections, control flow with exits, scalar state and debugging."""

from functools import cache

from xdsl.ir import Dialect

from pypto_ir.dialects.declaration import declared_ops
from pypto_ir.dialects.system import control, kernel, scalars
from pypto_ir.discovery import import_submodules


@cache
def dialect() -> Dialect:
    families = import_submodules(__name__)
    return Dialect("system", [*kernel.OPS, *control.OPS, *declared_ops(*families)], [scalars.CellsType])
