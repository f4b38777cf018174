"""Reorders a block so that the statements of each lag stand together, in sections of their own."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from xdsl.ir import Block, Operation, Region, SSAValue

from pypto_ir.dialects.locations import located
from pypto_ir.dialects.system.control import ScopeOp, SectionOp, YieldOp
from pypto_ir.passes.software_pipeline.expansion import is_pure
from pypto_ir.passes.software_pipeline.statements import flattened
from pypto_ir.passes.support.editing import block_of, replace
from pypto_ir.target import Core

_Placed = tuple[Operation, Core | None]


def regroup(block: Block, lags: Mapping[Operation, int], in_scopes: bool = True) -> dict[Operation, int]:
    """Move the late statements to the end of the block, into one scope for each lag. Return those, with their lags."""
    statements, end = list(flattened(block)), block.last_op
    assert end is not None
    for op, _ in statements:
        block_of(op).detach_op(op)
    for section in list(block.ops)[:-1]:
        assert isinstance(section, SectionOp) and section.body.block.last_op is not None
        replace(section, list(section.body.block.last_op.operands))
    stages: dict[Operation, int] = {}
    for lag, group in groupby(sorted(statements, key=lambda it: lags.get(it[0], 0)), lambda it: lags.get(it[0], 0)):
        ops = _in_sections(list(group))
        if lag and in_scopes:
            ops = [located(ScopeOp([], Region(Block([*ops, located(YieldOp(), ops[0])]))), ops[0])]
            stages[ops[0]] = lag
        block.insert_ops_before(ops, end)
    return stages


def _in_sections(statements: Sequence[_Placed]) -> list[Operation]:
    """Put each run of one core's ops into a section. Pure ops go before it, where any stage can compute them again."""
    runs: list[tuple[Core | None, list[Operation]]] = [(None, [])]
    own: set[SSAValue] = set()
    for op, core in statements:
        if is_pure(op) and own.isdisjoint(op.operands):
            runs[-1 if runs[-1][0] is None else -2][1].append(op)
            continue
        if core is not runs[-1][0]:
            runs += [(None, [])] * (None not in (core, runs[-1][0])) + [(core, [])]
        runs[-1][1].append(op)
        own.update(op.results if core else ())
    return [op for core, ops in runs for op in (ops if core is None else [_section(core, ops)])]


def _section(core: Core, ops: Sequence[Operation]) -> SectionOp:
    inside = {inner for op in ops for inner in op.walk()}
    passed = [value for op in ops for value in op.results if any(use.operation not in inside for use in value.uses)]
    end = located(YieldOp(), ops[-1])
    section = located(SectionOp(core, [value.type for value in passed], Region(Block([*ops, end]))), ops[0])
    for value, result in zip(passed, section.results, strict=True):
        result.name_hint = value.name_hint
        value.replace_uses_with_if(result, lambda use: use.operation not in inside)
    end.operands = passed
    return section
