"""The machine as data: element types, memories, layouts, pipes, limits and costs."""

from pypto_ir.target.ascend950 import ASCEND950
from pypto_ir.target.dtypes import DType
from pypto_ir.target.layouts import Layout
from pypto_ir.target.machine import ROUTES, Core, KernelKind, Memory, Pipe, Route, Space, Target

TARGETS = {target.name: target for target in (ASCEND950,)}

__all__ = [
    "ASCEND950",
    "ROUTES",
    "TARGETS",
    "Core",
    "DType",
    "KernelKind",
    "Layout",
    "Memory",
    "Pipe",
    "Route",
    "Space",
    "Target",
]
