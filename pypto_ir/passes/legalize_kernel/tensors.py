"""Checks of how a kernel addresses GM that take more than one op to see."""

from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from pypto_ir.analysis.stray_windows import stray_windows
from pypto_ir.diagnostics import KernelError, warn
from pypto_ir.dialects import pipe
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import refuse, source_of
from pypto_ir.dialects.system.kernel import KernelOp, SyncMode
from pypto_ir.dialects.tile.descriptors import AXIS_STRIDES, DimOp, SetStrideOp
from pypto_ir.dialects.tile.transfer import InitOutputOp
from pypto_ir.dialects.types import tensor_spec
from pypto_ir.passes.support.editing import program_ops
from pypto_ir.target import Layout, Pipe, Space


def check_tensors(kernel: KernelOp) -> None:
    ops = program_ops(kernel)
    for op in ops:
        if isinstance(op, SetStrideOp) and not op.of_tile:
            raise refuse(op, AXIS_STRIDES)
    if stray := next((stray for stray in stray_windows(kernel) if stray.is_certain), None):
        raise KernelError([stray.error()])
    if not any(isinstance(op, SetStrideOp) for op in ops):
        _warn_of_packed_sizes(ops)
    if kernel.setting("sync") is SyncMode.keep:
        _warn_of_staging(ops)


def _warn_of_packed_sizes(ops: Sequence[Operation]) -> None:
    """Warn of a use of the dynamic last size of a 4-bit tensor, whose unit upstream's later edition leaves open."""
    for op in ops:
        if isinstance(op, DimOp) and op.result.first_use is not None:
            shape, dtype, layout = tensor_spec(op.tensor)
            if dtype.width == 4 and layout is not Layout.NZ and op.axis == len(shape) - 1 and shape[-1] is None:
                cause = "the open size of a 4-bit tensor's last axis is taken to count bytes, and its offsets elements"
                place = source_of(op.result.first_use.operation)
                warn("unsettled", f"{cause}; declare that size in elements, or pass it as a scalar", place)


def _warn_of_staging(ops: Sequence[Operation]) -> None:
    """Warn of a write to UB that does not wait for `init_output`, which stages data at an unpublished address."""
    staged: InitOutputOp | None = None
    waited: set[Pipe] = set()
    for op in ops:
        if isinstance(op, pipe.SyncDstOp) and op.set_pipe in waited:
            waited.add(op.wait_pipe)
        elif isinstance(op, pipe.SyncAllOp) or (isinstance(op, pipe.BarrierOp) and op.pipe is Pipe.ALL):
            staged = None
        elif staged is not None and (writer := _writer_of_ub(op, staged)) is not None:
            if writer not in waited:
                cause = "this may overwrite the part of UB from which init_output still copies its value"
                places = source_of(op).noted("later"), source_of(staged).noted("earlier")
                warn("unsettled", f"{cause}; put a flag MTE3 -> {writer} between them", *places)
            staged = None
        if isinstance(op, InitOutputOp):
            staged, waited = op, {Pipe.MTE3}


def _identity(value: SSAValue) -> object:
    return value.owner.value if isinstance(value.owner, arith.ConstantOp) else value


def _writer_of_ub(op: Operation, staged: InitOutputOp) -> Pipe | None:
    if isinstance(op, InitOutputOp):
        return None if _identity(op.value) == _identity(staged.value) else Pipe.V
    if isinstance(op, Instruction) and op.pipe() in (Pipe.MTE2, Pipe.V):
        return op.pipe() if any(each.writes and each.space is Space.Vec for each in op.effects()) else None
    return None
