"""The findings on one kernel whose ids are final: the proofs in order of cost, then the search for a failing run."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from xdsl.ir import Operation

from pypto_ir.analysis.hazards import Hazards
from pypto_ir.analysis.stray_windows import stray_windows
from pypto_ir.diagnostics import Finding
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.pipe import FlagOp, MutexOp
from pypto_ir.dialects.system.kernel import CoreOp, KernelOp
from pypto_ir.dialects.system.ranks import RankOp
from pypto_ir.passes.verify_sync.counting import CountingHazards
from pypto_ir.passes.verify_sync.guards import Guards
from pypto_ir.passes.verify_sync.problems import Problem
from pypto_ir.passes.verify_sync.proof import Proof
from pypto_ir.passes.verify_sync.signals import unproved_signal
from pypto_ir.passes.verify_sync.witness import Search

_ATTEMPTS = ((Hazards, 1), (CountingHazards, 8))
"""The second, larger graph is built only if the proof fails on the first."""
_TANGLED_VISITS = 4_000
"""A graph of this size that has had to forget slots grows with the effort, which no launch should wait for."""


def check_whole(kernel: KernelOp) -> Iterator[Finding]:
    if across := next((op for op in kernel.walk() if isinstance(op, RankOp) and op.effects()), None):
        yield Problem(None, f"{across.name} depends on what other ranks do", "", across).doubt()
        return
    if strays := stray_windows(kernel):  # the proof would take these windows to stay inside their tensors
        stray = max(strays, key=lambda each: each.is_certain)
        doubt = Problem("out-of-bounds", stray.message.partition(";")[0], "", stray.op).doubt()
        yield stray.error() if stray.is_certain else doubt
    checked = [_check(kernel, core, lambda _: True) for core in kernel.cores()]
    yield from (finding for _, finding in checked if finding is not None)
    if (problem := unproved_signal(kernel, [hazards.unfolding for hazards, _ in checked])) is not None:
        yield problem.doubt()


def check_inserted(kernel: KernelOp) -> Iterator[Finding]:
    """Only what the compiler answers for."""
    for core in kernel.cores():
        _, finding = _check(kernel, core, _is_ours, hurries=True)
        if finding is not None and finding.severity == "error":
            message = f"the compiler's own sync is wrong, so please report this kernel: {finding.message}"
            yield Finding(finding.kind, "error", message, finding.locations)
        elif finding is not None and not any(map(_is_authors, core.walk())):
            yield finding


def _is_authors(op: Operation) -> bool:
    if isinstance(op, FlagOp | MutexOp):
        return not op.automatic
    return isinstance(op, Instruction) and op.unit_flag() is not None


def _is_ours(problem: Problem) -> bool:
    return (
        bool(problem.unordered)
        or any(isinstance(op, FlagOp) and op.automatic for op in (problem.op, problem.earlier))
        or (problem.kind is None and not _is_authors(problem.op))
    )


def _check(
    kernel: KernelOp, core: CoreOp, matters: Callable[[Problem], bool], hurries: bool = False
) -> tuple[Hazards, Finding | None]:
    """Try the cheap proof, then the finer ones, and only then look for a run that fails."""
    for kind, effort in _ATTEMPTS:
        hazards = kind(kernel, core, effort)
        problem = Proof(hazards, kernel.target, core, matters, None).first_problem()
        if problem is not None and (guards := Guards(hazards.unfolding.tree)):
            problem = Proof(hazards, kernel.target, core, matters, guards).first_problem()
        if problem is None:
            return hazards, None
        if hurries and hazards.unfolding.forgotten and len(hazards.unfolding.visits) > _TANGLED_VISITS:
            break
    assert problem is not None
    return hazards, Search(hazards, kernel, core, matters).fault() or _with_earlier(problem, hazards).doubt()


def _with_earlier(problem: Problem, hazards: Hazards) -> Problem:
    """Give a hazard its second line: the nearest op before it in the text that makes the access, or else the last."""
    if not problem.unordered:
        return problem
    access = hazards.access_of[(problem.unordered & -problem.unordered).bit_length() - 1]
    bit, place = 1 << hazards.own_bit[access], hazards.unfolding.tree.step_at[problem.op].number
    steps = [visit.step for visit in hazards.unfolding.visits if hazards.touches[visit.number] & bit]
    return problem._replace(earlier=max(steps, key=lambda step: (step.number < place, step.number)).op)
