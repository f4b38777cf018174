"""Builds the parts of a type error that say where a value comes from, and how to convert it."""

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType
from xdsl.ir import Attribute, OpResult, SSAValue

from pypto_ir.dialects.locations import source_of


def origin_of(value: SSAValue) -> str:
    """Return a clause such as "tile.getval on line 3 gives index"."""
    op = value.op if isinstance(value, OpResult) else value.owner.parent_op()
    if op is None:  # the parser has not finished the op around this block
        return f"it is an argument of type {value.type}"
    place = f" on line {line}" if (line := source_of(op).line) else ""
    return f"{op.name}{place} {'gives' if isinstance(value, OpResult) else 'takes it as'} {value.type}"


def conversion(given: Attribute, wanted: Attribute) -> str | None:
    """Return the `arith` ops that turn one scalar type into another."""
    match given, wanted:
        case (IndexType(), IntegerType()) | (IntegerType(), IndexType()):
            return "arith.index_cast"
        case IntegerType() as source, IntegerType() as result if source.bitwidth != result.bitwidth:
            return "arith.extsi" if source.bitwidth < result.bitwidth else "arith.trunci"
    if isinstance(given, AnyFloat) and isinstance(wanted, AnyFloat):
        if given.bitwidth == wanted.bitwidth:
            return "arith.extf and arith.truncf"
        return "arith.extf" if given.bitwidth < wanted.bitwidth else "arith.truncf"
    if isinstance(given, AnyFloat) and isinstance(wanted, IntegerType | IndexType):
        return "arith.fptosi" + " and arith.index_cast" * isinstance(wanted, IndexType)
    if isinstance(given, IntegerType | IndexType) and isinstance(wanted, AnyFloat):
        return "arith.index_cast and " * isinstance(given, IndexType) + "arith.sitofp"
    return None
