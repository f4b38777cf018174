"""Intersections and the histories' grids, against sets of addresses."""

import random
from itertools import combinations

import numpy as np
from support.checks import Bench
from support.regions import addresses, random_region

from pypto_ir.sim.arena import Arena
from pypto_ir.sim.checks.geometry import Runs, any_within, bytes_in, covers
from pypto_ir.sim.engine.shapes import overlap
from pypto_ir.target import Core


def test_intersections_are_exact():
    rng, arena = random.Random(1), Arena()
    memory = np.arange(200, dtype=np.uint8)
    for _ in range(2000):
        a, b, c = (random_region(rng, 200) for _ in range(3))
        shared = addresses(a) & addresses(b)
        assert overlap(arena.shape(*a[1:]), arena.shape(*b[1:]), b.start - a.start) == bool(shared)
        runs = Runs.of(a) & Runs.of(b)
        assert [byte for run in zip(*runs, strict=True) for byte in range(*run)] == sorted(shared)
        assert covers(c, a, b) == (shared <= addresses(c))
        view = bytes_in(memory, a)
        assert set(view.ravel().tolist()) == addresses(a)
        assert any_within(a, view % 3 == 0, b) == any(byte % 3 == 0 for byte in shared)


def test_a_history_misses_no_overlap():
    """Each write is made by a line and a pipe of its own, so every pair that shares a byte is a race."""
    rng, cores = random.Random(2), [(f"Vec {core}", Core.vector, core) for core in range(120)]
    bench, regions = Bench(cores, size=20_000), [random_region(rng, 20_000) for _ in cores]
    for core, region in enumerate(regions):
        bench.write(bench.agent(core, "MTE3"), core + 1, bench.gm, region, value=core + 1)
    touched = list(map(addresses, regions))
    expected = {(a + 1, b + 1) for a, b in combinations(range(len(cores)), 2) if touched[a] & touched[b]}
    assert len(expected) > 20
    assert {tuple(sorted(lines)) for _, *lines in bench.found()} == expected
