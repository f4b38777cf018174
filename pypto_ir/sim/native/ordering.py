"""Finds the accesses of one call that touch the same bytes with nothing to order them: a missing `vf.mem_bar`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from pypto_ir.dialects.structure import value_flows
from pypto_ir.dialects.vf.barriers import MemBarOp
from pypto_ir.dialects.vf.memory import AccessOp, LoadOp, StoreOp
from pypto_ir.sim.native.log import LOG_WORDS, MASK_WORDS, SITE_SHIFT, AccessSite

_PAGE = 256
"""Accesses are compared within pages of this many bytes."""

_Pending = dict[AccessOp, tuple[int, int]]
"""For each op, the bytes of a page that it touched as bits, and how many barriers had passed by then."""


class Overlap(NamedTuple):
    earlier: AccessOp
    later: AccessOp
    address: int

    def message(self) -> str:
        does, did = ("writes" if isinstance(self.later, StoreOp) else "reads"), self.earlier
        other = f"an earlier {did.name} {'writes' if isinstance(did, StoreOp) else 'reads'}"
        fix = f"add vf.mem_bar(mode=pl.MemBarMode.{did.kind}_{self.later.kind}) between them"
        return f"{self.later.name} {does} UB address {self.address}, which {other}, and nothing orders the two; {fix}"


class Ordering:
    def __init__(self, function: Operation, sites: Sequence[AccessSite]) -> None:
        self._function, self._sites = function, sites
        self._barriers_for = cache(self._ordering_barriers)
        self._loads_behind = cache(self._find_loads)

    def review(self, log: bytes) -> list[Overlap]:
        """Return one overlap for each pair of ops."""
        found: dict[tuple[AccessOp, AccessOp], Overlap] = {}
        reads: defaultdict[int, _Pending] = defaultdict(dict)
        writes: defaultdict[int, _Pending] = defaultdict(dict)
        passed, latest = 0, dict[tuple[str, str], int]()
        for op, page, bits in self._entries(log):
            if isinstance(op, MemBarOp):
                passed += 1
                latest.update(dict.fromkeys(op.mode.pairs(), passed))
                continue
            assert isinstance(op, AccessOp)
            stores = isinstance(op, StoreOp)
            for pending in (writes[page], reads[page]) if stores else (writes[page],):
                for earlier, (touched, then) in list(pending.items()):
                    if not (shared := touched & bits):
                        continue
                    first = page * _PAGE + (shared & -shared).bit_length() - 1
                    wanted = self._barriers_for(earlier, op)
                    if wanted and all(latest.get(pair, 0) <= then for pair in wanted):
                        found.setdefault((earlier, op), Overlap(earlier, op, first))
                    if stores:
                        pending[earlier] = touched & ~bits, then
            own = (writes if stores else reads)[page]
            touched, then = own.get(op, (0, passed))
            own[op] = (touched | bits if then == passed else bits), passed
        return list(found.values())

    def _entries(self, log: bytes) -> Iterator[tuple[Operation, int, int]]:
        """Each op as it ran, once for each page that it touched, with the bits of those bytes."""
        words, place = memoryview(log).cast("Q"), 0
        while place < min(len(words), LOG_WORDS):
            number, address = divmod(words[place], 1 << SITE_SHIFT)
            op, size, masked = self._sites[number]
            place += 1
            bits = (1 << size) - 1
            if masked:
                bits = int.from_bytes(log[8 * place : 8 * (place + MASK_WORDS)], "little")
                place += MASK_WORDS
            if not size:
                yield op, 0, 0
            page, offset = divmod(address, _PAGE)
            bits <<= offset
            while bits:
                yield op, page, bits & ((1 << _PAGE) - 1)
                page, bits = page + 1, bits >> _PAGE

    def _ordering_barriers(self, earlier: AccessOp, later: AccessOp) -> list[tuple[str, str]]:
        """The barriers of which any one orders the two; none if they need none.

        A store waits for the loads that its value comes from, so what orders one of those orders the store too.
        Likewise, a barrier that waits for a store has waited for those loads.
        """
        if earlier.IS_SCALAR and later.IS_SCALAR:
            return []
        awaited = {later, *self._loads_behind(later)}
        registers = set(earlier.registers or ())
        if earlier in awaited or any(not registers.isdisjoint(op.registers or ()) for op in awaited):
            return []
        waiting = [earlier, *(store for store in self._stores if earlier in self._loads_behind(store))]
        return list({(first.kind, second.kind) for first in waiting for second in awaited})

    @cached_property
    def _stores(self) -> list[StoreOp]:
        return [op for op in self._function.walk() if isinstance(op, StoreOp)]

    @cached_property
    def _merged_from(self) -> defaultdict[SSAValue, list[SSAValue]]:
        sources: defaultdict[SSAValue, list[SSAValue]] = defaultdict(list)
        for source, merged in value_flows(self._function):
            sources[merged].append(source)
        return sources

    def _find_loads(self, op: AccessOp) -> set[LoadOp]:
        """The loads that the operands of `op` may be computed from."""
        seen, pending = set[SSAValue](), list(op.operands)
        while pending:
            if (value := pending.pop()) not in seen:
                seen.add(value)
                pending += self._merged_from[value]
                if isinstance(value.owner, Operation) and not value.owner.regions:
                    pending += value.owner.operands
        return {value.owner for value in seen if isinstance(value.owner, LoadOp)}
