"""Gives each symbolic event the lowest ids that no flag whose lifetime meets its own has."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from pypto_ir.dialects.system.kernel import CoreOp
from pypto_ir.passes.assign_event_ids.lifetimes import Flag, Lifetimes
from pypto_ir.target import Pipe, Target


class Colouring(NamedTuple):
    ids: dict[int, list[int]]
    """By the number of an event, an id for each of its slots."""
    shortages: dict[int, list[int]]
    """For each event that got none, itself and the events that hold them, latest first."""


def colour(core: CoreOp, target: Target, budget: int | None = None) -> Colouring:
    lifetimes = Lifetimes(core, target.event_ids)
    neighbours: dict[Flag, set[Flag]] = defaultdict(set)
    for one, other in lifetimes.clashes():
        neighbours[one].add(other)
        neighbours[other].add(one)
    ids, shortages = Colouring({}, {})
    for flag in lifetimes.flags:
        if flag.event is None:
            continue
        holders = {other.event for other in neighbours[flag] if other.event is not None and other.event in ids}
        taken = set[int]().union(*(other.ids for other in neighbours[flag]), *(ids[holder] for holder in holders))
        # Some library instructions use id 0 between V and S. Others reserve 6 and 7, which come last anyway.
        usable = range(int({flag.source, flag.target} == {Pipe.V, Pipe.S}), target.event_ids)[:budget]
        if len(free := [number for number in usable if number not in taken]) >= flag.slots:
            ids[flag.event] = free[: flag.slots]
        else:
            rivals = sorted(holders, reverse=True) if flag.slots <= len(usable) else []
            shortages[flag.event] = [flag.event, *rivals]
            # Relief may free all of these ids. The next round will tell, so this one goes on as if it did.
            for rival in rivals:
                del ids[rival]
    return Colouring(ids, shortages)
