"""Clocks start as dicts and may become arrays. Either way they must hold what plain vector clocks would."""

import random

import numpy as np
import pytest

from pypto_ir.sim.checks.clocks import CoreInfo, PipeClock
from pypto_ir.target import Core, Pipe


@pytest.mark.parametrize(("pipes", "forms"), [(6, {dict}), (60, {dict, np.ndarray})])
def test_random_hand_overs(pipes, forms):
    rng, core = random.Random(pipes), CoreInfo("Vec 0", Core.vector, 0)
    timelines = [PipeClock(core, Pipe.V, slot, slot, pipes) for slot in range(pipes)]
    expected = np.zeros((pipes, pipes), np.int64)
    released = []
    for _ in range(1000):
        source, sink = rng.choice(timelines), rng.choice(timelines)
        published = expected[source.slot].copy()
        published[source.slot] = source.mark().time
        released.append((source.release(), published))
        # Often an old one, which must not have changed since, and may be in the other form.
        clock, published = rng.choice([released[-1], rng.choice(released)])
        sink.acquire(clock)
        expected[sink.slot] = np.maximum(expected[sink.slot], published)
        heard = np.flatnonzero(expected[sink.slot]).tolist()  # asking about the others would add them to the dict
        assert [sink.known[slot] for slot in heard] == expected[sink.slot, heard].tolist()
    assert {type(clock) for clock, _ in released} == forms
    assert [[timeline.known[slot] for slot in range(pipes)] for timeline in timelines] == expected.tolist()
