"""Warns where a vector function reads a vector mask that a tile op may have overwritten."""

from xdsl.ir import Block

from pypto_ir.diagnostics import warn
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.structure import as_branch, as_loop
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.modes import SetVecMaskOp
from pypto_ir.dialects.vf.function import CallOp
from pypto_ir.dialects.vf.special import GetVectorMaskOp
from pypto_ir.passes.support.editing import bodies, program_ops
from pypto_ir.target import Pipe

_UNSET, _SET, _OVERWRITTEN = range(3)


def check_vector_mask(kernel: KernelOp) -> None:
    if not any(isinstance(op, SetVecMaskOp) for op in program_ops(kernel)):
        return
    readers: dict[CallOp, None] = {}
    _state_after(kernel.body.block, _UNSET, readers, {})
    for call in readers:
        if (function := call.function()) and any(isinstance(op, GetVectorMaskOp) for op in function.walk()):
            cause = "this call reads the vector mask, which a tile op since set_vec_mask may have overwritten"
            warn("unsettled", f"{cause}; set the mask just before the call", source_of(call))


def _state_after(block: Block, start: int, readers: dict[CallOp, None], known: dict[tuple[Block, int], int]) -> int:
    """Return the worst state that the mask may be in after `block`, and collect the calls that may find it lost."""
    if (block, start) in known:
        return known[block, start]
    state = start
    for op in block.ops:
        if isinstance(op, SetVecMaskOp):
            state = _SET
        elif isinstance(op, CallOp):
            if state == _OVERWRITTEN:
                readers[op] = None
        elif isinstance(op, Instruction):
            if state == _SET and op.pipe() is Pipe.V and op.memory_operands():
                state = _OVERWRITTEN
        elif as_loop(op):
            for _ in range(_OVERWRITTEN + 1):
                state = max(state, *(_state_after(body, state, readers, known) for body in bodies(op)))
        elif inner := [_state_after(body, state, readers, known) for body in bodies(op)]:
            state = max(*inner, state if as_branch(op) and len(inner) == 1 else _UNSET)
    known[block, start] = state
    return state
