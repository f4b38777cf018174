"""The screen and deferred times give the findings that full histories would, in the same words and order."""

import random

import pytest
from support.checks import Bench
from support.regions import random_region

from pypto_ir.sim.checks import screen
from pypto_ir.sim.checks.history import History
from pypto_ir.sim.checks.screen import Screen
from pypto_ir.sim.memory import Buffer, Region

SIZE, STEPS = 256, 60
PIPES = ["V", "MTE2", "MTE3"]


def follow(agent, *others):
    for other in others:
        agent.acquire(other.release())


def play(seed):
    """A few lines recur on one core, nearly always in order. Returns the findings, and how many steps were screened."""
    rng, bench, screened = random.Random(seed), Bench(size=SIZE), 0
    regions = [region for _ in range(8) if (region := random_region(rng, SIZE)).nbytes > 8]
    regions += [Region(0, run) for run in range(16, 128, 16)] * (seed % 2)
    agents = [bench.agent(1, pipe) for pipe in PIPES]
    lines = [(line, rng.choice(agents), rng.random() < 0.5, rng.random() < 0.3) for line in range(2, 9)]
    if seed % 5:
        bench.write(agents[1], 1, bench.ub, Region(0, SIZE))
    for step in range(1, STEPS):
        line, agent, writes, in_order = rng.choice(lines)
        if rng.random() < 0.01:
            agent = bench.agent(0, "FIX")
        care = 1 if step < seed % STEPS else 0.6
        follow(agent, *(other for other in agents if rng.random() < care))
        if writes:
            bench.write(agent, line, bench.ub, rng.choice(regions), step, order=step, in_order=in_order)
        else:
            bench.read(agent, line, bench.ub, rng.choice(regions), order=step, in_order=in_order)
        screened += type(bench.ub.history) is Screen
    bench.found()
    return bench.findings, screened


@pytest.mark.parametrize("most_spots", [256, 12])
def test_findings_are_those_of_full_histories(most_spots, monkeypatch):
    monkeypatch.setattr(screen, "_MOST_SPOTS", most_spots)
    fast = [play(seed) for seed in range(120)]
    monkeypatch.setattr(Screen, "cover", lambda *_: False)
    for seed, (findings, _) in enumerate(fast):
        assert play(seed) == (findings, 0)
    assert sum(screened for _, screened in fast) > 1000
    assert {it.kind for findings, _ in fast for it in findings} == {"race", "pipe-overlap", "uninitialised"}


def test_too_many_regions_lift_the_screen_and_lose_nothing():
    bench = Bench(size=16 * 300)
    for at in range(300):
        assert (type(bench.ub.history) is Screen) == (0 < at <= 256)
        bench.write(bench.agent(1, "V"), 1, bench.ub, Region(16 * at, 16))
    bench.read(bench.agent(1, "MTE3"), 2, bench.ub, Region(32, 16))
    assert bench.found() == [("race", 1, 2)]


def test_a_tile_counts_as_written_if_the_screen_cleared_a_part_of_it():
    bench = Bench()
    vector = bench.agent(1, "V")
    bench.write(vector, 1, bench.ub, Region(0, 32))
    bench.begin(vector, 2)
    for start in (0, 64):
        vector.reading(bench.ub, Region(start, 32), "x")
    vector.end()
    bench.read(vector, 3, bench.ub, Region(64, 32))
    assert bench.found() == [("uninitialised", 3)]


def test_a_write_between_the_rows_of_a_read_does_not_initialise_it():
    bench = Bench()
    bench.write(bench.agent(1, "V"), 1, bench.ub, Region(0, 16, ((4, 32),)))
    bench.read(bench.agent(1, "V"), 2, bench.ub, Region(16, 16, ((4, 32),)))
    assert bench.found() == [("uninitialised", 2)]


def test_a_cube_core_keeps_two_ubs_apart():
    bench = Bench()
    other = Buffer(bench.ub.space, "UB of Vec 1", bench.ub.data.copy())
    for line, ub in enumerate((bench.ub, other), 1):
        bench.write(bench.agent(0, "FIX"), line, ub, Region(0, 32))
    bench.read(bench.agent(2, "V"), 3, other, Region(0, 32))
    assert bench.found() == [("race", 2, 3)]


def test_a_race_with_tiled_stores_names_the_core_that_stored_first():
    bench = Bench()
    bench.write(bench.agent(2, "MTE3"), 1, bench.gm, Region(32, 32), order=9)
    bench.write(bench.agent(1, "MTE3"), 1, bench.gm, Region(0, 32), order=1)
    assert type(bench.gm.history) is History
    assert bench.gm.history.deferred
    bench.read(bench.agent(3, "MTE2"), 2, bench.gm, Region(0, 64))
    assert bench.found() == [("race", 1, 2)]
    assert "MTE3 of Vec 1" in bench.findings[0].message
