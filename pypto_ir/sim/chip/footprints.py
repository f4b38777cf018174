"""Tells the engine which on-chip bytes an instruction reads and writes, so that it can follow undefined ones."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pypto_ir.sim.checks.checker import Checker
from pypto_ir.sim.engine.history import READ
from pypto_ir.sim.engine.undefined import GM, NOWHERE, Footprint
from pypto_ir.sim.llvm.subset import Constants, address_of
from pypto_ir.sim.memory import Region
from pypto_ir.target import Pipe

Access = tuple[int | None, bool, Region, str, int, int]
"""The base, or None in GM; whether it slides; the region, label and mode; and why a write is undefined, if it is."""


def footprint_of(
    constants: Constants, checker: Checker, op: Any, pipe: Pipe, accesses: Iterable[Access], only_copies: bool = False
) -> Footprint:
    spans, sink = [], NOWHERE
    for base, slides, region, label, mode, cause in accesses:
        if base is not None:
            touch = checker.touch(op, pipe, mode, label, region)
            # This is the order of Span's fields, which is several times as fast as by their names.
            fields = [base, region.start, slides, address_of(touch.shape), touch.role, mode != READ, cause]
            spans.append(address_of(constants.array(fields)))
        elif mode != READ:
            sink = GM
    return constants.struct(Footprint, op=id(op), count=len(spans), spans=spans, sink=sink, only_copies=only_copies)
