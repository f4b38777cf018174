"""The `system` dialect: kernels, their cores and sections, control flow with exits, scalar state and debugging."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from xdsl.ir import Dialect

from pypto_ir.dialects.declaration import declared_ops
from pypto_ir.dialects.system import control, kernel, scalars


@cache
def dialect() -> Dialect:
    families = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    return Dialect("system", [*kernel.OPS, *control.OPS, *declared_ops(*families)], [scalars.CellsType])
