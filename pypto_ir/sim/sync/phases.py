"""The unit flags of L0C, by which phased matmuls and phased copies out of Acc take turns."""

from __future__ import annotations

from xdsl.ir import Operation

from pypto_ir.sim.chip.lanes import Lane, Stall, Step, Token
from pypto_ir.sim.report import FindingLog
from pypto_ir.target import Pipe, Space, Target


class UnitFlags:
    """One bit for each stretch of L0C. M waits for 0 and sets it; FIX waits for 1 and clears it."""

    def __init__(self, target: Target) -> None:
        self._unit, self._capacity = target.unit_flag_bytes, target.memories[Space.Acc].capacity
        self.bits = 0
        self.changes: list[tuple[int, Token]] = []
        """Who last changed each bit."""
        self.stalled: list[Lane] = []

    def steps(self, address: int, nbytes: int) -> tuple[Step, Step]:
        """What comes before a phased instruction on these bytes, and what comes after a `Final` one."""
        # Bytes outside L0C have no flag. The instruction itself faults on them.
        start, stop = (min(max(byte, 0), self._capacity) for byte in (address, address + nbytes))
        mask = (1 << -(-stop // self._unit)) - (1 << start // self._unit)
        return _AwaitTurn(self, mask), _PassTurn(self, mask)

    def report_leftovers(self, log: FindingLog) -> None:
        for mask, token in self.changes:
            if mask & self.bits:
                message = (
                    f"the unit flag of this Acc tile is still set when {token.lane.core.title} ends, which can stall "
                    "the next kernel; give the last copy out of the tile the phase Final, or drop the matmul's phase"
                )
                log.at_ops("leftover", message, token.op)


class _Turn(Step):
    def __init__(self, flags: UnitFlags, mask: int) -> None:
        self.flags, self.mask = flags, mask


class _AwaitTurn(_Turn):
    def attempt(self, lane: Lane, op: Operation) -> bool:
        if self.flags.bits & self.mask != (0 if lane.pipe is Pipe.M else self.mask):
            self.flags.stalled.append(lane)
            return False
        for mask, token in self.flags.changes:
            if mask & self.mask:
                token.take(lane, op)
        return True

    def stall(self, lane: Lane) -> Stall:
        other = lane.core.lanes[Pipe.FIX if lane.pipe is Pipe.M else Pipe.M]
        if other.queue and not isinstance(other.queue[0][1], _AwaitTurn):
            return Stall("its turn at the Acc tile", f"{other.pipe} is stuck")
        if lane.pipe is Pipe.M:
            mend = "give the last copy out of this Acc tile the phase Final"
            return Stall("its Acc tile's unit flag to clear", "no Final copy on FIX has cleared it", mend)
        mend = "give the last matmul into this Acc tile the phase Final"
        return Stall("its Acc tile's unit flag", "no Final matmul on M has set it", mend)


class _PassTurn(_Turn):
    def attempt(self, lane: Lane, op: Operation) -> bool:
        flags = self.flags
        flags.bits ^= self.mask
        flags.changes = [(mask & ~self.mask, token) for mask, token in flags.changes if mask & ~self.mask]
        flags.changes.append((self.mask, Token(None, lane, op).fire()))
        while flags.stalled:
            flags.stalled.pop().wake()
        return True
