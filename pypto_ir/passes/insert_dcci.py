"""insert-dcci: keep the scalar unit's data cache coherent with copies and with other cores."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_ir.analysis.origins import Origins
from pypto_ir.analysis.windows import Windows
from pypto_ir.dialects.instruction import Effect, Element, Instruction
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.pipe import SignalOp, SyncAllOp
from pypto_ir.dialects.system.kernel import KernelOp, SyncMode
from pypto_ir.dialects.system.memory import CacheLine, DcciDst, DcciOp
from pypto_ir.passes.adoption import adopted_kernels
from pypto_ir.passes.support.editing import program_ops
from pypto_ir.target import Pipe, Space


@dataclass(frozen=True)
class InsertDcciPass(ModulePass):
    """Put `dcci` around scalar accesses to GM that copies or other cores share, unless the kernel's `sync` is `keep`.

    It runs after the passes that place flags and signals, so that none comes between an access and its `dcci`.
    """

    name = "insert-dcci"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in adopted_kernels(op):
            if kernel.setting("sync") is not SyncMode.keep:
                _insert(kernel)


def _insert(kernel: KernelOp) -> None:
    ops = program_ops(kernel)
    instructions = [op for op in ops if isinstance(op, Instruction)]
    if not any(op.pipe() is Pipe.S for op in instructions):
        return
    effects = [(op, it) for op in instructions for it in op.effects() if it.space is Space.DDR]
    windows = Windows(kernel, Origins(kernel))

    def memories(effect: Effect) -> frozenset[SSAValue]:
        return windows.memories(effect.value) if isinstance(effect.value, SSAValue) else frozenset()

    # Cores that never synchronise cannot hand data over, with or without dcci.
    cores_meet = any(isinstance(op, SignalOp | SyncAllOp) for op in ops)
    outside = [effect for op, effect in effects if cores_meet or op.pipe() is not Pipe.S]
    accessed = {memory for effect in outside for memory in memories(effect)}
    written = {memory for effect in outside if effect.writes for memory in memories(effect)}
    for op, effect in effects:
        if _is_cached(op, effect):
            # A write needs a fresh line too, since all of the line is written back.
            if memories(effect) & written:
                _ensure_dcci(op, effect, op.prev_op, InsertPoint.before(op))
            if effect.writes and memories(effect) & accessed:
                _ensure_dcci(op, effect, op.next_op, InsertPoint.after(op))


def _is_cached(op: Instruction, effect: Effect) -> bool:
    return op.pipe() is Pipe.S and isinstance(effect.part, Element)


def _ensure_dcci(op: Instruction, effect: Effect, neighbour: Operation | None, point: InsertPoint) -> None:
    assert isinstance(effect.part, Element)
    place = effect.value, (effect.part.offset,)
    if isinstance(neighbour, DcciOp) and (
        neighbour.cache_line is CacheLine.ENTIRE_DATA_CACHE or (neighbour.target, neighbour.offset) == place
    ):
        return
    dcci = DcciOp(*place, cache_line=CacheLine.SINGLE_CACHE_LINE, dst=DcciDst.CACHELINE_OUT)
    Rewriter.insert_op(located(dcci, op), point)
