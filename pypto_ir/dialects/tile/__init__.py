"""The `tile` dialect: GM tensors, on-chip tiles, and the instructions on them, destination first.

Each module of this package is one family of ops. The dialect holds whatever they declare.
"""

from functools import cache

from xdsl.ir import Dialect

from pypto_ir.dialects.declaration import declared_ops
from pypto_ir.dialects.types import GroupType, PointerType, TensorType, TileType
from pypto_ir.discovery import import_submodules


@cache
def dialect() -> Dialect:
    families = import_submodules(__name__)
    return Dialect("tile", list(declared_ops(*families)), [TileType, GroupType, TensorType, PointerType])
