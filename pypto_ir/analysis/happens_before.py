"""The happens-before state that the passes which place sync compute: what each pipe knows to have finished.

verify-sync must not use this module, so that it cannot share a mistake with them.

A state is one integer, cut into fields that have one bit for each fact. There is a field for each pipe, and for each
token that sync carries between pipes. A bit is 1 when no work of that fact is outstanding, so paths meet by `&`.

A token's field holds what the receiving pipe would know after taking it. So a fact survives the meeting of two paths if
that pipe knows it on one, and the token carries it on the other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from heapq import heappop, heappush
from itertools import accumulate, permutations
from typing import Generic

from pypto_ir.analysis.hazards import AnyPipe, PipeSet, aged
from pypto_ir.analysis.unfolding import Unfolding, Visit
from pypto_ir.analysis.valuations import EventSlot
from pypto_ir.dialects.pipe import BarrierOp, EventOp, FlagOp, MutexLockOp, MutexOp, SyncAllOp, SyncSrcOp
from pypto_ir.target import Pipe

Transfer = Callable[[int], int]

Token = tuple[AnyPipe, int]
"""The pipe that will take a token, and its number among that pipe's."""

UNREACHED = -1
_NARROW = 256
"""Up to this many facts, multiplying copies a field faster than shifting does."""


class Tokens(Generic[AnyPipe]):
    """Hands out tokens, and reuses those of spans of the text that have ended."""

    def __init__(self, taken: Mapping[AnyPipe, int] = {}) -> None:
        self.counts: dict[AnyPipe, int] = defaultdict(int, taken)

    def take(self, pipe: AnyPipe, count: int = 1) -> Token[AnyPipe]:
        self.counts[pipe] += count
        return pipe, self.counts[pipe] - count

    def share(self, spans: Sequence[tuple[int, int, AnyPipe, int]]) -> list[Token[AnyPipe]]:
        """For each `(start, stop, pipe, count)`, return the first of that many adjacent tokens."""
        firsts: dict[int, Token[AnyPipe]] = {}
        busy: list[tuple[int, int, Token[AnyPipe]]] = []
        free: dict[tuple[AnyPipe, int], list[Token[AnyPipe]]] = defaultdict(list)
        for index in sorted(range(len(spans)), key=spans.__getitem__):
            start, stop, pipe, count = spans[index]
            while busy and busy[0][0] < start:
                _, size, token = heappop(busy)
                free[token[0], size].append(token)
            firsts[index] = free[pipe, count].pop() if free[pipe, count] else self.take(pipe, count)
            heappush(busy, (stop, count, firsts[index]))
        return [firsts[index] for index in range(len(spans))]


