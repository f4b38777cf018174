"""Declare an op once; its IRDL definition, syntax, verifier, effects and `pl.` binding follow from that."""

from pypto_ir.dialects.declaration.declared import DeclaredOp, declare, declared_ops, enum_attributes, require
from pypto_ir.dialects.declaration.parameters import (
    REQUIRED,
    Index,
    IndexParam,
    OperandParam,
    OptionParam,
    Param,
    Role,
    index,
    indices,
    operand,
    operands,
    option,
    optional_indices,
    optional_operand,
)

__all__ = [
    "REQUIRED",
    "DeclaredOp",
    "Index",
    "IndexParam",
    "OperandParam",
    "OptionParam",
    "Param",
    "Role",
    "declare",
    "declared_ops",
    "enum_attributes",
    "index",
    "indices",
    "operand",
    "operands",
    "option",
    "optional_indices",
    "optional_operand",
    "require",
]
