"""Random programs, against a model that keeps every access, every byte and the whole graph of what precedes what."""

import random
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations

import pytest
from support.checks import Bench
from support.regions import addresses, random_region

from pypto_ir.sim.memory import Region

SIZE = 256
PIPES = [(core, pipe) for core in (1, 2) for pipe in ("S", "V", "MTE2", "MTE3")]


@dataclass(eq=False)
class Event:
    who: tuple[int, str]
    what: str
    source: "Event | None" = None
    """The `release` or `issue` that it takes in."""
    line: int = 0
    memory: str = ""
    region: Region | None = None
    touched: set = field(default_factory=set)
    finished: frozenset = frozenset()
    """The accesses that are certain to have finished before it."""
    issued: frozenset = frozenset()
    """Those, and the scalar accesses that come before it only in the order of issue."""


def regions_for(rng):
    start = rng.randrange(0, 64, 8)
    return rng.choice(
        [
            [random_region(rng, SIZE) for _ in range(5)],
            [random_region(rng, SIZE) for _ in range(60)],
            [Region.of(start, rng.randint(1, 15), [(rng.randint(2, 9), 16)]) for _ in range(20)]
            + [random_region(rng, SIZE) for _ in range(12)],
            [Region(rng.randrange(0, 128, width), width) for width in (1, 2, 4, 8) * 8] + [Region(40, 50)] * 4,
        ]
    )


def random_program(rng):
    regions, events = regions_for(rng), []
    pipes, care = rng.sample(PIPES, rng.randint(2, 6)), rng.choice([0.2, 0.7, 0.95])
    lines = rng.choice([1, 4, 30])
    for _ in range(70):
        who = rng.choice(pipes)
        for other in pipes:
            if rng.random() < care:
                if other == who:
                    events.append(Event(who, "barrier"))
                else:
                    events.append(Event(other, "issue" if other == (who[0], "S") and rng.random() < 0.8 else "release"))
                    events.append(Event(who, "acquire", events[-1]))
        memory = rng.choice(["ub", "gm"])
        what = "read" if memory == "gm" and who[1] == "S" else rng.choice(["read", "read", "write", "write", "add"])
        region = rng.choice(regions)
        line = 1 + rng.randrange(lines) + 100 * PIPES.index(who)
        events.append(Event(who, what, None, line, memory, region, addresses(region)))
    return events


def expected_of(events):
    finished, issued, done = defaultdict(frozenset), defaultdict(frozenset), defaultdict(frozenset)
    for event in events:
        who = event.who
        if event.what == "acquire":
            finished[who] |= event.source.finished
            issued[who] |= event.source.issued
        elif event.what == "barrier":
            finished[who] |= done[who]
            issued[who] |= done[who]
        event.finished = finished[who] | done[who] if event.what == "release" else finished[who]
        event.issued = issued[who] | done[who] if event.what in ("release", "issue") else issued[who]
        if event.region:
            done[who] |= {event}
    found = set()
    for a, b in combinations([event for event in events if event.region], 2):
        if a.memory != b.memory or a.what == b.what != "write" or a in b.finished or not a.touched & b.touched:
            continue
        if a.who != b.who:
            found.add(("scalar-order" if a in b.issued else "race", frozenset((a.line, b.line))))
        elif "read" not in (a.what, b.what) and a.who[1] not in ("S", "V"):
            found.add(("pipe-overlap", frozenset((a.line, b.line))))
    return found


def interleave(events, rng):
    queues, ran = defaultdict(list), {None}
    for event in reversed(events):
        queues[event.who].append(event)
    while ready := [queue for queue in queues.values() if queue and queue[-1].source in ran]:
        queue = rng.choice(ready)
        while queue and queue[-1].source in ran:
            ran.add(queue[-1])
            yield queue.pop()


def run(events):
    bench, clocks, value = Bench(size=SIZE), {}, 0
    for event in events:
        agent = bench.agent(*event.who)
        if event.what in ("release", "issue"):
            clocks[event] = agent.release() if event.what == "release" else agent.issued()
        elif event.what == "acquire":
            agent.acquire(clocks[event.source])
        elif event.what == "barrier":
            agent.barrier()
        elif event.what == "read":
            bench.read(agent, event.line, getattr(bench, event.memory), event.region)
        else:
            value += 1
            bench.write(agent, event.line, getattr(bench, event.memory), event.region, value, event.what == "add")
    found = [(kind, frozenset(lines)) for kind, *lines in bench.found()]
    assert len(found) == len(set(found))
    return set(found)


def without_lesser(found):
    """Two lines that race may or may not draw `scalar-order` too, for other iterations."""
    return {(kind, lines) for kind, lines in found if kind != "scalar-order" or ("race", lines) not in found}


@pytest.mark.parametrize("seed", range(6))
def test_findings_match_the_model_in_any_interleaving(seed):
    rng, kinds = random.Random(seed), set()
    for _ in range(20):
        events = random_program(rng)
        expected = expected_of(events)
        kinds |= {kind for kind, _ in expected}
        for order in (events, interleave(events, rng), interleave(events, rng)):
            found = run(order)
            assert found <= expected
            assert without_lesser(found) == without_lesser(expected)
    assert kinds == {"race", "pipe-overlap", "scalar-order"}
