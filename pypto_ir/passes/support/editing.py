"""In-place edits of a kernel, without the cost of xDSL's pattern driver."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import located, refuse
from pypto_ir.dialects.system.kernel import CoreOp, KernelOp
from pypto_ir.dialects.system.scalars import UndefinedOp
from pypto_ir.target import KernelKind

_Op = TypeVar("_Op", bound=Operation)


def bodies(op: Operation) -> list[Block]:
    """Return the blocks that the scalar unit runs inside `op`. An instruction's regions are left out."""
    if not op.regions or isinstance(op, Instruction):
        return []
    return [block for region in op.regions for block in region.blocks]


def program_ops(root: Operation) -> list[Operation]:
    """Return the ops under `root` in program order, each before those that it holds."""
    found: list[Operation] = []

    def collect(parent: Operation) -> None:
        for block in bodies(parent):
            op = block.first_op
            while op is not None:
                found.append(op)
                if op.regions:
                    collect(op)
                op = op.next_op

    collect(root)
    return found


def decided_kind(kernel: KernelOp) -> KernelKind:
    if kernel.kind is None:
        raise refuse(kernel, "the kernel's kind is not decided; run legalize-kernel first")
    return kernel.kind


def split_cores(kernel: KernelOp, pass_name: str) -> list[CoreOp]:
    if not (cores := kernel.cores()):
        raise refuse(kernel, f"{pass_name} needs one body for each kind of core; run split-sections first")
    return cores


@contextmanager
def standing_beside(kernel: KernelOp, copy: KernelOp) -> Iterator[None]:
    """Keep a copy of a kernel in its module for a while, so that the copy's calls find their functions."""
    Rewriter.insert_op(copy, InsertPoint.after(kernel))
    try:
        yield
    finally:
        Rewriter.erase_op(copy)


def block_of(op: Operation) -> Block:
    assert op.parent is not None
    return op.parent


def insert_before(anchor: Operation, op: _Op) -> _Op:
    """Place a new op, which takes the anchor's location."""
    block_of(anchor).insert_op_before(located(op, anchor), anchor)
    return op


def discard(op: Operation) -> None:
    """Remove an op whose remaining users, if any, are about to go too."""
    block_of(op).detach_op(op)
    op.drop_all_references()


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    discard(op)


def undefined_before(anchor: Operation, types: Sequence[Attribute]) -> list[SSAValue]:
    return [insert_before(anchor, UndefinedOp(result_types=[kind])).result for kind in types]


def take_ops(block: Block) -> Iterator[Operation]:
    """Detach a block's ops one by one."""
    while (op := block.first_op) is not None:
        yield block.detach_op(op)


def take_body(op: Operation) -> Region:
    """Detach an op's first region."""
    return op.detach_region(op.regions[0])


def substitute(old: Operation, new: Operation) -> None:
    """Put `new` in the place of `old`, with its location and attributes."""
    new.attributes.update(old.attributes)
    replace(old, insert_before(old, new).results)
