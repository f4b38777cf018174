"""Follows the staging registers of unaligned accesses, and finds where the device would lose or invent bytes."""

from __future__ import annotations

from collections import defaultdict

from pypto_ir.dialects.vf.registers import REGISTER_BYTES
from pypto_ir.dialects.vf.unaligned import UnalignedAccess
from pypto_ir.sim.llvm.builder import I64, Value
from pypto_ir.sim.native.registers import RegisterBuilder
from pypto_ir.target.layouts import BLOCK_BYTES

_NONE = -BLOCK_BYTES
"""An aligned address that no access has."""


class Staging:
    def __init__(self, e: RegisterBuilder) -> None:
        self._e = e
        self._blocks, self._ends, self._writers = (
            defaultdict[int, Value](lambda: e.variable(I64, I64(_NONE))) for _ in range(3)
        )
        """For each register: the block that it holds for loads, where its last store ended, and which that was."""
        self._stores: list[tuple[UnalignedAccess, int]] = []

    def _block(self, address: Value) -> Value:
        return self._e.op("and_", address, -BLOCK_BYTES)

    def _is_partial(self, address: Value) -> Value:
        return self._e.compare(self._block(address), "!=", address)

    def fill(self, number: int, pointer: Value) -> None:
        self._e.store(self._block(self._e.extract_value(pointer, 0)), self._blocks[number])

    def load(self, op: UnalignedAccess, pointer: Value) -> None:
        if op.staging is None:
            return
        e, address = self._e, self._e.extract_value(pointer, 0)
        held, partial = e.load(self._blocks[op.staging]), self._is_partial(address)
        empty, fix = e.compare(held, "==", _NONE), "call vf.load_unalign_pre with this address first"
        e.report_if(e.and_(empty, partial), "invalid", f"the first lanes come from an empty staging register; {fix}")
        e.unsettled_if(
            e.and_(empty, e.not_(partial)), f"no source defines a load with an empty staging register; {fix}"
        )
        elsewhere = e.and_(e.not_(empty), e.compare(held, "!=", self._block(address)))
        e.unsettled_if(e.and_(elsewhere, partial), f"the staging register holds bytes of another address; {fix}")
        self.fill(op.staging, e.ub.advanced(pointer, I64(REGISTER_BYTES)))

    def store(self, op: UnalignedAccess, pointer: Value, nbytes: Value) -> None:
        if op.staging is None:
            return
        e, address = self._e, self._e.extract_value(pointer, 0)
        end = e.load(self._ends[op.staging])
        cause = (
            "this store does not start where the last one ended, whose final bytes are still in the staging register"
        )
        jumps = e.and_(self._is_partial(end), e.compare(end, "!=", address))
        e.report_if(jumps, "invalid", f"{cause}; put its `_post` op between them")
        e.store(e.add(address, nbytes), self._ends[op.staging])
        e.store(I64(len(self._stores)), self._writers[op.staging])
        self._stores.append((op, op.staging))

    def flush(self, number: int) -> None:
        for variable in (self._ends[number], self._writers[number]):
            self._e.store(I64(_NONE), variable)

    def finish(self) -> None:
        """Report each store that is still waiting for its `_post` op when the function ends."""
        e, fix = self._e, "follow it with its `_post` op"
        for place, (op, number) in enumerate(self._stores):
            waits, partial = (
                e.compare(e.load(self._writers[number]), "==", place),
                self._is_partial(e.load(self._ends[number])),
            )
            e.report_if(
                e.and_(waits, partial), "invalid", f"this store's last partial block never reaches UB; {fix}", op=op
            )
            cause = "no source says that this store is complete"
            e.report_if(e.and_(waits, e.not_(partial)), "unsettled", f"{cause}; {fix}", warns=True, op=op)
