"""Clocks keep only a range of slots. They must hold what plain vector clocks would."""

import random

import numpy as np
import pytest
from support.checks import Bench

from pypto_ir.target import Core


@pytest.mark.parametrize("cores", [1, 12])
def test_random_hand_overs(cores):
    rng, bench = random.Random(cores), Bench([(f"Vec {core}", Core.vector, core) for core in range(cores)])
    agents = [bench.agent(core, pipe) for core in range(cores) for pipe in ("V", "MTE2", "MTE3")]
    slots = max(agent.slot for agent in agents) + 1
    expected, released = np.zeros((slots, slots), np.int64), []
    for _ in range(500):
        source, sink = rng.choice(agents), rng.choice(agents)
        published = expected[source.slot].copy()
        published[source.slot] = source.mark().time
        released.append((source.release(), published))
        clock, published = rng.choice([released[-1], rng.choice(released)])
        sink.acquire(clock)
        expected[sink.slot] = np.maximum(expected[sink.slot], published)
    for agent in agents:
        assert [agent.known(slot) for slot in range(slots)] == expected[agent.slot].tolist()
