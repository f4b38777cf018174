"""What an op leaves of a tile survives it, though other tiles would fit in that space meanwhile."""

import numpy as np
import pytest
from support.planning import COLS, ROWS, Planned

from pypto_ir import KernelError

R, C = 8, 24
TILES = """
d = pl.make_tile(pl.TileType(shape=[R, C], dtype=pl.DT_FP32, pad=pl.TilePad.zero))
s = pl.make_tile(kind())
t = pl.make_tile(kind())
u = pl.make_tile(kind())
get(d, x, 0); get(s, x, 1); get(t, x, 2); put(y, 1, t); get(u, x, 3); put(y, 2, u)
"""
PART = np.s_[:R, :C]
CASES = {
    # The tiles that get a valid shape, the call, the cells that it writes, and their values.
    "row_max": ("s", "pl.row_max(d, s, u)", np.s_[:R, :1], lambda s: s[PART].max(1, keepdims=True)),
    "col_sum": ("s", "pl.col_sum(d, s, u)", np.s_[:1, :C], lambda s: s[PART].sum(0)),
    "row_expand": ("d", "pl.row_expand(d, s)", PART, lambda s: s[:R, :1]),
    "col_expand": ("d", "pl.col_expand(d, s)", PART, lambda s: s[:1, :C]),
    "row_expand_mul": (
        "d",
        "pl.row_expand_mul(d, s[0:8, 0:24], pl.reinterpret(s, shape=[16, 8], dtype=pl.DT_FP32))",
        PART,
        lambda s: s[PART] * np.tile(s.reshape(-1, 8)[:R], C // 8),
    ),
    "col_expand_sub": ("d", "pl.col_expand_sub(d, s, s)", PART, lambda s: s[PART] - s[:1, :C]),
    "fillpad": ("s", "pl.fillpad(d, s)", np.s_[:], lambda s: np.pad(s[PART], ((0, ROWS - R), (0, COLS - C)))),
    "transpose": ("s", "pl.set_validshape(s, [8, 16]); pl.transpose(d, s)", np.s_[:16, :8], lambda s: s[:8, :16].T),
}


def around(call, limited, shape, room=3):
    limit, restore = (f"pl.set_validshape({limited}, {it})" for it in (shape, "[R, C]"))
    return Planned(f"{TILES}{limit}; {call}; {restore}; put(y, 0, d)", room=room)


@pytest.mark.parametrize("columns", [C, "n"])
@pytest.mark.parametrize("name", CASES)
def test_a_partial_write_keeps_the_rest(name, columns):
    limited, call, written, formula = CASES[name]
    planned = around(call, limited, f"[{R}, {columns}]")
    expected = planned.x[0].copy()
    expected[written] = formula(planned.x[1])
    np.testing.assert_array_equal(planned.run(C)[0], expected)
    placed = planned.addresses()
    assert name == "fillpad" or placed["d"] != placed["t"]


@pytest.mark.parametrize("name", ["row_expand", "col_expand_sub", "fillpad"])
def test_a_whole_write_frees_the_space_until_then(name):
    planned = around(CASES[name][1], "d", "[R, C]", room=2)
    s = planned.x[1]
    expected = {"row_expand": s[:, :1], "col_expand_sub": s - s[:1], "fillpad": s}[name]
    np.testing.assert_array_equal(planned.run()[0], np.broadcast_to(expected, s.shape))


@pytest.mark.parametrize("name", ["row_expand", "col_expand_sub", "transpose"])
def test_a_partial_write_does_not(name):
    limited, call, *_ = CASES[name]
    with pytest.raises(KernelError, match="bytes"):
        around(call, limited, f"[{R}, {C}]", room=2).addresses()


REDUCTION = """
d = pl.make_tile(kind(1)); t = pl.make_tile(kind()); s = pl.make_tile(kind()); u = pl.make_tile(kind())
get(d, x, 0)
get(s, x, 1); get(t, x, 2); get(u, x, 3); pl.add(s, s, t); pl.add(s, s, u)
pl.set_validshape(s, [{rows}, C]); pl.col_max(d, s, u); put(y, 0, d)
"""


def test_a_reduction_that_may_fold_nothing_keeps_its_output():
    planned = Planned(REDUCTION.format(rows="n"), room=3 + 1 / ROWS)
    np.testing.assert_array_equal(planned.run(0)[0, 0], planned.x[0, 0])
    with pytest.raises(KernelError, match="`d`"):
        Planned(REDUCTION.format(rows="n"), room=3).addresses()


def test_a_reduction_of_some_rows_replaces_its_output():
    planned = Planned(REDUCTION.format(rows=5), room=3)
    np.testing.assert_array_equal(planned.run()[0, 0], planned.x[1:4].sum(0)[:5].max(0))
