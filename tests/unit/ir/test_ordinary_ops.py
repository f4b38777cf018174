"""Declared ops are ordinary xDSL ops: their constraints, attributes and traits serve passes that do not know them."""

from enum import Enum

import pytest
from support.op_samples import SAMPLES, tensor, tile
from xdsl.dialects.builtin import IntegerAttr, f32, i64
from xdsl.traits import (
    MemoryEffect,
    MemoryEffectKind,
    RegionBranchOpTrait,
    RegionBranchPoint,
    get_effects,
    is_speculatable,
)

import pypto_ir
from pypto_ir import embed
from pypto_ir.dialects import get_all_dialects
from pypto_ir.dialects.declaration import DeclaredOp, OperandParam, OptionParam
from pypto_ir.dialects.declaration.attributes import enum_attribute
from pypto_ir.dialects.plugins import make_context
from pypto_ir.dialects.tile.elementwise import AddOp
from pypto_ir.dialects.tile.transfer import LoadOp

DECLARED = [op for load in get_all_dialects().values() for op in load().operations if issubclass(op, DeclaredOp)]
TILE = "!tile.buf<8x64xfp32, Vec, ND>"


def ops_of(body, arguments=""):
    """The ops of a kernel by their names. Of several with one name, the last."""
    return {op.name: op for op in embed.parse(f"system.kernel @k({arguments}) {{\n{body}\n}}").walk()}


def test_every_declared_op_states_its_effects():
    assert [op.name for op in DECLARED if not op.has_trait(MemoryEffect)] == []


def test_every_enum_has_a_registered_attribute():
    kinds = {param.kind for op in DECLARED for param in op.PARAMS if isinstance(param, OptionParam)}
    attributes, context = [enum_attribute(kind) for kind in kinds if issubclass(kind, Enum)], make_context()
    assert attributes and [it.name for it in attributes if context.get_optional_attr(it.name) is not it] == []


def test_operands_have_typed_constraints():
    operands = dict(AddOp.get_irdl_definition().operands)
    out, rhs = operands["out"].constr, operands["rhs"].constr
    assert out.verifies([tile(8, 64).type]) and rhs.verifies([f32])
    assert not any(out.verifies([kind]) for kind in (tile(16, 16, "Mat").type, tensor(8, 64).type, f32))


def test_the_plain_words_agree_with_the_constraints():
    types = {f32, i64, *(value.type for _, op in SAMPLES for value in op.operands)}
    for param in (param for op in DECLARED for param in op.PARAMS if isinstance(param, OperandParam)):
        assert [it for it in types if param.constr().verifies(it) != (param.fault(it) is None)] == [], param.name


def test_a_load_reads_its_tensor_and_writes_its_tile():
    rows, source = tile(8, 64), tensor(8, 64)
    effects = {(it.kind, it.value) for it in get_effects(LoadOp(rows, source, [0, 0])) if it.value is not None}
    assert effects == {(MemoryEffectKind.READ, source), (MemoryEffectKind.WRITE, rows)}


def test_an_option_follows_its_property():
    make = ops_of(f"%t = tile.make addr = 0 : {TILE}")["tile.make"]
    assert make.addr == 0
    make.properties["addr"] = IntegerAttr(64, i64)
    assert make.addr == 64


@pytest.mark.parametrize(("position", "safe"), [("1", True), ("%n", False)])
def test_a_slot_is_speculatable_only_where_it_cannot_fault(position, safe):
    body = f"%g = tile.make_group : !tile.group<2 of 8x64xfp32, Vec, ND>\n%t = tile.slot %g, {position}"
    assert is_speculatable(ops_of(body, "%n: index")["tile.slot"]) is safe


def test_loops_tell_where_control_goes():
    ops = ops_of("system.loop {\nsystem.if %c {\nsystem.break\n}\nsystem.continue\n}", "%c: i1")
    loop, branch = ops["system.loop"], ops["system.if"]

    def successors(op, point):
        return [it.successor for it in op.get_trait(RegionBranchOpTrait).successor_regions(op, point)]

    assert successors(loop, RegionBranchPoint.PARENT) == [loop.body, loop]
    assert successors(loop, RegionBranchPoint(ops["system.continue"])) == [loop.body]
    assert successors(branch, RegionBranchPoint(ops["system.break"])) == []
    assert successors(branch, RegionBranchPoint(ops["system.yield"])) == [branch]


def test_any_argument_may_be_given_by_name_or_by_position():
    def make(arguments):
        return ops_of(f"%t = tile.make : {TILE}\n%u = tile.subview {arguments}")["tile.subview"].properties

    assert make("%t, [0, 0], [4, 8]") == make("%t, stops = [4, 8], starts = [0, 0]")
    assert ops_of("pipe.set_cross_core V, 1, INTER_BLOCK")["pipe.set_cross_core"].sync_mode == "INTER_BLOCK"
    with pytest.raises(pypto_ir.KernelError, match="before `starts`"):
        make("%t, stops = [4, 8]")
