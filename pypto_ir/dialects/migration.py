"""Open the generic form of IR format 1.

It held integers as `#builtin.int<N>` and enums as strings, and it lacks the optional operands that ops have gained.
"""

from enum import Enum

from xdsl.dialects.builtin import I32, ArrayAttr, DenseArrayBase, IntAttr, IntegerAttr, StringAttr, i32
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, Operation
from xdsl.irdl import AttrSizedOperandSegments, BaseAttr, IRDLOperation, VariadicDef
from xdsl.utils.hints import isa

from pypto_ir.dialects.declaration import DeclaredOp, OptionParam
from pypto_ir.dialects.declaration.attributes import enum_attr, enum_attribute, integer_attr
from pypto_ir.dialects.system.kernel import SETTINGS, EntryOp, is_setting


def migrate(op: Operation) -> None:
    """Bring the properties and settings of an op that was parsed from its generic form up to date."""
    if not isinstance(op, IRDLOperation):
        return
    if isinstance(op, EntryOp):
        for name in SETTINGS.keys() & op.attributes.keys():
            op.attributes[name] = _with_typed_integers(op.attributes[name], SETTINGS[name])
            if is_setting(name, op.attributes[name]):
                op.attributes[name] = SETTINGS[name].encode(op.setting(name))
    if isinstance(op, DeclaredOp) and op.get_irdl_definition().options:
        _add_empty_segments(op)
    for name, definition in op.get_irdl_definition().properties.items():
        if (attribute := op.properties.get(name)) is None:
            continue
        if isinstance(attribute, StringAttr) and (member := _member(definition.constr, attribute.data)) is not None:
            op.properties[name] = enum_attr(member)
        elif isinstance(op, DeclaredOp):
            op.properties[name] = _with_typed_integers(attribute, getattr(type(op), name, None))


def _add_empty_segments(op: DeclaredOp) -> None:
    """An op's new operands come after its old ones. An op with at most one variadic operand stated no sizes."""
    name, operands = AttrSizedOperandSegments.attribute_name, op.get_irdl_definition().operands
    if (stated := op.properties.get(name)) is None:
        sizes = [0 if isinstance(operand, VariadicDef) else 1 for _, operand in operands]
        sizes[sizes.index(0)] = max(0, len(op.operands) - sum(sizes))
    elif isa(stated, DenseArrayBase[I32]):
        sizes = [*stated.get_values(), *[0] * (len(operands) - len(stated))]
    else:
        return
    op.properties[name] = DenseArrayBase.from_list(i32, sizes)


def _member(constraint: object, name: str) -> Enum | None:
    if isinstance(constraint, BaseAttr) and issubclass(constraint.attr, EnumAttribute):
        kind = constraint.attr.enum_type
        return kind.__members__.get(name) if enum_attribute(kind) else None
    return None


def _with_typed_integers(attribute: Attribute, param: object) -> Attribute:
    if isinstance(attribute, ArrayAttr):
        return ArrayAttr([_with_typed_integers(item, None) for item in attribute.data])
    if not isinstance(attribute, IntAttr):
        return attribute
    is_switch = isinstance(param, OptionParam) and param.kind is bool
    return IntegerAttr.from_bool(bool(attribute.data)) if is_switch else integer_attr(attribute.data)
