"""What each op of a core does to the order between its pipes. The proof and the search for a fault both run on this.

A fact is a bit: an access has finished, or a wait has happened. Each pipe has the set of facts that it
cannot yet rely on, and so has each message on its way to a pipe: a raised flag, an unlocked mutex, a unit flag.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation

from pypto_ir.analysis.hazards import Hazards, aged, bits_of
from pypto_ir.analysis.places import Place
from pypto_ir.analysis.unfolding import Visit
from pypto_ir.dialects.instruction import Instruction, UnitFlag
from pypto_ir.dialects.pipe import BarrierOp, FlagOp, MutexLockOp, MutexOp, SyncAllOp, SyncSrcOp
from pypto_ir.passes.verify_sync.problems import Problem
from pypto_ir.target import Core, Pipe, Target


class Flag(NamedTuple):
    setter: Pipe
    waiter: Pipe
    number: int

    def __str__(self) -> str:
        return f"flag {self.setter} -> {self.waiter}, id {self.number}"


class Lock(NamedTuple):
    number: int
    pipe: Pipe


Token = Flag | Lock | range
"""What can be held. A range stands for the unit flags of an Acc tile."""


@dataclass(slots=True)
class State:
    pipes: dict[Pipe, int]
    messages: dict[tuple[Hashable, Pipe], int]
    """By channel and receiver. One that is absent tells its receiver nothing."""
    held: dict[Token, Operation]
    """With the op that raised or locked each."""

    def copy(self) -> State:
        return State(self.pipes.copy(), self.messages.copy(), self.held.copy())

    def absorb(self, other: State) -> bool:
        """Keep only what holds in both states. Returns whether that lost anything.

        A message counts together with what its receiver knows, so a fact survives if the receiver has it on one path
        and the message on the other.
        """
        changed = False
        for key in self.messages.keys() | other.messages.keys():
            mine = self.messages.get(key, -1) & self.pipes[key[1]]
            self.messages[key] = both = mine | other.messages.get(key, -1) & other.pipes[key[1]]
            changed |= both != mine
        for pipe, facts in other.pipes.items():
            changed |= bool(facts & ~self.pipes[pipe])
            self.pipes[pipe] |= facts
        return changed

    def add(self, facts: int) -> None:
        pipes, messages = self.pipes, self.messages
        for pipe in pipes:
            pipes[pipe] |= facts
        for key in messages:
            messages[key] |= facts

    def age(self, ageing: tuple[int, int]) -> None:
        self.pipes = {pipe: aged(facts, ageing) for pipe, facts in self.pipes.items()}
        self.messages = {key: aged(facts, ageing) for key, facts in self.messages.items()}

    def learn(self, pipe: Pipe, still_open: int) -> None:
        # The scalar unit issues everything, so what it has waited for holds for every pipe.
        for each in self.pipes if pipe is Pipe.S else (pipe,):
            self.pipes[each] &= still_open


class Rules:
    """`report` hears of each problem. The state then goes on without any credit for the op at fault."""

    def __init__(self, hazards: Hazards, target: Target, core: Core, report: Callable[[Problem], None]) -> None:
        self._hazards, self._target, self._core, self._report = hazards, target, core, report
        self._evaluator = hazards.unfolding.evaluator
        self._pipes = target.pipes(core)
        self._flags: dict[Visit, Flag | Problem] = {}
        self._wait_facts: dict[tuple[Flag, Operation], int] = {}
        """Each wait has its own, since the news of two waits may be on two different ways when their paths join."""
        self._waits_of: dict[Flag, int] = defaultdict(int)
        self._last_wait: dict[Flag, Operation] = {}
        self._phased: set[range] = set()

    def start(self) -> State:
        return State(dict.fromkeys(self._pipes, 0), {}, {})

    def run(self, visit: Visit, state: State) -> None:
        step, op = visit.step, visit.step.op
        if step.pipe is not None and op is not None:
            self._execute(visit, op, step.pipe, state)
        elif step.exit is not None:
            if (ageing := self._hazards.ageing_at(step)) is not None:
                state.age(ageing)
            elif step.destination is None:
                for problem in _leftovers(state):
                    self._report(problem)
        elif isinstance(op, FlagOp):
            flag = self.flag_at(visit, op)
            if isinstance(flag, Problem):
                self._report(flag)
            else:
                (self._set if isinstance(op, SyncSrcOp) else self._wait)(op, flag, state)
        elif isinstance(op, MutexOp):
            for lock in self._locks(visit, op):
                (self._lock if isinstance(op, MutexLockOp) else self._unlock)(op, lock, state)
        elif isinstance(op, BarrierOp) and op.pipe is not Pipe.ALL:
            if op.pipe in state.pipes:
                state.pipes[op.pipe] = self.released(op.pipe, state)
        elif isinstance(op, BarrierOp | SyncAllOp):
            state.learn(Pipe.S, 0)

    def released(self, pipe: Pipe, state: State) -> int:
        """What stays open for whoever hears from a pipe once its earlier work has finished."""
        return state.pipes[pipe] & ~self._hazards.of_pipe[pipe]

    def _execute(self, visit: Visit, op: Operation, pipe: Pipe, state: State) -> None:
        if pipe not in state.pipes:
            self._report(self._missing_pipe(op, pipe))
            return
        phase = op.unit_flag() if isinstance(op, Instruction) else None
        units = None if phase is None else self._await_turn(visit, op, pipe, phase, state)
        if unordered := self._hazards.conflicts[visit.number] & state.pipes[pipe]:
            self._report(self.hazard(op, pipe, unordered))
        if touched := self._hazards.touches[visit.number]:
            state.add(touched)
        if phase is not None and phase.final and units is not None:
            state.messages[units, Pipe.FIX if pipe is Pipe.M else Pipe.M] = self.released(pipe, state)
            if state.held.pop(units, None) is None:
                state.held[units] = op

    def hazard(self, op: Operation, pipe: Pipe, unordered: int) -> Problem:
        """Worded for the lowest bit."""
        access = self._hazards.access_of[next(bits_of(unordered))]
        where, source = access.where, access.pipe
        memory = access.memory[0] if isinstance(access.memory, tuple) else access.memory
        what = f"{memory} bytes {where.start}..{where.stop}" if isinstance(where, range) else "GM"
        did = f"{'write to' if access.writes else 'read of'} {what}" if where else "op that it is stated to follow"
        cause = f"nothing orders this {pipe} op after {source}'s {did}"
        if source is pipe:
            return Problem("pipe-overlap", cause, f"add bar_{pipe.lower()} between them", op, None, unordered)
        is_legal = (source, pipe) in self._target.flag_pairs[self._core]
        mend = f"add sync_src/sync_dst {source} -> {pipe} between them" + ("" if is_legal else ", through a third pipe")
        return Problem("scalar-order" if source is Pipe.S else "race", cause, mend, op, None, unordered)

    def _await_turn(self, visit: Visit, op: Operation, pipe: Pipe, phase: UnitFlag, state: State) -> range | None:
        place, size = self._evaluator.value(visit.valuation, phase.tile), self._target.unit_flag_bytes
        if not isinstance(place, Place) or place.slack:
            self._report(Problem(None, "the Acc tile of this phased op is known only at run time", "", op))
            return None
        units = range(place.address // size, -(-place.stop // size))
        self._phased.add(units)
        if any(other != units and other.start < units.stop and units.start < other.stop for other in self._phased):
            self._report(Problem(None, "two phased Acc tiles overlap in part", "", op))
        elif (units in state.held) == (pipe is Pipe.M):
            self._report(Problem(None, "on some path no Final op before this phased op gives it its turn", "", op))
        else:
            state.learn(pipe, state.messages.pop((units, pipe), -1))
            return units
        return None

    def flag_at(self, visit: Visit, op: FlagOp) -> Flag | Problem:
        if visit not in self._flags:
            self._flags[visit] = self._name_flag(op, self._evaluator.integer(visit.valuation, op.event_id))
        return self._flags[visit]

    def _name_flag(self, op: FlagOp, number: int | None) -> Flag | Problem:
        setter, waiter, ids = op.set_pipe, op.wait_pipe, self._target.event_ids
        if (setter, waiter) not in self._target.flag_pairs[self._core]:
            return Problem("event-id", f"a {self._core} core has no flag {setter} -> {waiter}", "use a legal pair", op)
        if number is None:
            return Problem(None, "this event id is known only at run time", "", op)
        if number not in range(ids):
            return Problem("event-id", f"the event id is {number}", f"use 0..{ids - 1}", op)
        return Flag(setter, waiter, number)

    def _set(self, op: FlagOp, flag: Flag, state: State) -> None:
        if flag in state.held:
            cause, mend = f"{flag} is set twice with no wait between", "add a sync_dst, or give one another id"
            self._report(Problem("double-set", cause, mend, op, state.held[flag]))
            return
        if state.pipes[flag.setter] & self._waits_of[flag]:
            cause = f"{flag} may be set again before its last wait has cleared it"
            mend = f"use another id, or add a flag {flag.waiter} -> {flag.setter} after that wait"
            self._report(Problem("event-reuse", cause, mend, op, self._last_wait[flag]))
        state.held[flag] = op
        state.messages[flag, flag.waiter] = self.released(flag.setter, state)

    def _wait(self, op: FlagOp, flag: Flag, state: State) -> None:
        if state.held.pop(flag, None) is None:
            mend = "put a sync_src with that id before this wait, on every path"
            self._report(Problem("deadlock", f"nothing sets {flag} for this wait", mend, op))
            return
        waited = 1 << self._wait_facts.setdefault((flag, op), len(self._hazards.access_of) + len(self._wait_facts))
        self._waits_of[flag] |= waited
        self._last_wait[flag] = op
        still_open = state.messages.pop((flag, flag.waiter), -1)
        state.add(waited)
        state.learn(flag.waiter, still_open & ~waited)

    def _locks(self, visit: Visit, op: MutexOp) -> Iterator[Lock]:
        limit = self._target.mutex_ids
        for number in dict.fromkeys(self._evaluator.integer(visit.valuation, each) for each in op.mutex_ids):
            if op.pipe not in self._pipes:
                self._report(self._missing_pipe(op, op.pipe))
            elif op.automatic and number in (None, -1):
                continue  # auto_mutex wraps one instruction, so its ops pair whatever the id
            elif number is None:
                self._report(Problem(None, "this mutex id is known only at run time", "", op))
            elif number not in range(limit):
                self._report(Problem("event-id", f"the mutex id is {number}", f"use 0..{limit - 1}", op))
            else:
                yield Lock(number, op.pipe)

    def _lock(self, op: MutexOp, lock: Lock, state: State) -> None:
        if lock in state.held:
            cause = f"{lock.pipe} locks mutex {lock.number}, which it already holds"
            self._report(Problem("deadlock", cause, "unlock it first", op, state.held[lock]))
        elif holder := next(
            (state.held[key] for pipe in self._pipes if (key := Lock(lock.number, pipe)) in state.held), None
        ):
            self._report(Problem(None, f"mutex {lock.number} is locked while another pipe holds it", "", op, holder))
        else:
            state.learn(lock.pipe, state.messages.get((lock.number, lock.pipe), -1))
        state.held[lock] = op

    def _unlock(self, op: MutexOp, lock: Lock, state: State) -> None:
        if state.held.pop(lock, None) is None:
            cause = f"{lock.pipe} unlocks mutex {lock.number}, which it does not hold"
            self._report(Problem("leftover", cause, f"lock it on {lock.pipe} first", op))
            return
        released = self.released(lock.pipe, state)
        state.messages.update(((lock.number, pipe), released) for pipe in self._pipes)
        # A pipe's own earlier section is not ordered before its next one.
        del state.messages[lock.number, lock.pipe]

    def _missing_pipe(self, op: Operation, pipe: Pipe) -> Problem:
        return Problem("event-id", f"a {self._core} core has no {pipe} pipe", "name one of its own pipes", op)


def _leftovers(state: State) -> Iterator[Problem]:
    for token, op in state.held.items():
        if isinstance(token, Flag):
            held, mend = f"{token} is still set", "add a sync_dst for it, or drop the set"
        elif isinstance(token, Lock):
            held, mend = f"mutex {token.number} is still locked", f"add a mutex_unlock on {token.pipe}"
        else:
            held, mend = "this Acc tile's unit flag is still set", "give the last copy out of it the phase Final"
        yield Problem("leftover", f"{held} when the core ends", mend, op)
