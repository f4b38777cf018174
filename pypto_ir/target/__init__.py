"""The machine as data: element types, memories, layouts, pipes, limits and costs."""

from pypto_ir.target.a2a3 import A2A3
from pypto_ir.target.ascend950 import ASCEND950
from pypto_ir.target.dtypes import DType
from pypto_ir.target.layouts import Layout
from pypto_ir.target.machine import ROUTES, Core, Feature, KernelKind, Memory, Pipe, Route, Target
from pypto_ir.target.spaces import Space

TARGETS = {target.name: target for target in (ASCEND950, A2A3)}

__all__ = [
    "A2A3",
    "ASCEND950",
    "ROUTES",
    "TARGETS",
    "Core",
    "DType",
    "Feature",
    "KernelKind",
    "Layout",
    "Memory",
    "Pipe",
    "Route",
    "Space",
    "Target",
]
