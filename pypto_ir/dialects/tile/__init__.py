"""The `tile` dialect: GM tensors, on-chip tiles, and the instructions on them, destination first.

Each module of this package is one family of ops. The dialect holds whatever they declare.
"""

from functools import cache

from xdsl.dialects.arith import ArithConstantMaterializationInterface
from xdsl.ir import Dialect

from pypto_ir.dialects.declaration import declared_ops, enum_attributes
from pypto_ir.dialects.types import GroupType, PointerType, TensorType, TilePad, TileType
from pypto_ir.discovery import import_submodules
from pypto_ir.target import DType, Layout, Space


@cache
def dialect() -> Dialect:
    ops = declared_ops(*import_submodules(__name__))
    enums = enum_attributes("tile", ops, DType, Space, Layout, TilePad)
    types = [TileType, GroupType, TensorType, PointerType]
    return Dialect("tile", list(ops), [*types, *enums], [ArithConstantMaterializationInterface()])
