"""Migrates IR of format 1, which the first release printed, as it is parsed.

Its generic form held integers as `#builtin.int<N>` and enums as strings, and it lacks the optional operands that ops
have gained. In both forms, `tile.set_stride` changed the stride of each axis.
"""

from enum import Enum

from xdsl.dialects import arith
from xdsl.dialects.builtin import I32, ArrayAttr, DenseArrayBase, IntAttr, IntegerAttr, ModuleOp, StringAttr, i32
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, Block, Operation
from xdsl.irdl import AttrSizedOperandSegments, BaseAttr, IRDLOperation, VariadicDef
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from pypto_ir.dialects.declaration import DeclaredOp, Index, OptionParam
from pypto_ir.dialects.declaration.attributes import enum_attr, enum_attribute, integer_attr
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.structure import ancestors, as_loop
from pypto_ir.dialects.system.control import SectionOp
from pypto_ir.dialects.system.kernel import SETTINGS, CoreOp, EntryOp, is_setting
from pypto_ir.dialects.tile.descriptors import DimOp, MakePointerOp, MakeTensorOp, SetStrideOp
from pypto_ir.dialects.types import TensorType, tensor_spec
from pypto_ir.target import Core, Layout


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
    """Add empty segments for the operands that an op has gained, which always follow its old ones."""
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


def migrate_strides(module: ModuleOp) -> None:
    """Turn each `set_stride` of axes into a view that the later ops use. legalize-kernel refuses any that is left."""
    order = {op: place for place, op in enumerate(module.walk())}
    for op in reversed(order):
        if isinstance(op, SetStrideOp) and _verifies(op) and not op.of_tile and _is_scoped(op, order):
            if tensor_spec(op.tensor).layout is not Layout.NZ:  # which has no strides
                view = _view(op)
                for use in [use for use in op.tensor.uses if _sees(use.operation, op)]:
                    use.operation.operands[use.index] = view.result
            Rewriter.erase_op(op)


def _verifies(op: Operation) -> bool:
    try:
        op.verify()
    except VerifyException:
        return False
    return True


def _sees(user: Operation, op: SetStrideOp) -> bool:
    """Tell whether `user` reads strides, and lies after `op` in its block."""
    outer = None if op.parent is None else op.parent.find_ancestor_op_in_block(user)
    return outer is not None and op.is_before_in_block(outer) and not isinstance(user, DimOp | MakePointerOp)


def _is_scoped(op: SetStrideOp, order: dict[Operation, int]) -> bool:
    """Tell whether the new strides affect only the rest of the block: no alias, later trip or op after it."""
    owner = op.tensor.owner
    home = owner.parent_op()
    if not isinstance(home, EntryOp) if isinstance(owner, Block) else not isinstance(owner, MakeTensorOp):
        return False
    loops = [around for around in ancestors(op, home) if as_loop(around)]
    for user in (use.operation for use in op.tensor.uses):
        if user is op or isinstance(user, DimOp | MakePointerOp | MakeTensorOp) or _sees(user, op):
            continue
        is_earlier = order[user] < order[op] and not any(loop.is_ancestor(user) for loop in loops)
        is_elsewhere = {_core_of(user), _core_of(op)} == set(Core)
        if not isinstance(user, Instruction | SetStrideOp) or not (is_earlier or is_elsewhere):
            return False
    return True


def _core_of(op: Operation) -> Core | None:
    return next((around.core for around in ancestors(op) if isinstance(around, SectionOp | CoreOp)), None)


def _view(op: SetStrideOp) -> MakeTensorOp:
    """Build the view that replaces `op`. For a 4-bit argument, its last axis is doubled to count elements."""
    spec = tensor_spec(op.tensor)
    made: list[Operation] = []
    shape: list[Index] = []
    for axis, size in enumerate(spec.shape):
        doubles = spec.dtype.width == 4 and axis == len(spec.shape) - 1 and isinstance(op.tensor.owner, Block)
        if size is None:
            made.append(DimOp(op.tensor, axis=axis))
            if doubles:
                made.append(arith.AddiOp(made[-1], made[-1]))
        shape.append(made[-1].results[0] if size is None else size * 2 if doubles else size)
    kind = TensorType(spec._replace(shape=tuple(size if isinstance(size, int) else None for size in shape)))
    view = MakeTensorOp(op.tensor, shape, op.stride, result_types=[kind])
    view.result.name_hint = op.tensor.name_hint
    Rewriter.insert_op([located(new, op) for new in (*made, view)], InsertPoint.before(op))
    return view
