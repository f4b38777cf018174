"""Run an `interp` program on the modelled machine."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pypto_ir.collector import collector_paused
from pypto_ir.diagnostics import Finding, KernelError
from pypto_ir.diagnostics.files import write_text
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.interp import ProgramOp
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.system.debug import PrintingOp
from pypto_ir.dialects.system.ranks import WaitOp
from pypto_ir.dialects.system.scalars import BlockNumOp, BlockOp
from pypto_ir.settings import Settings
from pypto_ir.sim.arguments import HostArray, scalar_values
from pypto_ir.sim.checks import Checker, checker_class
from pypto_ir.sim.chip.cores import Chip, places
from pypto_ir.sim.chip.global_memory import GlobalMemory
from pypto_ir.sim.chip.lanes import Observer
from pypto_ir.sim.deadlock import report_deadlock
from pypto_ir.sim.execution import Binding
from pypto_ir.sim.numerics.blas import one_blas_thread
from pypto_ir.sim.report import FindingLog, LaunchReport, record
from pypto_ir.sim.scalar.codegen import CoreProgram, compile_core
from pypto_ir.sim.scalar.unit import Budget, ScalarUnit
from pypto_ir.sim.scheduler import Scheduler, Thread
from pypto_ir.sim.sync.signals import Switchboard
from pypto_ir.sim.trace.outputs import finish_recording, start_recording
from pypto_ir.sim.trace.profile import Profile
from pypto_ir.sim.trace.progress import progress_bar
from pypto_ir.target import Core, KernelKind


class Compiled(NamedTuple):
    cores: dict[Core, CoreProgram]
    prints: bool
    waits_for_ranks: bool


@lru_cache(maxsize=256)
def _compile(program: ProgramOp) -> Compiled:
    cores = {op.core: compile_core(program, op) for op in program.cores()}
    prints, waits = (any(isinstance(op, kind) for op in program.walk()) for kind in (PrintingOp, WaitOp))
    return Compiled(cores, prints, waits)


def _build_chip(
    program: ProgramOp, arguments: Sequence[object], block_num: int, settings: Settings, observer: Observer | None
) -> tuple[Chip, Checker]:
    assert program.kind is not None
    named = enumerate(zip(program.arg_names, arguments, strict=True))
    memory = GlobalMemory({at: (name.data, given.data) for at, (name, given) in named if isinstance(given, HostArray)})
    chip = Chip(program.target, memory, FindingLog(settings.checks), settings.fill, observer)
    cores = places(program.kind, block_num, program.target)
    checker = checker_class(settings.checks)(chip.target, [place[:3] for place in cores], chip.log.add)
    for place in cores:
        chip.add_core(place, checker)
    return chip, checker


class Job:
    """One program under way on the cores of a chip."""

    def __init__(self, chip: Chip, compiled: Compiled, values: Sequence[Any], block_num: int, budget: int) -> None:
        self._switchboard, trips = Switchboard(chip), Budget(budget)
        bindings: dict[Core, dict[object, Binding]] = {kind: {} for kind in Core}
        self.units = [ScalarUnit(core, block_num, self._switchboard, trips, bindings[core.core]) for core in chip.cores]
        self.threads: list[Thread] = []
        for unit in self.units:
            code = compiled.cores[unit.core.core]
            private = [value.copy() if isinstance(value, list) else value for value in values]
            self.threads.append(Thread(unit, code, code.start(unit, *private)))

    def report_leftovers(self) -> None:
        for unit in self.units:
            unit.report_leftovers()
        self._switchboard.report_leftovers()


def drive(scheduler: Scheduler, chip: Chip, report: LaunchReport, revive: Callable[[], bool] = lambda: False) -> bool:
    """Run until no lane can go on and `revive` wakes none. False if a fault stopped the run."""
    try:
        with np.errstate(all="ignore"), one_blas_thread(), progress_bar(report.kernel, chip):
            scheduler.run()
            while revive():
                scheduler.run()
    except KernelError as error:
        chip.log.findings += error.findings
        return False
    finally:
        report.cycles = math.ceil(scheduler.cycles)
    return True


def _simulate(chip: Chip, job: Job, report: LaunchReport) -> None:
    scheduler = Scheduler(chip)
    scheduler.start(job.threads)
    if not drive(scheduler, chip, report):
        return
    if all(core.ended for core in chip.cores):
        job.report_leftovers()
        report.completed = True
    else:
        report_deadlock(job.units, chip.log)


def block_count(program: ProgramOp, block_dim: int, settings: Settings) -> int:
    per_block = program.target.vector_cores_per_block if program.kind is KernelKind.vector else 1
    return min(block_dim, settings.blocks_of(program.target) * per_block)


def _needs_every_block(program: ProgramOp) -> bool:
    """Whether each block adds to the result, and the kernel never asks how many run."""
    ops = list(program.walk())
    adds = any(effect.atomic for op in ops if isinstance(op, Instruction) for effect in op.effects())
    return (adds or any(isinstance(op, BlockOp) for op in ops)) and not any(isinstance(op, BlockNumOp) for op in ops)


def _check_cut(program: ProgramOp, block_dim: int, block_num: int, log: FindingLog) -> None:
    if block_num < block_dim and _needs_every_block(program):
        message = (
            f"block_dim is {block_dim}, but there are cores for only {block_num} blocks, and the others never run; "
            f"launch at most {block_num}, and step through the work by get_block_num()"
        )
        log.at_ops("invalid", message, program)


def prepare_launch(program: ProgramOp, arguments: Sequence[object], block_dim: int) -> tuple[Compiled, list[Any]]:
    """The cores' programs, and the arguments as they hold them."""
    if block_dim < 1:
        raise refuse(program, f"block_dim is {block_dim}; launch at least one block")
    return _compile(program), scalar_values(program, arguments)