class StateLayout(Generic[AnyPipe]):
    """Builds the transfer functions over states of `width` facts. A pipe's tokens lie just above its own field."""

    def __init__(
        self, pipes: PipeSet[AnyPipe], width: int, tokens: Tokens[AnyPipe], facts_of: Mapping[AnyPipe, int]
    ) -> None:
        self.width = width = max(width, 1)
        self._field_mask = (1 << width) - 1
        self._facts_of, self._issuer = facts_of, pipes.issuer
        self._sizes = {pipe: 1 + tokens.counts[pipe] for pipe in pipes.members}
        starts = accumulate(self._sizes.values(), initial=0)
        self._offsets = {pipe: start * width for pipe, start in zip(self._sizes, starts, strict=False)}
        self.everything = (1 << width * sum(self._sizes.values())) - 1
        self.in_every_field = self._copier(sum(self._sizes.values()))
        self._in_fields_of = {pipe: self._copier(size) for pipe, size in self._sizes.items()}
        self._all_but: dict[int, int] = {}

    def _copier(self, count: int) -> Transfer:
        """Repeats the bits of one field `count` times."""
        width, mask = self.width, (1 << self.width * count) - 1
        if width <= _NARROW:
            return (mask // self._field_mask).__mul__

        def copy(facts: int) -> int:
            for doubling in range((count - 1).bit_length()):
                facts |= facts << (width << doubling)
            return facts & mask

        return copy

    def offset(self, pipe: AnyPipe) -> int:
        return self._offsets[pipe]

    def known_to(self, pipe: AnyPipe, state: int) -> int:
        return state >> self._offsets[pipe] & self._field_mask

    def _token_offset(self, token: Token[AnyPipe]) -> int:
        return self._offsets[token[0]] + (1 + token[1]) * self.width

    def start(self, facts: int) -> Transfer:
        """Start new work, which no pipe and no token knows to have finished."""
        kept = self.everything ^ self.in_every_field(facts)
        return lambda state: state & kept

    def age(self, ageing: tuple[int, int]) -> Transfer:
        spread, everything = (self.in_every_field(ageing[0]), self.in_every_field(ageing[1])), self.everything
        return lambda state: everything ^ aged(everything ^ state, spread)

    def publish(self, pipe: AnyPipe, token: Token[AnyPipe]) -> Transfer:
        """Make the token carry all that the pipe knows, and all of the pipe's own work."""
        source, taker, target, mask = (
            self._offsets[pipe],
            self._offsets[token[0]],
            self._token_offset(token),
            self._field_mask,
        )
        if target not in self._all_but:
            self._all_but[target] = self.everything ^ mask << target
        others, own = self._all_but[target], self._facts_of.get(pipe, 0)
        return lambda state: state & others | ((state >> source | state >> taker) & mask | own) << target

    def learn(self, token: Token[AnyPipe]) -> Transfer:
        pipe, source, mask = token[0], self._token_offset(token), self._field_mask
        if pipe != self._issuer:
            copy, target = self._in_fields_of[pipe], self._offsets[pipe]
            return lambda state: state | copy(state >> source & mask) << target
        # The issuing pipe issues everything that follows, so all pipes learn with it.
        return lambda state: state | self.in_every_field(state >> source & mask)

    def dequeue(self, first: Token[AnyPipe], count: int) -> Transfer:
        """Move each token in a queue of `count` one place forward."""
        width = self.width
        front = ((1 << width * (count - 1)) - 1) << self._token_offset(first)
        others = self.everything ^ front
        return lambda state: state & others | state >> width & front

    def barrier(self, pipe: AnyPipe) -> Transfer:
        return (self._in_fields_of[pipe](self._facts_of.get(pipe, 0)) << self._offsets[pipe]).__or__


class GivenSync(Generic[AnyPipe]):
    """The sync that a body holds already, and that a plan may rely on. This base stands for none."""

    def __init__(self) -> None:
        self.tokens: Tokens[AnyPipe] = Tokens()

    def transfers(self, visit: Visit, layout: StateLayout[AnyPipe]) -> list[Transfer]:
        return []


Flag = tuple[Pipe, Pipe, int | EventSlot | None]
"""A pair of pipes and an id, which is None where it is not known."""


def event_of(op: object) -> EventOp | None:
    """The symbolic event of a set or a wait."""
    owner = op.operands[0].owner if isinstance(op, FlagOp) and op.operands else None
    return owner if isinstance(owner, EventOp) else None


class WrittenSync(GivenSync[Pipe]):
    """The flags, mutexes and barriers that a body holds. A mutex has a token for each two pipes that use it."""

    def __init__(self, unfolding: Unfolding) -> None:
        super().__init__()
        self._evaluator = unfolding.evaluator
        self.flag_tokens: dict[Flag, Token[Pipe]] = {}
        users: dict[int, dict[Pipe, None]] = defaultdict(dict)
        steps_of_event: dict[int, list[int]] = defaultdict(list)
        slots: dict[Flag, list[int]] = {}
        for visit in unfolding.visits:
            op = visit.step.op
            if isinstance(op, FlagOp):
                if (event := event_of(op)) is not None:
                    steps_of_event[event.number].append(visit.step.number)
                flag = self.flag(visit)
                if event is not None and flag[2] is not None:
                    slots[flag] = steps_of_event[event.number]
                elif isinstance(flag[2], int) and flag not in self.flag_tokens:
                    self.flag_tokens[flag] = self.tokens.take(op.wait_pipe)
            elif isinstance(op, MutexOp):
                for mutex in self._mutexes(op, visit):
                    users[mutex][op.pipe] = None
        # A pipe's own earlier section does not order it.
        self._mutex_tokens = {
            mutex: [(unlocker, self.tokens.take(locker)) for unlocker, locker in permutations(pipes, 2)]
            for mutex, pipes in users.items()
        }
        # Symbolic events are many but short-lived, so they share tokens.
        shared = self.tokens.share([(steps[0], steps[-1], flag[1], 1) for flag, steps in slots.items()])
        self.flag_tokens.update(zip(slots, shared, strict=True))

    def flag(self, visit: Visit) -> Flag:
        op = visit.step.op
        assert isinstance(op, FlagOp)
        event_id = op.event_id
        value = self._evaluator.value(visit.valuation, event_id)
        number = value if isinstance(value, EventSlot) else self._evaluator.integer(visit.valuation, event_id)
        return op.set_pipe, op.wait_pipe, number

    def _mutexes(self, op: MutexOp, visit: Visit) -> list[int]:
        ids = (self._evaluator.integer(visit.valuation, mutex) for mutex in op.mutex_ids)
        return [mutex for mutex in ids if mutex is not None and mutex >= 0]

    def transfers(self, visit: Visit, layout: StateLayout[Pipe]) -> list[Transfer]:
        """Sync with an id that is not known is passed over, which can only add flags."""
        op = visit.step.op
        if isinstance(op, FlagOp) and (token := self.flag_tokens.get(self.flag(visit))) is not None:
            return [layout.publish(op.set_pipe, token) if isinstance(op, SyncSrcOp) else layout.learn(token)]
        if isinstance(op, MutexOp):
            edges = [edge for mutex in self._mutexes(op, visit) for edge in self._mutex_tokens[mutex]]
            if isinstance(op, MutexLockOp):
                return [layout.learn(token) for _, token in edges if token[0] is op.pipe]
            return [layout.publish(op.pipe, token) for unlocker, token in edges if unlocker is op.pipe]
        if isinstance(op, BarrierOp) and op.pipe is not Pipe.ALL:
            return [layout.barrier(op.pipe)]
        return [layout.everything.__or__] if isinstance(op, BarrierOp | SyncAllOp) else []


def solve(
    unfolding: Unfolding, initial: int, transfer: Callable[[Visit, int], int], keep_all: bool = True
) -> list[int]:
    """Return the state on arrival at each visit. Without `keep_all`, it is kept only where paths meet."""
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
