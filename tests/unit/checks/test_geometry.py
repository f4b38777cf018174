"""Intersections and the spatial index, against sets of addresses."""

import random

import numpy as np
from support.regions import addresses, random_region

from pypto_ir.sim.checks.geometry import Runs, any_within, bytes_in, covers, overlap
from pypto_ir.sim.checks.spatial import SpatialIndex
from pypto_ir.sim.memory import Region


def test_intersections_are_exact():
    rng = random.Random(1)
    memory = np.arange(200, dtype=np.uint8)
    for _ in range(2000):
        a, b, c = (random_region(rng, 200) for _ in range(3))
        shared = addresses(a) & addresses(b)
        assert overlap(a, b) == bool(shared)
        runs = Runs.of(a) & Runs.of(b)
        assert [byte for run in zip(*runs, strict=True) for byte in range(*run)] == sorted(shared)
        assert covers(c, a, b) == (shared <= addresses(c))
        view = bytes_in(memory, a)
        assert set(view.ravel().tolist()) == addresses(a)
        assert any_within(a, view % 3 == 0, b) == any(byte % 3 == 0 for byte in shared)


def test_index_misses_no_overlap():
    rng = random.Random(2)
    index, held = SpatialIndex(), []
    for number in range(400):
        region = random_region(rng, 3000)
        touched = addresses(region)
        assert {item for item, other in held if other & touched} <= set(index.near(region))
        index.add(region, number)
        held.append((number, touched))


def test_index_tells_interleaved_windows_apart():
    pitch, index = 4096 * 4, SpatialIndex()
    windows = [
        Region(row * 64 * pitch + column * 512, 512, ((64, pitch),)) for row in range(64) for column in range(32)
    ]
    for window in windows:
        index.add(window, window)
    assert all(list(index.near(window)) == [window] for window in windows)
