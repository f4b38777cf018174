"""Which flags of a core cannot share an id."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from pypto_ir.analysis.happens_before import Flag, StateLayout, Transfer, WrittenSync, event_of, solve
from pypto_ir.analysis.hazards import CORE_PIPES, bits_of, unfold_with_ids
from pypto_ir.analysis.unfolding import Unfolding, Visit
from pypto_ir.analysis.valuations import EventSlot
from pypto_ir.dialects.pipe import FlagOp, SyncSrcOp
from pypto_ir.dialects.system.kernel import CoreOp
from pypto_ir.target import Pipe

_EFFORTS = (1, 8)
"""An event whose slot is forgotten becomes a barrier, so a second, larger unfolding is worth its time."""


class Lifetimes:
    """A flag lives from its set until the setting pipe knows that its wait has happened.

    The facts are the flags' waits, and one more lane says which flags are down in program order.
    """

    def __init__(self, core: CoreOp) -> None:
        for effort in _EFFORTS:
            unfolding = Unfolding(core, effort)
            unfold_with_ids(unfolding)
            if not unfolding.forgotten:
                break
        written = WrittenSync(unfolding)
        self.flags: dict[Flag, int] = {}
        """Each flag's number, in the order of the text. An author's id that is not known stands for all ids."""
        self._flags_at = {
            visit: [self.flags.setdefault(flag, len(self.flags)) for flag in _possible(written.flag(visit), visit)]
            for visit in unfolding.visits
            if isinstance(visit.step.op, FlagOp)
        }
        self._listed = list(self.flags)
        self._of_pair: dict[tuple[Pipe, Pipe], int] = defaultdict(int)
        waits_of: dict[Pipe, int] = defaultdict(int)
        for (source, target, _), number in self.flags.items():
            self._of_pair[source, target] |= 1 << number
            waits_of[target] |= 1 << number
        self._lanes = StateLayout(CORE_PIPES, len(self.flags), written.tokens, waits_of)
        self._down_offset = self._lanes.everything.bit_length()
        self._written = written
        self._in_the_way = [0] * len(self.flags)
        solve(unfolding, self._lanes.everything | ((1 << len(self.flags)) - 1) << self._down_offset, self._run, False)

    def _run(self, visit: Visit, state: int) -> int:
        lanes, op = self._lanes, visit.step.op
        down, state = state >> self._down_offset, state & lanes.everything
        transfers: list[Transfer] = self._written.transfers(visit, lanes)
        numbers = self._flags_at.get(visit, ())
        if isinstance(op, SyncSrcOp):
            live = self._of_pair[op.set_pipe, op.wait_pipe] & ~(down & lanes.known_to(op.set_pipe, state))
            for number in numbers:
                self._in_the_way[number] |= live
                down &= ~(1 << number)
        elif isinstance(op, FlagOp):
            # A wait on S is over before any later set is issued.
            transfers += [lanes.start(1 << number) for number in numbers if op.wait_pipe is not Pipe.S]
            if len(numbers) == 1 and self._listed[numbers[0]][2] is not None:
                down |= 1 << numbers[0]
        for transfer in transfers:
            state = transfer(state)
        return state | down << self._down_offset

    def clashes(self) -> Iterator[tuple[Flag, Flag]]:
        """Each (set, other) such that the other flag, which may be the same one, can be live at the set."""
        for flag, live in zip(self._listed, self._in_the_way, strict=True):
            for number in bits_of(live):
                yield flag, self._listed[number]


def _possible(flag: Flag, visit: Visit) -> list[Flag]:
    event = event_of(visit.step.op)
    if flag[2] is not None or event is None:
        return [flag]
    slots = [event.slot] if isinstance(event.slot, int) else range(event.slots)
    return [(flag[0], flag[1], EventSlot(event.number, slot)) for slot in slots]
