"""A planned tile has bounds, and holds nothing when its life begins."""

import numpy as np
import pytest
from support.planning import COLS, ROWS, TILE, Planned
from xdsl.context import Context

import pypto_ir
from pypto_ir.passes.legalize_kernel import LegalizeKernelPass
from pypto_ir.passes.plan_memory import PlanMemoryPass

# Each adds `n` rows of `small`, which has 8, to `big`.
WAYS_TO_THE_TILE = {
    "itself": "small = pl.make_tile(kind(8))",
    "slice": "small = pl.make_tile(kind())[8:16, :]",
    "run-time slice": "small = pl.make_tile(kind())[x.shape[1] // 8 + n - n : 16, :]",
    "slot": "small = pl.make_tile_group(kind(8), depth=2)[n % 2]",
    "choice": "small = pl.make_tile(kind(8), size=4096)\nif n > 0:\n    small = pl.make_tile(kind(8))",
    "carried": "small = pl.make_tile(kind(8))\nfor i in pl.range(n):\n    small = pl.make_tile(kind(8))",
}
ADD = """
big = pl.make_tile(kind())
get(big, x, 0)
get(small, x, 1)
pl.set_validshape(big, [n, C])
pl.add(big, big, small)
put(y, 0, big)
"""


@pytest.mark.parametrize("way", WAYS_TO_THE_TILE)
def test_an_op_may_reach_the_end_of_a_planned_tile_but_not_pass_it(way):
    planned = Planned(WAYS_TO_THE_TILE[way] + ADD)
    assert (planned.run(8)[0, :8] == planned.x[0, :8] + planned.x[1, :8]).all()
    with pytest.raises(pypto_ir.KernelError, match=r"out-of-bounds: tile `small` has \d+ bytes, but is accessed"):
        planned.run(9)


def test_a_tile_with_an_address_or_reserved_bytes_may_be_overrun():
    for stated, is_unwritten in (("addr=0", False), (f"size={TILE}", True)):
        planned = Planned(f"small = pl.make_tile(kind(8), {stated})" + ADD)
        assert (planned.run(9, stores_undefined=is_unwritten)[0, :8] == planned.x[0, :8] + planned.x[1, :8]).all()


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("pl.set_validshape(big, [8, C])\npl.neg(big, small)", "pl.set_validshape(big, [9, C])\npl.neg(big, small)"),
        ("pl.setval(small, 8 * C - 1, 1.0)", "pl.setval(small, 8 * C, 1.0)"),
    ],
)
def test_what_constants_show_is_refused_by_the_planner(right, wrong):
    def plan(lines):
        module = Planned(f"small, big = pl.make_tile(kind(8)), pl.make_tile(kind())\n{lines}").kernel.to_ir()
        for stage in (LegalizeKernelPass(), PlanMemoryPass()):
            stage.apply(Context(), module)

    plan(right)
    with pytest.raises(pypto_ir.KernelError, match="out-of-bounds: tile `small` has 2048 bytes"):
        plan(wrong)


SHRINKING = """
{before}
for i in pl.range(4):
    {inside}
    pl.set_validshape(t, [R - i, C])
    get(t, x, i)
    pl.set_validshape(t, [R, C])
    put(y, i, t)
"""


@pytest.mark.parametrize("buffers", [1, 2])
def test_a_tile_made_in_a_loop_holds_nothing_from_an_earlier_trip(buffers):
    planned = Planned(SHRINKING.format(before="", inside="t = pl.make_tile(kind())"), multi_buffer=buffers)
    y = planned.run(stores_undefined=True)
    for i in range(4):
        assert (y[i, : ROWS - i] == planned.x[i, : ROWS - i]).all()
        assert np.isnan(y[i, ROWS - i :]).all()


def test_a_tile_made_before_the_loop_keeps_its_rows_and_takes_as_long():
    kept = Planned(SHRINKING.format(before="t = pl.make_tile(kind())", inside="pass"))
    fresh = Planned(SHRINKING.format(before="", inside="t = pl.make_tile(kind())"))
    assert (kept.run()[3, ROWS - 1] == kept.x[0, ROWS - 1]).all()
    fresh.run(stores_undefined=True)
    assert fresh.report.cycles == kept.report.cycles


def test_a_tile_does_not_inherit_the_bytes_of_one_whose_space_it_takes():
    body = """
    first, second = pl.make_tile(kind()), pl.make_tile(kind())
    get(first, x, 0)
    put(y, 0, first)
    get(second[0:1, :], x, 1)
    put(y, 1, second)
    """
    planned = Planned(body, room=1)
    y = planned.run(stores_undefined=True)
    assert (y[0] == planned.x[0]).all() and (y[1, 0] == planned.x[1, 0]).all()
    assert np.isnan(y[1, 1:]).sum() == (ROWS - 1) * COLS


def test_the_refill_spares_what_another_pipe_wrote_first():
    body = """
    t = pl.make_tile(kind())
    slow = pl.make_tile(kind())
    for i in pl.range(8):
        pl.expands(slow, 0.0)
    pl.expands(t[0:8, :], 1.0)
    get(t[8:16, :], x, 0)
    pl.system.bar_all()
    put(y, 0, t)
    """
    for delayed in (body, body.replace("pl.range(8)", "pl.range(200)")):
        planned = Planned(delayed, auto_sync=False)
        assert (planned.run()[0] == np.vstack([np.ones((8, COLS)), planned.x[0, :8]])).all()
