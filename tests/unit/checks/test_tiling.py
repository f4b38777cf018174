"""Stores that follow a grid are recorded late. No overlap may slip through meanwhile."""

import random
from itertools import starmap

import pytest
from support.checks import Bench
from support.regions import addresses

from pypto_ir.sim.checks.tiling import Tiling
from pypto_ir.sim.memory import Region

PITCH = 24


def window(row, column, rows, columns):
    return Region.of(row * PITCH + column, columns, [(rows, PITCH)])


@pytest.mark.parametrize("seed", range(30))
def test_claimed_regions_are_disjoint(seed):
    rng = random.Random(seed)
    regions = [window(*(rng.randrange(*bounds) for bounds in [(9,), (PITCH,), (1, 4), (1, 9)])) for _ in range(3000)]
    tiling = Tiling(regions[0])
    claimed = [addresses(region) for region in regions if tiling.claim(*region)]
    assert len(claimed) > 1
    assert len(set().union(*claimed)) == sum(map(len, claimed))


def test_whole_tiles_and_tails_are_claimed_once_in_any_order():
    tiles = [
        window(row, column, min(3, 8 - row), min(5, PITCH - column)) for row in (3, 0, 6) for column in range(0, 24, 5)
    ]
    tiling = Tiling(tiles[0])
    assert all(starmap(tiling.claim, tiles))
    assert not any(starmap(tiling.claim, tiles))


@pytest.mark.parametrize("late", [window(2, 8, 2, 8), window(3, 15, 1, 1), window(1, 12, 2, 2)])
def test_a_read_races_with_a_tiled_store(late):
    bench = Bench()
    for line, (row, column) in enumerate([(0, 0), (2, 8), (2, 16)], 1):
        bench.write(bench.agent(1, "MTE3"), line, bench.gm, window(row, column, 2, 8), value=line)
    bench.read(bench.agent(3, "MTE2"), 9, bench.gm, late)
    assert bench.found() == [("race", 2, 9)]
