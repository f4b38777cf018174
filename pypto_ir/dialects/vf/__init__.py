"""The `vf` dialect: vector functions over 256-byte registers.

Each module of this package is one family of ops, or something that the families share. The dialect holds whatever
they declare.
"""

from functools import cache

from xdsl.ir import Dialect

from pypto_ir.dialects.declaration import DeclaredOp, declared_ops, enum_attributes
from pypto_ir.discovery import import_submodules


@cache
def all_declared() -> list[type[DeclaredOp]]:
    return declared_ops(*import_submodules(__name__))


@cache
def dialect() -> Dialect:
    from pypto_ir.dialects.vf.function import FuncOp
    from pypto_ir.dialects.vf.registers import MaskType, RegisterType, UBPointerType

    enums = enum_attributes("vf", all_declared())
    return Dialect("vf", [FuncOp, *all_declared()], [RegisterType, MaskType, UBPointerType, *enums])
