"""Inserted signals let the cores overlap as hand-written ones do. A line that starts with `!` is the expert's."""

import re

import numpy as np
import pytest
from support.hybrids import Hybrid
from support.repository import example_source
from support.sources import define

import pypto_ir

DOUBLE_BUFFERED = """
    with pl.section_vector():
        pass
        !set(V, 1); set(V, 1)
    for i in pl.range(n):
        with pl.section_cube():
            acc = product(cube, a, i)
            !wait(FIX, 1)
            pl.move(us.next(), acc, acc_to_vec_mode=SPLIT)
            !set(FIX, 0)
        with pl.section_vector():
            d = ds.next()
            !wait(V, 0)
            pl.relu(d, us.next())
            for _ in pl.range(4):
                pl.add(d, d, us.current())
            !set(V, 1)
            pl.store(out, d, [i * N + row, 0])
    with pl.section_cube():
        pass
        !wait(FIX, 1); wait(FIX, 1)
"""

# The shape of flash attention: scores through UB, weights through L1, their product through UB, in two rounds.
STAGED = """
    with pl.section_vector():
        pass
        !set(V, 1); set(V, 1); set(V, 5); set(V, 5)
    with pl.section_cube():
        pass
        !set(MTE1, 3); set(MTE1, 3)
    for _ in pl.range(2):
        for i in pl.range(n + 2):
            with pl.section_cube():
                if i < n:
                    acc = product(cube, a, i)
                    !wait(FIX, 1)
                    pl.move(us[[i]], acc, acc_to_vec_mode=SPLIT)
                    !set(FIX, 0)
                if i > 1:
                    left, acc = lefts.next(), accs.next()
                    !wait(MTE1, 2)
                    pl.move(left, ps[[i]])
                    !set(MTE1, 3)
                    pl.matmul(acc, left, right)
                    !wait(FIX, 5)
                    pl.move(vs[[i]], acc, acc_to_vec_mode=SPLIT)
                    !set(FIX, 4)
            with pl.section_vector():
                if i > 0 and i <= n:
                    d, fractal = ds.next(), fractals.next()
                    !wait(V, 0)
                    pl.relu(d, us[[i - 1]])
                    !set(V, 1)
                    for _k in pl.range(8):
                        pl.add(d, d, 1.0)
                    pl.move(fractal, d)
                    !wait(MTE3, 3)
                    pl.insert(ps[[i - 1]], fractal, [row, 0])
                    !set(MTE3, 2)
                if i > 1:
                    !wait(V, 4)
                    pl.add(s, s, vs[[i]])
                    !set(V, 5)
    with pl.section_vector():
        pl.store(out, s, [row, 0])
        !wait(MTE3, 3); wait(MTE3, 3)
    with pl.section_cube():
        pass
        !wait(FIX, 1); wait(FIX, 1); wait(FIX, 5); wait(FIX, 5)
"""


def automatic_and_expert(text):
    spelled = re.sub(r"\b(set|wait)\((\w+), (\d)\)", r"pl.system.\1_cross_core(pipe=Pipe.\2, event_id=\3)", text)
    return Hybrid(re.sub(r" *!.*\n", "", text)), Hybrid(spelled.replace("!", ""))


def test_the_cube_core_runs_a_trip_ahead():
    pair = automatic, expert = automatic_and_expert(DOUBLE_BUFFERED)
    for hybrid in pair:
        products = hybrid.a @ hybrid.b
        np.testing.assert_array_equal(hybrid.run(24)[:24], (np.maximum(products, 0) + 4 * products)[:24])
    assert automatic.report.cycles <= 1.05 * expert.report.cycles
    assert len(automatic.signals()) == 2


@pytest.mark.parametrize("slot", [".next()", r"[(\1) % 2]"], ids=["cursors", "remainders"])
def test_pipelined_stages_overlap(slot):
    pair = automatic, expert = automatic_and_expert(re.sub(r"\[\[(.*?)\]\]", slot, STAGED))
    for n in (0, 1, 2, 3, 7, 16):
        for hybrid in pair if n == 16 else [automatic]:
            expected = 2 * ((np.maximum(hybrid.a[:n] @ hybrid.b, 0) + 8) @ hybrid.b).sum(0)
            np.testing.assert_array_equal(hybrid.run(n)[0], expected)
    assert automatic.report.cycles <= 1.05 * expert.report.cycles


def test_flash_attention_keeps_up_with_its_hand_sync():
    """Its second cube stage moves the values before it needs the weights, so that wait must lie inside the branch."""
    example = define(example_source("flash_attention.py"))
    q, k, v = np.random.default_rng(0).standard_normal((3, 15 * 128, 128)).astype(np.float16)
    cycles = []
    for auto_sync in (False, True):
        out = np.zeros_like(q[:256])
        with pypto_ir.options(checks="strict"):
            cycles.append(example["build"](auto_sync)[None, 1](q[:256], k, v, out).cycles)
        np.testing.assert_allclose(out, example["reference"](q[:256], k, v), atol=3e-3)
    assert cycles[1] <= 1.05 * cycles[0]


def test_a_lag_above_four_through_a_ring_in_gm():
    automatic, expert = automatic_and_expert("""
        with pl.section_vector():
            pass
            !set(MTE2, 1); set(MTE2, 1); set(MTE2, 1); set(MTE2, 1); set(MTE2, 1); set(MTE2, 1); set(MTE2, 1)
        for i in pl.range(n + 5):
            if i < n:
                with pl.section_cube():
                    acc = product(cube, a, i)
                    !wait(FIX, 1)
                    pl.store(w, acc, [i % 7 * N, 0])
                    !set(FIX, 0)
            if i >= 5:
                with pl.section_vector():
                    d = ds.next()
                    !wait(MTE2, 0)
                    pl.load(d, w, [(i - 5) % 7 * N + row, 0])
                    !set(MTE2, 1)
                    pl.store(out, d, [(i - 5) * N + row, 0])
        with pl.section_cube():
            pass
            !wait(FIX, 1); wait(FIX, 1); wait(FIX, 1); wait(FIX, 1); wait(FIX, 1); wait(FIX, 1); wait(FIX, 1)
    """)
    for hybrid in (automatic, expert):
        np.testing.assert_array_equal(hybrid.run(24)[:24], hybrid.a[:24] @ hybrid.b)
    assert automatic.report.cycles <= 1.05 * expert.report.cycles


def test_a_lag_that_restarts_with_an_outer_loop_keeps_its_lead():
    body = """
        for j in pl.range({}):
            for i in pl.range(n + 3):
                if i < n:
                    with pl.section_cube():
                        pl.store(w, product(cube, a, i), [i % 5 * N, 0])
                if i >= 3:
                    with pl.section_vector():
                        d = ds.next()
                        pl.load(d, w, [(i - 3) % 5 * N + row, 0])
                        pl.store(out, d, [(i - 3) * N + row, 0])
    """
    once, twice = Hybrid(body.format(1)), Hybrid(body.format(2))
    for hybrid in (once, twice):
        np.testing.assert_array_equal(hybrid.run(16)[:16], hybrid.a[:16] @ hybrid.b)
    assert twice.report.cycles <= 2.02 * once.report.cycles
