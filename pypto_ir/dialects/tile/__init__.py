"""The `tile` dialect: GM tensors, on-chip tiles, and the instructions on them, destination first.

Each module of this package is one family of ops. The dialect holds whatever they declare.
"""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from xdsl.ir import Dialect

from pypto_ir.dialects.declaration import declared_ops
from pypto_ir.dialects.types import GroupType, PointerType, TensorType, TileType


@cache
def dialect() -> Dialect:
    families = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    return Dialect("tile", list(declared_ops(*families)), [TileType, GroupType, TensorType, PointerType])
