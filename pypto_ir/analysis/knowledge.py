"""What each pipe knows to have finished, on every path to a point: the ordering logic of the passes that place sync.

verify-sync must not use this module, so that it cannot share a mistake with them.

A state is one integer, cut into lanes of one bit for each fact. There is a lane for each pipe and for each token
that sync carries between pipes. A bit is 1 when nothing is outstanding of that fact, so paths meet by `&`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from heapq import heappop, heappush

from pypto_ir.analysis.hazards import aged
from pypto_ir.analysis.unfolding import Unfolding, Visit
from pypto_ir.analysis.valuations import EventSlot
from pypto_ir.dialects.pipe import BarrierOp, FlagOp, MutexLockOp, MutexOp, SyncAllOp, SyncSrcOp
from pypto_ir.target import Pipe

Transfer = Callable[[int], int]

UNREACHED = -1
_PIPES: tuple[Pipe, ...] = tuple(pipe for pipe in Pipe if pipe is not Pipe.ALL)
_LANE_OF = {pipe: lane for lane, pipe in enumerate(_PIPES)}


class Lanes:
    """Builds the transfer functions over states with `width` facts and `tokens` tokens."""

    def __init__(self, width: int, tokens: int, facts_of: Mapping[Pipe, int]) -> None:
        self.width = width = max(width, 1)
        self._count = len(_PIPES) + tokens
        self._lane = (1 << width) - 1
        self._facts_of = facts_of
        self.everything = (1 << width * self._count) - 1
        self._ones = self.everything // self._lane
        self._without: dict[int, int] = {}

    def initial(self, empty_tokens: Sequence[int]) -> int:
        state = self.everything
        for token in empty_tokens:
            state &= self._all_but(token)
        return state

    def in_every_lane(self, facts: int) -> int:
        return self._ones << facts.bit_length() - 1 if facts and not facts & facts - 1 else self._ones * facts

    def known_to(self, pipe: Pipe, state: int) -> int:
        return state >> self.offset(pipe) & self._lane

    def offset(self, pipe: Pipe) -> int:
        return _LANE_OF[pipe] * self.width

    def _token_offset(self, token: int) -> int:
        return (len(_PIPES) + token) * self.width

    def _all_but(self, token: int) -> int:
        if token not in self._without:
            self._without[token] = self.everything ^ self._lane << self._token_offset(token)
        return self._without[token]

    def start(self, facts: int) -> Transfer:
        """New work, which no pipe and no token knows to have finished."""
        kept = self.everything ^ self.in_every_lane(facts)
        return lambda state: state & kept

    def age(self, ageing: tuple[int, int]) -> Transfer:
        spread, everything = (self.in_every_lane(ageing[0]), self.in_every_lane(ageing[1])), self.everything
        return lambda state: everything ^ aged(everything ^ state, spread)

    def publish(self, pipe: Pipe, token: int) -> Transfer:
        """The token takes all that the pipe knows, and all of the pipe's own work."""
        source, target, lane = self.offset(pipe), self._token_offset(token), self._lane
        others, own = self._all_but(token), self._facts_of.get(pipe, 0)
        return lambda state: state & others | (state >> source & lane | own) << target

    def learn(self, pipe: Pipe, token: int) -> Transfer:
        source, target, lane = self._token_offset(token), self.offset(pipe), self._lane
        if pipe is not Pipe.S:
            return lambda state: state | (state >> source & lane) << target
        # S issues everything that follows, so all pipes learn with it. Only a flag vouches for S's own accesses.
        every_pipe = sum(1 << self.offset(other) for other in _PIPES)
        passed = lane & ~self._facts_of.get(Pipe.S, 0)
        return lambda state: state | (state >> source & passed) * every_pipe

    def dequeue(self, first: int, count: int) -> Transfer:
        """Drop token `first` of a queue of `count`, and move the others up."""
        if count == 1:
            others = self._all_but(first)
            return lambda state: state & others
        width, offset = self.width, self._token_offset(first)
        queue = ((1 << width * count) - 1) << offset
        others, behind = self.everything ^ queue, queue & self._all_but(first)
        return lambda state: state & others | (state & behind) >> width

    def barrier(self, pipe: Pipe) -> Transfer:
        if pipe is Pipe.ALL:
            finished = (1 << self.width * len(_PIPES)) - 1
        else:
            finished = self._facts_of.get(pipe, 0) << self.offset(pipe)
        return lambda state: state | finished


