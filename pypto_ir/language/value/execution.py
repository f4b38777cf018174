"""Lowers the kernels of a plan, and runs its tasks on one modelled device or on a world of ranks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from xdsl.context import Context

from pypto_ir.diagnostics import Finding, KernelError, Topic, collect_remarks, collect_warnings, remark
from pypto_ir.dialects.interp import ProgramOp
from pypto_ir.frontend.value.outlining import Outlined
from pypto_ir.frontend.value.plan import Plan, Task, View
from pypto_ir.passes.lower_kernel import LowerKernelPass
from pypto_ir.settings import current_settings
from pypto_ir.sim.arguments import HostArray
from pypto_ir.sim.chip.pool import FILL_BYTES
from pypto_ir.sim.launch import run


class Lowered(NamedTuple):
    program: ProgramOp
    warnings: Sequence[Finding]
    """The warnings from translating and lowering the kernel, which each launch of it reports."""


def _in_upstream_words(finding: Finding) -> Finding:
    """Add the device compiler's phrase, which users search for, to the error for tiles that do not fit."""
    if finding.topic is not Topic.memory_overflow:
        return finding
    return replace(finding, message=f"the buffer usage of this kernel exceeds platform limit: {finding.message}")


def lowered(kernel: Outlined) -> Lowered:
    module = kernel.module.clone()
    try:
        with collect_remarks() as remarks, collect_warnings() as warnings:
            LowerKernelPass().apply(Context(), module)
    except KernelError as error:
        if kernel.with_copies is not None and error.findings[0].topic is Topic.outlived_tile:
            kernel.module, kernel.with_copies = kernel.with_copies().module, None
            return lowered(kernel)
        raise KernelError(map(_in_upstream_words, error.findings)) from None
    for finding in remarks:
        if finding.topic is not Topic.pro_language_only:
            remark(finding.message, *finding.locations)
    (program,) = (op for op in module.ops if isinstance(op, ProgramOp))
    return Lowered(program, [*kernel.warnings, *warnings])


def _on_host(argument: Any) -> Any:
    return HostArray(argument.bytes(), argument.shape) if isinstance(argument, View) else argument


def _fill_created(plan: Plan) -> None:
    if byte := FILL_BYTES[current_settings().fill]:
        for data in plan.created:
            data.fill(byte)


def run_on_device(plan: Plan, programs: Mapping[Outlined, Lowered]) -> None:
    """Run a plan on one device, with each task as a launch of its own."""
    _fill_created(plan)
    for task in plan.steps:
        assert isinstance(task, Task)
        (program, warnings), arguments = programs[task.kernel], [_on_host(it) for it in task.arguments]
        run(program, arguments, 1, current_settings(), warnings=[*warnings, *task.warnings])


def run_on_ranks(name: str, plan: Plan, programs: Mapping[Outlined, Lowered]) -> None:
    """Run a plan on several ranks, with all its tasks as one launch."""
    from pypto_ir.sim.ranks.host_collectives import submit_collective
    from pypto_ir.sim.ranks.world import World

    if not plan.steps:
        return
    _fill_created(plan)
    world = World(plan.rank_count, current_settings(), name=name)
    windows = {memory: world.allocate_window(memory.nbytes, name=memory.name or "window") for memory in plan.windows}

    def passed(argument: Any) -> Any:
        if isinstance(argument, View) and argument.is_window:
            return windows[argument.memory].view(argument.shape, argument.offset, argument.nbytes)
        return _on_host(argument)

    for step in plan.steps:
        if isinstance(step, Task):
            (program, warnings), arguments = programs[step.kernel], [passed(it) for it in step.arguments]
            world.submit(step.rank, program, arguments, warnings=[*warnings, *step.warnings])
        else:
            given = {key: (passed(it), it.dtype) if isinstance(it, View) else it for key, it in step.arguments.items()}
            submit_collective(world, step.op, arch=plan.arch, location=step.location, **given)
    world.run()