@contextmanager
def concluding(
    chip: Chip, report: LaunchReport, recording: Profile | None, settings: Settings, prints: bool = False
) -> Iterator[None]:
    """Afterwards, write all that the launch has to tell, and raise its errors."""
    try:
        yield
    finally:
        record(report, ended=True)
        # Also after Ctrl-C: what a kernel printed is the best clue to why it did not end.
        if prints or any(core.printed for core in chip.cores):
            _write_printed_text(chip)
        for finding in report.findings:
            if finding.severity != "error":
                print(finding, file=sys.stderr)
        if recording is not None:
            finish_recording(recording, settings.profile, chip, report)
    if errors := [finding for finding in report.findings if finding.severity == "error"]:
        raise KernelError(errors)


def _write_printed_text(chip: Chip) -> None:
    for core in chip.cores:
        text = "".join(core.printed)
        write_text(f"=> {core.title}\n{text}" + ("\n" if text and not text.endswith("\n") else ""))
    sys.stdout.flush()


@collector_paused()  # around the whole call, so that the first collection afterwards frees the chip
def run(
    program: ProgramOp,
    arguments: Sequence[object],
    block_dim: int,
    settings: Settings,
    observer: Observer | None = None,
    warnings: Sequence[Finding] = (),
    most_blocks: int | None = None,
) -> LaunchReport:
    """Launch a verified program, which must not change afterwards. Raises `KernelError` if any finding is an error.

    A tensor or a pointer is given as a `HostArray` or None, a scalar as a number, and cells as a list.
    An `observer` takes the place of the profile and the trace. `warnings` are those from compiling the program.
    `most_blocks` is a limit besides the number of cores.
    """
    report = LaunchReport(
        program.sym_name.data, block_count(program, min(block_dim, most_blocks or block_dim), settings)
    )
    record(report)
    try:
        compiled, values = prepare_launch(program, arguments, block_dim)
    except KernelError as error:
        report.findings = error.findings
        record(report, ended=True)
        raise
    recording = None if observer else start_recording(settings.profile)
    chip, checker = _build_chip(program, arguments, report.block_num, settings, observer or recording)
    report.findings = chip.log.findings
    for warning in warnings:
        chip.log.add(warning.kind, warning.message, warning.locations, warning.severity)
    _check_cut(program, block_dim, report.block_num, chip.log)
    with concluding(chip, report, recording, settings, compiled.prints):
        _simulate(chip, Job(chip, compiled, values, report.block_num, settings.budget), report)
        checker.finish()
    return report
