"""Follows tile values through a kernel's control flow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.rewriter import Rewriter

from pypto_ir.dialects.structure import Jump, as_exit, as_loop
from pypto_ir.dialects.system.control import LoopExitOp
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.scalars import ChooseOp, UndefinedOp
from pypto_ir.dialects.value import data
from pypto_ir.dialects.value.base import KernelValueOp
from pypto_ir.dialects.value.types import flat_shape, is_value
from pypto_ir.passes.adoption import adopted_kernels
from pypto_ir.passes.support.editing import program_ops


def value_kernels(module: ModuleOp) -> list[KernelOp]:
    """Return the kernels that hold ops of the `value` dialect."""
    return [it for it in adopted_kernels(module) if any(isinstance(op, KernelValueOp) for op in program_ops(it))]


class Edge(NamedTuple):
    """An operand that control flow passes on unchanged."""

    user: Operation
    position: int
    merged: SSAValue

    @property
    def source(self) -> SSAValue:
        return self.user.operands[self.position]


def edges_of(op: Operation) -> Iterator[Edge]:
    receivers: Iterable[SSAValue] = ()
    if op.regions and (loop := as_loop(op)):
        receivers = loop.carried
    elif isinstance(op, ChooseOp):
        receivers = [op.result] * len(op.operands)
    elif op.next_op is None and (leaving := as_exit(op)) and leaving.destination is not None:
        again = as_loop(leaving.destination) if leaving.jump is Jump.REPEAT else None
        receivers = again.carried if again else leaving.destination.results
    merged = list(receivers)
    for position, value in enumerate(merged, len(op.operands) - len(merged)):
        yield Edge(op, position, value)


class Flows:
    def __init__(self, kernel: KernelOp) -> None:
        self.ops = program_ops(kernel)
        self.edges = [edge for op in self.ops for edge in edges_of(op) if is_value(edge.merged)]
        self.carried: dict[SSAValue, SSAValue] = {}
        """For each result of a loop, the value that the loop carries."""
        for loop in filter(None, map(as_loop, self.ops)):
            self.carried |= {it: held for it, held in zip(loop.op.results, loop.carried, strict=True) if is_value(it)}
        self.sources: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        """For each merged value, the values that it may be."""
        for edge in self.edges:
            self.sources[edge.merged].append(edge.source)
        for result, held in self.carried.items():
            self.sources[result].append(held)
        self.sources = dict(self.sources)

    def partial_values(self) -> set[SSAValue]:
        """Return the tiles that may not be valid all over."""
        merges = defaultdict[SSAValue, list[SSAValue]](list)
        for merged, sources in self.sources.items():
            for source in sources:
                merges[source].append(merged)

        def later(value: SSAValue) -> list[SSAValue]:
            users = (use.operation for use in value.uses if isinstance(use.operation, KernelValueOp))
            passing = (op for op in users if not isinstance(op, data.FillPadOp))
            return [*merges[value], *(it for op in passing for it in op.results if is_value(it))]

        narrowing = (op for op in self.ops if isinstance(op, data.LoadOp | data.SetValidOp))
        return set(closure([op.result for op in narrowing if op.valid not in (None, flat_shape(op.result))], later))


def closure(start: Iterable[SSAValue], step: Callable[[SSAValue], Iterable[SSAValue]]) -> list[SSAValue]:
    """Return the values that any number of steps lead to."""
    found = list(dict.fromkeys(start))
    seen = set(found)
    for value in found:
        for other in step(value):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def is_blank(value: SSAValue) -> bool:
    """Tell whether a tile has no contents."""
    if any(isinstance(use.operation, data.WriteOp) for use in value.uses):
        return False
    owner = value.owner
    return (
        is_blank(owner.source) if isinstance(owner, data.SetValidOp) else isinstance(owner, data.EmptyOp | UndefinedOp)
    )


def home_of(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent


def may_follow(later: Operation, op: Operation, tile: SSAValue, *, on_a_later_trip: bool = True) -> bool:
    """Tell whether `later` can run after `op`, with `tile` still as it was defined before `op`."""
    home = home_of(tile)
    if home is None or (outer := home.find_ancestor_op_in_block(op)) is None:
        return False
    if isinstance(tile, OpResult) and not tile.op.is_before_in_block(outer):
        return False
    while (block := op.parent) is not None:
        inner = block.find_ancestor_op_in_block(later)
        if inner is not None and op.is_before_in_block(inner):
            return True
        if block is home or isinstance(block.last_op, LoopExitOp) or (around := block.parent_op()) is None:
            break
        if on_a_later_trip and inner is not None and as_loop(around):
            return True
        op = around
    return False


def defined_values(ops: Iterable[Operation]) -> list[SSAValue]:
    """Return the tiles that these ops define, as results or as arguments of their blocks."""
    groups = ((*op.results, *(it for region in op.regions for it in region.block.args)) for op in ops)
    return [value for group in groups for value in group if is_value(value)]


def retyped(value: SSAValue, kind: Attribute) -> SSAValue:
    assert isinstance(value, OpResult | BlockArgument)
    if value.type == kind:
        return value
    hint, new = value.name_hint, Rewriter.replace_value_with_new_type(value, kind)
    new.name_hint = hint
    return new
