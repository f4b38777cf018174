"""What the code for an `interp.issue` depends on: its mutexes, its views, and the values that decide them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, SSAValue

from pypto_ir.dialects import interp, pipe
from pypto_ir.dialects.system import ranks
from pypto_ir.dialects.system.scalars import CellsType
from pypto_ir.dialects.tile.movement import TileCopyOp
from pypto_ir.dialects.types import TensorType, TileType
from pypto_ir.sim.execution import Capture
from pypto_ir.target import Pipe


def guards_of(op: interp.IssueOp) -> tuple[pipe.MutexOp, ...]:
    """The lock and unlock around a plain instruction, as `auto_mutex` places them. The three are issued as one."""
    lock, unlock, instruction = op.prev_op, op.next_op, op.instruction
    while isinstance(lock, interp.TileOp | interp.TensorOp):
        lock = lock.prev_op
    if not (isinstance(lock, pipe.MutexLockOp) and isinstance(unlock, pipe.MutexUnlockOp)):
        return ()
    paired = lock.automatic and unlock.automatic and lock.mutex_ids == unlock.mutex_ids
    special = instruction.READS_STATE_OF or instruction.unit_flag() or isinstance(instruction, ranks.RendezvousOp)
    return (lock, unlock) if paired and not special and lock.pipe is unlock.pipe is op.pipe is not Pipe.S else ()


def binding_key(op: interp.IssueOp) -> tuple[list[SSAValue], bool]:
    """The values that decide its binding, and whether it has scalars that can differ while those do not."""
    operands, guards = op.instruction.operands, guards_of(op)
    # The offsets of a copy between tiles take few values, and decide which bytes it touches.
    cuts = isinstance(op.instruction, TileCopyOp)
    deciding = [value for value in operands if _is_view(value) or (cuts and isinstance(value.type, IndexType))]
    key = dict.fromkeys(_variables([*deciding, *(guards[0].operands if guards else ())]))
    return list(key), not all(value in key for value in _variables(operands))


def _variables(values: Iterable[SSAValue]) -> Iterator[SSAValue]:
    """What these are made of, less what is the same on every core throughout a launch."""
    for value in values:
        owner = value.owner
        is_argument = isinstance(owner, Block) and isinstance(owner.parent_op(), interp.ProgramOp)
        if isinstance(owner, interp.TileOp | interp.TensorOp):
            yield from _variables(owner.operands)
        elif isinstance(value.type, CellsType) or not (is_argument or isinstance(owner, arith.ConstantOp)):
            yield value


def _is_view(given: Any) -> bool:
    return isinstance(given, SSAValue) and isinstance(given.type, TileType | TensorType)


def capture_for(arguments: Sequence[Any]) -> Capture:
    return _compiled(_viewed(arguments, "arguments"))


def _viewed(given: Any, source: str) -> str:
    if isinstance(given, Sequence) and any(isinstance(item, Sequence) or _is_view(item) for item in given):
        return tuple_source(_viewed(item, f"{source}[{at}]") for at, item in enumerate(given))
    return f"operands[{source}]" if _is_view(given) else source


@lru_cache(maxsize=256)
def _compiled(source: str) -> Capture:
    capture: Capture = eval(f"lambda operands, arguments: {source}")
    return capture


def tuple_source(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"
