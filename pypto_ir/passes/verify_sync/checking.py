"""The findings on one kernel whose ids are final: the proofs in order of cost, then the search for a failing run."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property

from xdsl.ir import Operation

from pypto_ir.analysis.stray_windows import stray_windows
from pypto_ir.analysis.windows import Patch
from pypto_ir.diagnostics import Finding
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.pipe import FlagOp, MutexOp, SignalOp
from pypto_ir.dialects.system.kernel import KernelOp, SyncMode
from pypto_ir.dialects.system.ranks import RankOp
from pypto_ir.passes.verify_sync.accesses import Accesses
from pypto_ir.passes.verify_sync.conflicts import Conflicts, Pair, pairs_within
from pypto_ir.passes.verify_sync.crossings import CrossingFinder, Crossings
from pypto_ir.passes.verify_sync.events import Purpose
from pypto_ir.passes.verify_sync.matching import Matching
from pypto_ir.passes.verify_sync.ordering import Rules
from pypto_ir.passes.verify_sync.overlaps import Overlaps
from pypto_ir.passes.verify_sync.problems import Problem, Verdict
from pypto_ir.passes.verify_sync.program import Guards, Precision, Program
from pypto_ir.passes.verify_sync.proof import TOO_LARGE, Proof
from pypto_ir.passes.verify_sync.threads import CoreCode, Scopes, Thread, is_authors_signal, is_between_cores
from pypto_ir.passes.verify_sync.witness import Search

_Matters = Callable[[Problem], bool]

_WITHOUT_GUARDS = (
    Precision(follows=None),
    Precision(Purpose.ID),
    Precision(Purpose.SLOT),
    Precision(Purpose.SLOT, is_local=True),
)
_WITH_GUARDS = (
    Precision(Purpose.SLOT, Guards.AROUND_SYNC),
    Precision(Purpose.SLOT, Guards.WITHIN_A_TRIP),
    Precision(Purpose.AUTOMATIC_LOCK, Guards.WITHIN_A_TRIP),
    Precision(Purpose.AUTOMATIC_LOCK, Guards.ALL),
)
_MAX_LAG = 8
_STEPS, _STEPS_PER_NODE = 10_000, 60
"""The budget of one proof."""
_EARLY_RUNS, _RUNS = 4, 48


def check_whole(kernel: KernelOp) -> Verdict:
    if across := next((op for op in kernel.walk() if isinstance(op, RankOp) and op.effects()), None):
        return Verdict((Problem(None, f"{across.name} depends on what other ranks do", "", across).doubt(),))
    findings: list[Finding] = []
    if strays := stray_windows(kernel):  # the proof would take these windows to stay inside their tensors
        stray = max(strays, key=lambda each: each.is_certain)
        doubt = Problem("out-of-bounds", stray.message.partition(";")[0], "", stray.op).doubt()
        findings.append(stray.error() if stray.is_certain else doubt)
    checker = _Checker(kernel, effort=8)
    findings += checker.whole()
    return Verdict(tuple(findings), () if findings else tuple(it.assumption() for it in checker.assumptions))


def check_inserted(kernel: KernelOp) -> Iterator[Finding]:
    """Check only what the compiler answers for."""
    checker = _Checker(kernel, effort=1)
    for code in checker.codes:
        goal = checker.within(code, _is_ours)
        if (problem := goal.prove(_WITHOUT_GUARDS + _WITH_GUARDS)) is None:
            continue
        if (fault := goal.search(_RUNS)) is not None:
            message = f"the compiler's own sync is wrong, so please report this kernel: {fault.message}"
            yield Finding(fault.kind, "error", message, fault.locations)
        elif not any(map(_is_authors, code.op.walk())):
            yield problem.doubt()


def _is_authors(op: Operation) -> bool:
    if isinstance(op, FlagOp | MutexOp):
        return not op.automatic
    return isinstance(op, Instruction) and op.unit_flag() is not None


def _is_ours(problem: Problem) -> bool:
    return (
        problem.is_hazard
        or any(isinstance(op, FlagOp | MutexOp) and op.automatic for op in (problem.op, problem.earlier))
        or (problem.kind is None and not _is_authors(problem.op))
    )


class _Checker:
    """`effort` scales the budget of each proof."""

    def __init__(self, kernel: KernelOp, effort: int) -> None:
        self.kernel, self.effort, self.overlaps = kernel, effort, Overlaps(kernel)
        self.codes = [CoreCode(core) for core in kernel.cores()]
        self.accesses = Accesses(self.codes, kernel.target, self.overlaps)
        self.assumptions: list[Problem] = []

    def within(self, code: CoreCode, matters: _Matters = lambda _: True) -> _Goal:
        return _Goal(self, [Thread(code)], self._pairs(Thread(code)), matters)

    def _pairs(self, thread: Thread) -> list[Pair]:
        return pairs_within(thread, self.accesses.of[thread.code].values(), self.overlaps)

    def whole(self) -> list[Finding]:
        has_signals = any(is_between_cores(step) for code in self.codes for step in code.tree.steps)
        findings, relayed = [], []
        for code in self.codes:
            goal = self.within(code)
            if (problem := goal.prove(_WITHOUT_GUARDS)) and not (fault := goal.search(_EARLY_RUNS)):
                problem = goal.prove(_WITH_GUARDS)
                fault = problem and goal.search(_RUNS)
            if problem and not fault and has_signals and problem.is_hazard:
                relayed.append(code)  # a round trip through another core may order it
            elif problem:
                findings.append(fault or problem.doubt())
        if findings:
            return findings
        finder = CrossingFinder(self.codes, self.accesses, self.overlaps, self.kernel.target.vector_cores_per_block)
        crossings = finder.find(tells_subblocks_apart=False)
        found = [self._between_blocks(finder, crossings)]
        if has_signals or crossings.pairs:
            found.append(self._between_cores(finder, crossings, relayed))
        self.assumptions += crossings.assumptions.values()
        return [finding for finding in found if finding is not None]

    def _between_blocks(self, finder: CrossingFinder, crossings: Crossings) -> Finding | None:
        """Decide the windows that could not be shown apart, in a kernel whose blocks have no sync between them."""
        if not (pairs := crossings.unsynchronised):
            return None
        goal = _Goal(self, finder.threads(0) + finder.threads(1), pairs, lambda problem: problem.is_hazard)
        if (fault := goal.search(_RUNS)) is not None:
            return fault
        for one, other in pairs:
            if not (finder.is_guarded(one.step) or finder.is_guarded(other.step)):
                assert one.step.op is not None
                return Problem(
                    None, "two blocks may access the same bytes here", "", one.step.op, other.step.op
                ).doubt()
            finder.assume(one, other, crossings)
        return None

    def _between_cores(
        self, finder: CrossingFinder, crossings: Crossings, relayed: Sequence[CoreCode]
    ) -> Finding | None:
        def goal_of(found: Crossings) -> _Goal:
            own = (pair for thread in found.threads if thread.code in relayed for pair in self._pairs(thread))
            goal = _Goal(self, found.threads, [*found.pairs, *own], lambda problem: not is_excused(problem))
            goal.may_assume_trips = keeps_signals
            return goal

        def is_excused(problem: Problem) -> bool:
            """Automatic sync answers for the order that the author's signals give, not for their unused credits."""
            return keeps_signals and problem.kind == "leftover" and is_authors_signal(problem.op)

        if len(crossings.threads) == 1:
            op = next(it.op for it in self.codes[0].tree.steps if isinstance(it.op, SignalOp))
            return Problem(None, "this kernel's blocks lack the cores that this signal joins", "", op).doubt()
        keeps_signals = self.kernel.setting("sync") is not SyncMode.keep and any(
            map(is_authors_signal, self.kernel.walk())
        )
        goal, apart = goal_of(crossings), goal_of(finder.find(tells_subblocks_apart=True))
        if (problem := goal.prove(_WITH_GUARDS[:1])) is None:
            self._note_assumptions(goal)
            return None
        if not keeps_signals and (fault := apart.search(_EARLY_RUNS)) is not None:
            return fault
        problem = goal.prove(_WITH_GUARDS[1:])
        if problem and problem.overtaken and isinstance(problem.overtaken[0].access.where, Patch):
            goal.lags = apart.lags = _MAX_LAG
            problem = goal.prove(_WITH_GUARDS)
        if problem and (fault := apart.search(_RUNS)) is not None:
            return fault
        if problem and apart.threads != goal.threads and not goal.is_too_large:
            problem = (goal := apart).prove(_WITH_GUARDS)
        if problem:
            return problem.doubt()
        self._note_assumptions(goal)
        return None

    def _note_assumptions(self, goal: _Goal) -> None:
        if goal.skips_no_loop:
            cause = "each loop around the kernel's own cross-core signals makes a trip whenever it is reached"
            self.assumptions.append(Problem(None, cause, "a launch reports what goes wrong if not", self.kernel))
        if goal.excused:
            cause = "it does no harm that this signal may still be set when the kernel ends"
            self.assumptions.append(Problem(None, cause, "a launch warns if it is", goal.excused[0].op))


