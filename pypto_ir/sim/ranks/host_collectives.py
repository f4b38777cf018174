"""A collective that the host calls: on each rank, a task whose kernel is that one op."""

from __future__ import annotations

from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import LocationAttr, ModuleOp, UnknownLoc
from xdsl.ir import Block, Region
from xdsl.utils.exceptions import VerifyException

from pypto_ir.dialects.declaration import OperandParam
from pypto_ir.dialects.interp import ProgramOp
from pypto_ir.dialects.locations import located, refuse
from pypto_ir.dialects.system.kernel import KernelOp
from pypto_ir.dialects.system.ranks import AllReduceOp, CollectiveOp, Reduction, Schedule
from pypto_ir.dialects.types import TensorSpec, TensorType, dtype_of
from pypto_ir.passes.lower_kernel import LowerKernelPass
from pypto_ir.sim.launch import block_count
from pypto_ir.sim.ranks.world import World
from pypto_ir.target import DType, KernelKind


def submit_collective(
    world: World, kind: type[CollectiveOp], *, arch: str, location: LocationAttr | None = None, **arguments: Any
) -> None:
    """`arguments` are the op's, with a (view, dtype) pair for each tensor. A mesh allreduce needs no signal."""
    cores = arguments.get("core_num", 1)
    if arguments.get("signal") is None and kind is AllReduceOp and arguments.get("mode") is not Schedule.ring:
        shape = world.rank_count, max(cores, 1)
        window = world.allocate_window(DType.INT32.nbytes(shape[0] * shape[1]), "signal")
        arguments["signal"] = window.view(shape), DType.INT32
    names = [param.name for param in kind.PARAMS if isinstance(param, OperandParam)]
    tensors = {name: arguments[name] for name in names if arguments.get(name) is not None}
    block = Block(arg_types=[TensorType(TensorSpec(view.shape, dtype)) for view, dtype in tensors.values()])
    title = kind.name.partition(".")[2]
    kernel = KernelOp(title, list(tensors), Region(block), arch=arch, kind=KernelKind.vector)
    located(kernel, location or UnknownLoc())
    if missing := [name for name in names if name not in tensors]:
        raise refuse(kernel, f"this {title} has no `{missing[0]}`; pass a window for it")
    arguments.update(zip(names, block.args, strict=True))
    try:
        op = kind(**arguments)
        block.add_op(located(op, kernel))
        op.verify_()
    except VerifyException as error:
        raise refuse(kernel, str(error)) from None
    if isinstance(op, AllReduceOp) and op.mode is Schedule.ring:
        sums_floats = op.op is Reduction.Sum and dtype_of(op.target) is DType.FP32
        if not sums_floats:
            raise refuse(kernel, "the host's ring only sums fp32; use mode mesh, or call allreduce in a kernel")
    module = ModuleOp([kernel])
    LowerKernelPass().apply(Context(), module)
    program = module.body.block.first_op
    assert isinstance(program, ProgramOp)
    if (most := block_count(program, cores, world.settings)) < cores:
        raise refuse(program, f"core_num={cores} is more than a rank's {most} vector cores; use at most that many")
    for rank in range(world.rank_count):
        world.submit(rank, program, [view for view, _ in tensors.values()], cores)