Flag = tuple[Pipe, Pipe, int | EventSlot | None]
"""A pair of pipes and an id, which is None where it is not known."""


class WrittenSync:
    """The flags, mutexes and barriers that a body holds, with a token for each flag and mutex."""

    def __init__(self, unfolding: Unfolding) -> None:
        self._evaluator = unfolding.evaluator
        self.tokens: dict[Hashable, int] = {}
        self._unlockers: dict[int, dict[Pipe, None]] = defaultdict(dict)
        for visit in unfolding.visits:
            op = visit.step.op
            if isinstance(op, FlagOp) and isinstance((flag := self.flag(visit))[2], int):
                self.tokens.setdefault(flag, len(self.tokens))
            elif isinstance(op, MutexOp):
                for mutex in self._mutexes(op, visit):
                    self._unlockers[mutex][op.pipe] = None
                    self.tokens.setdefault((mutex, op.pipe), len(self.tokens))

    def flag(self, visit: Visit) -> Flag:
        op = visit.step.op
        assert isinstance(op, FlagOp)
        value = self._evaluator.value(visit.valuation, op.event_id)
        number = value if isinstance(value, EventSlot) else self._evaluator.integer(visit.valuation, op.event_id)
        return op.set_pipe, op.wait_pipe, number

    def _mutexes(self, op: MutexOp, visit: Visit) -> list[int]:
        ids = (self._evaluator.integer(visit.valuation, mutex) for mutex in op.mutex_ids)
        return [mutex for mutex in ids if mutex is not None and mutex >= 0]

    def transfers(self, visit: Visit, lanes: Lanes) -> list[Transfer]:
        """Sync with an id that is not known is passed over, which only loses knowledge."""
        op = visit.step.op
        if isinstance(op, FlagOp):
            token = self.tokens.get(self.flag(visit))
            if token is None:
                return []
            return [
                lanes.publish(op.set_pipe, token) if isinstance(op, SyncSrcOp) else lanes.learn(op.wait_pipe, token)
            ]
        if isinstance(op, MutexLockOp):
            # A pipe's own earlier section does not order it.
            return [
                lanes.learn(op.pipe, self.tokens[mutex, pipe])
                for mutex in self._mutexes(op, visit)
                for pipe in self._unlockers[mutex]
                if pipe is not op.pipe
            ]
        if isinstance(op, MutexOp):
            return [lanes.publish(op.pipe, self.tokens[mutex, op.pipe]) for mutex in self._mutexes(op, visit)]
        if isinstance(op, BarrierOp | SyncAllOp):
            return [lanes.barrier(op.pipe if isinstance(op, BarrierOp) else Pipe.ALL)]
        return []


def solve(
    unfolding: Unfolding, initial: int, transfer: Callable[[Visit, int], int], keep_all: bool = True
) -> list[int]:
    """The state on arrival at each visit. Without `keep_all`, only where paths meet, which saves memory."""
    visits = unfolding.visits
    states = [UNREACHED] * len(visits)
    pending = sorted(entry.number for entry in unfolding.entries)
    queued = set(pending)
    for number in pending:
        states[number] = initial
    while pending:
        number = heappop(pending)
        queued.remove(number)
        state = transfer(visits[number], states[number])
        if not keep_all and len(visits[number].predecessors) == 1:
            states[number] = UNREACHED
        for successor in visits[number].successors:
            place = successor.number
            if (met := states[place] & state) != states[place]:
                states[place] = met
                if place not in queued:
                    queued.add(place)
                    heappush(pending, place)
    return states


def share_tokens(spans: Sequence[tuple[int, int, int]], first_token: int) -> tuple[list[int], int]:
    """Give each `(start, stop, count)` that many adjacent tokens, reusing those of spans that have ended.

    Returns each span's first token, and one past the highest token used.
    """
    firsts = [0] * len(spans)
    busy: list[tuple[int, int, int]] = []
    free: dict[int, list[int]] = defaultdict(list)
    for index in sorted(range(len(spans)), key=spans.__getitem__):
        start, stop, count = spans[index]
        while busy and busy[0][0] < start:
            _, size, token = heappop(busy)
            free[size].append(token)
        if not free[count]:
            free[count].append(first_token)
            first_token += count
        firsts[index] = free[count].pop()
        heappush(busy, (stop, count, firsts[index]))
    return firsts, first_token
