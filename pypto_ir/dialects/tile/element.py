"""Access to one element from the scalar unit. The offset counts elements in memory, whatever the layout or strides."""

from collections.abc import Sequence

from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import AnyAttr, AttrConstraint, AttrSetConstraint, ParamAttrConstraint

from pypto_ir.dialects.declaration import Index, Role, declare, index, operand
from pypto_ir.dialects.declaration.attributes import enum_attr
from pypto_ir.dialects.instruction import Effect, Element, Instruction
from pypto_ir.dialects.tile.operands import TileConstraint, scalar
from pypto_ir.dialects.types import TensorType, TileType, dtype_of, scalar_type
from pypto_ir.target import DType, Pipe, Space

_SCALAR_DTYPES = tuple(dtype for dtype in DType if scalar_type(dtype) is not None)


class _Container:
    """Restricts an operand to a tensor or a tile in Vec whose elements the scalar unit can hold."""

    def constr(self, kind: type[Attribute]) -> AttrConstraint:
        if kind is TileType:
            return TileConstraint((Space.Vec,), _SCALAR_DTYPES).constr(kind)
        dtypes = AttrSetConstraint.get(*map(enum_attr, _SCALAR_DTYPES))
        return ParamAttrConstraint(TensorType, (AnyAttr(), dtypes, AnyAttr()))

    def __call__(self, actual: Attribute) -> str | None:
        assert isinstance(actual, TileType | TensorType)
        if scalar_type(actual.dtype) is None:
            return f"holds {actual.dtype}, which has no scalar form; view its bytes as uint8"
        return TileConstraint([Space.Vec])(actual)


def _container(role: Role) -> SSAValue:
    return operand(TileType, TensorType, role=role, constraint=_Container())


class ElementOp(Instruction):
    PIPE = Pipe.S

    offset: Index

    def effects(self) -> Sequence[Effect]:
        return [Effect(value, param.role, Element(self.offset)) for param, value in self.memory_operands()]


@declare
class GetValOp(ElementOp):
    """Read the element at `offset` of a Vec tile or a tensor."""

    name = "tile.getval"
    SPELLINGS = {"getval": {}}
    RESULTS = 1

    container = _container(Role.READ)
    offset = index()

    def infer_result_types(self) -> Sequence[Attribute] | None:
        kind = scalar_type(dtype_of(self.container))
        return None if kind is None else [kind]


@declare
class SetValOp(ElementOp):
    """Write `value`, converted as C would, to the element at `offset` of a Vec tile or a tensor."""

    name = "tile.setval"
    SPELLINGS = {"setval": {}}

    container = _container(Role.WRITE)
    offset = index()
    value = scalar()
