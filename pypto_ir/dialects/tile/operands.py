"""Helpers with which tile instructions declare and check their operands."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import AnyAttr, AttrConstraint, AttrSetConstraint, BaseAttr, ParamAttrConstraint
from xdsl.utils.exceptions import VerifyException

from pypto_ir.dialects.declaration import Role, operand, require
from pypto_ir.dialects.declaration.attributes import enum_attr
from pypto_ir.dialects.types import SCALAR_TYPES, TileType, dtype_of
from pypto_ir.target import DType, Layout, Space

FLOATS = (DType.FP16, DType.FP32)
INTEGERS = tuple(dtype for dtype in DType if dtype.is_int() and dtype.width >= 8)
NUMBERS = (*INTEGERS, DType.FP16, DType.BF16, DType.FP32)


def of_width(dtypes: Collection[DType], *widths: int) -> tuple[DType, ...]:
    return tuple(dtype for dtype in dtypes if dtype.width in widths)


def without(dtypes: Collection[DType], *excluded: DType) -> tuple[DType, ...]:
    return tuple(dtype for dtype in dtypes if dtype not in excluded)


@dataclass(frozen=True)
class TileConstraint:
    """Restricts the memory, dtype and layout of a tile operand. An empty collection allows anything."""

    spaces: Collection[Space] = ()
    dtypes: Collection[DType] = ()
    layouts: Collection[Layout] = ()

    def constr(self, kind: type[Attribute]) -> AttrConstraint:
        if kind is not TileType:
            return BaseAttr(kind)
        dtypes, spaces, layouts = (
            AttrSetConstraint.get(*map(enum_attr, allowed)) if allowed else AnyAttr()
            for allowed in (self.dtypes, self.spaces, self.layouts)
        )
        return ParamAttrConstraint(TileType, (AnyAttr(), dtypes, spaces, layouts, AnyAttr(), AnyAttr(), AnyAttr()))

    def __call__(self, actual: Attribute) -> str | None:
        if not isinstance(actual, TileType):
            return None
        spec = actual.data
        if self.spaces and spec.space not in self.spaces:
            return f"is in {spec.space}; use a tile in {' or '.join(self.spaces)}"
        if self.dtypes and spec.dtype not in self.dtypes:
            return f"cannot be {spec.dtype}; use one of {', '.join(self.dtypes)}"
        if self.layouts and spec.layout not in self.layouts:
            return f"cannot have layout {spec.layout}; use {' or '.join(self.layouts)}"
        return None


def tile(
    role: Role,
    *spaces: Space,
    dtypes: Collection[DType] = (),
    layouts: Collection[Layout] = (),
    or_scalar: bool = False,
    **details: Any,
) -> SSAValue:
    """Declare a tile operand in one of `spaces`."""
    types = (TileType, *SCALAR_TYPES) if or_scalar else (TileType,)
    return operand(*types, role=role, constraint=TileConstraint(spaces, tuple(dtypes), tuple(layouts)), **details)


def optional_tile(role: Role, *spaces: Space, **details: Any) -> SSAValue | None:
    return tile(role, *spaces, default=None, **details)


def scalar(**details: Any) -> SSAValue:
    return operand(*SCALAR_TYPES, **details)


def require_dtype(what: str, value: SSAValue, allowed: Collection[DType]) -> None:
    dtype = dtype_of(value)
    require(dtype in allowed, f"{what} has no {dtype} form; use one of {', '.join(allowed)}")


def require_same_dtype(**operands: SSAValue) -> None:
    """Require the operands to have one dtype. Scalars are skipped, since they convert to the tiles' dtype."""
    dtypes = {name: dtype_of(value) for name, value in operands.items() if not isinstance(value.type, SCALAR_TYPES)}
    if len(set(dtypes.values())) > 1:
        listed = ", ".join(f"`{name}` is {dtype}" for name, dtype in dtypes.items())
        raise VerifyException(f"the dtypes differ: {listed}; cast one of them first")


def require_same_width(source: SSAValue, destination: SSAValue) -> None:
    """Require a copy's ends to have dtypes of one width. A copy moves bits, so the dtypes may differ."""
    first, second = dtype_of(source), dtype_of(destination)
    require(first.width == second.width, f"a copy cannot turn {first} into {second}; use one dtype, and cast in Vec")


def require_dim(dim: int) -> None:
    require(dim in (0, 1), f"dim={dim} is not a direction; use 0 for one value per row, or 1 for one per column")
