"""verify-sync: check a kernel's synchronisation for all inputs. `docs/verify-sync.md` says what that covers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from pypto_ir.analysis.hazards import Hazards
from pypto_ir.collector import collector_paused
from pypto_ir.diagnostics import Finding, KernelError, collect_remarks, remark
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.interp import ProgramOp
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.pipe import EventOp, FlagOp, MutexOp, WaitCrossCoreOp
from pypto_ir.dialects.system.kernel import CoreOp, KernelOp, SyncMode, kernels
from pypto_ir.dialects.system.ranks import RankOp
from pypto_ir.passes import get_all_passes
from pypto_ir.passes.verify_sync.counting import CountingHazards
from pypto_ir.passes.verify_sync.guards import Guards
from pypto_ir.passes.verify_sync.problems import Answer, Problem, Verdict
from pypto_ir.passes.verify_sync.proof import Proof
from pypto_ir.passes.verify_sync.signals import unproved_signal
from pypto_ir.passes.verify_sync.witness import Search

__all__ = ["Answer", "Verdict", "VerifySyncPass", "verify_sync"]

_ATTEMPTS = ((Hazards, 1), (CountingHazards, 8))
"""The second, larger graph is built only if the proof fails on the first."""
_TANGLED_VISITS = 4_000
"""A graph of this size that has had to forget slots grows with the effort, which no launch should wait for."""


@dataclass(frozen=True)
class VerifySyncPass(ModulePass):
    """Prove that flags balance, that no wait hangs and that every hazard between pipes is ordered."""

    name = "verify-sync"

    inserted_only: bool = False
    """Check only the kernels that the compiler synchronised, and leave their authors' own sync to the simulator."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        findings = _check_inserted(op) if self.inserted_only else verify_sync(op).findings
        for finding in findings:
            if finding.severity == "remark":
                remark(finding.message, *finding.locations)
        if errors := [finding for finding in findings if finding.severity == "error"]:
            raise KernelError(errors)


def verify_sync(module: ModuleOp) -> Verdict:
    """The verdict on all the kernels of a module, which is left as it is."""
    findings: list[Finding] = []
    with collector_paused():
        for kernel in kernels(_with_final_ids(module)):
            if across := next((op for op in kernel.walk() if isinstance(op, RankOp) and op.effects()), None):
                findings.append(Problem(None, f"{across.name} depends on what other ranks do", "", across).doubt())
                continue
            checked = [_check(kernel, core, lambda _: True) for core in kernel.cores()]
            findings += [finding for _, finding in checked if finding is not None]
            if (problem := unproved_signal(kernel, [hazards.unfolding for hazards, _ in checked])) is not None:
                findings.append(problem.doubt())
    return Verdict(tuple(findings))


def _check_inserted(module: ModuleOp) -> tuple[Finding, ...]:
    findings = []
    for kernel in kernels(module):
        if kernel.setting("sync") is SyncMode.keep:
            continue
        if not _is_final(kernel):
            raise refuse(kernel, "inserted_only needs the final event ids; run assign-event-ids first")
        for core in kernel.cores():
            _, finding = _check(kernel, core, _is_ours, hurries=True)
            if finding is not None and finding.severity == "error":
                message = f"the compiler's own sync is wrong, so please report this kernel: {finding.message}"
                findings.append(Finding(finding.kind, "error", message, finding.locations))
            elif finding is not None and not any(map(_is_authors, core.walk())):
                findings.append(finding)
    return tuple(findings)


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
        if problem is not None and (guards := Guards(hazards.unfolding.outline)):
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
    bit, place = 1 << hazards.own_bit[access], hazards.unfolding.outline.step_at[problem.op].number
    steps = [visit.step for visit in hazards.unfolding.visits if hazards.touches[visit.number] & bit]
    return problem._replace(earlier=max(steps, key=lambda step: (step.number < place, step.number)).op)


def _is_final(op: Operation) -> bool:
    if not isinstance(op, KernelOp) or not op.cores() or op.setting("auto_mutex"):
        return False
    return not any(isinstance(inner, EventOp) for inner in op.walk())


def _names_stalled_pipes(kernel: KernelOp) -> bool:
    """Whether each cross-core wait stands on the pipe that it stalls on this target, as after legalize-kernel."""
    waits = (op for op in kernel.walk() if isinstance(op, WaitCrossCoreOp))
    return all(kernel.target.stalled_by_wait(op.pipe) is op.pipe for op in waits)


def _with_final_ids(module: ModuleOp) -> ModuleOp:
    """The module, or a copy that has been through the stages of `lower-kernel` before this one."""
    for op in module.ops:
        if isinstance(op, ProgramOp):
            raise refuse(op, "verify-sync cannot read a machine program; run it before convert-to-interp")
    if all(map(_is_final, module.ops)) and all(map(_names_stalled_pipes, kernels(module))):
        return module
    copy = module.clone()
    for kernel in kernels(copy):
        if kernel.cores():  # adding sync now would mend the very faults that we look for
            kernel.configure(sync=SyncMode.keep)
    # By name, since the pipeline holds this pass, and since nothing here may depend on how sync is inserted.
    stages = get_all_passes()["lower-kernel"]()().stages()  # type: ignore[attr-defined]
    with collect_remarks():
        for stage in takewhile(lambda stage: stage.name != VerifySyncPass.name, stages):
            stage.apply(Context(), copy)
    return copy