class _Goal:
    """That some threads order some pairs of accesses, and have no other problem that `matters`."""

    def __init__(self, checker: _Checker, threads: Sequence[Thread], pairs: Sequence[Pair], matters: _Matters) -> None:
        self._checker, self.threads, self._pairs, self._matters = checker, threads, pairs, matters
        self.lags = 1
        self.may_assume_trips = self.skips_no_loop = self.is_too_large = False
        self.excused: list[Problem] = []
        """The problems of the last proof that did not matter."""

    @cached_property
    def _matching(self) -> Matching:
        return Matching(self.threads, self._checker.overlaps.constants, self._checker.overlaps.integers)

    def _rules(self, scopes: Scopes | None) -> Rules:
        checker, hopeful = self._checker, scopes is None and len(self.threads) == 1
        conflicts = Conflicts(self._pairs, checker.overlaps, scopes, self.lags)
        return Rules(checker.kernel, self.threads, checker.accesses, conflicts, hopeful)

    def search(self, runs: int) -> Finding | None:
        return Search(self._rules(None), self._checker.overlaps.constants, self._matters).fault(runs)

    def prove(self, ladder: Sequence[Precision]) -> Problem | None:
        """Return None at the first precision that gives a proof, or else the problem of the last that finished."""
        rules = self._rules(self._matching.scopes)
        problem: Problem | None = None
        tried: list[Hashable] = []
        for precision in ladder if any(rules.events.values()) else ():
            if self.is_too_large and precision.guards:
                return problem or Problem(None, TOO_LARGE, "", self._checker.kernel)
            if precision.is_local and not self.is_too_large:
                continue
            program = Program(rules, self._matching, precision._replace(skips_no_loop=self.skips_no_loop))
            if program.extent in tried:
                continue
            tried.append(program.extent)
            found = self._attempt(program, rules)
            if found and self.may_assume_trips and not (found.is_hazard or self.skips_no_loop or self.is_too_large):
                self.skips_no_loop = True
                found = self._attempt(Program(rules, self._matching, precision._replace(skips_no_loop=True)), rules)
            if found is None:
                return None
            problem = problem or found if self.is_too_large else found
        return problem

    def _attempt(self, program: Program, rules: Rules) -> Problem | None:
        self.excused.clear()
        nodes = sum(len(listing.nodes) for listing in program.listings)
        proof = Proof(program, rules, self._note, self._checker.effort * (_STEPS + _STEPS_PER_NODE * nodes))
        problem = proof.first_problem()
        self.is_too_large = proof.budget < 0
        return problem

    def _note(self, problem: Problem) -> bool:
        if not (matters := self._matters(problem)) and not self.excused:
            self.excused.append(problem)
        return matters
