import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.planning import TILE, VECTOR_FUNCTION, Planned

from pypto_ir import KernelError


def tiles(names):
    return "".join(f"{name} = pl.make_tile(kind())\n" for name in names)


def overflow(planned):
    """The message, and the notes on the tiles that it lists."""
    with pytest.raises(KernelError) as caught:
        planned.addresses()
    (finding,) = caught.value.findings
    return finding.message, {place.note: place.text().strip() for place in finding.locations if place.note}


AROUND_A_LOOP = f"""{tiles("kst")}
get(k, x, 0); get(s, x, 1)
for i in pl.range(n):
    pl.add(s, s, k); get(t, x, i); pl.add(s, s, t)
put(y, 0, s)
"""


def test_a_tile_that_a_loop_reads_lives_through_its_back_edge():
    planned = Planned(AROUND_A_LOOP, room=3)
    assert_array_equal(planned.run(3)[0], planned.x[1] + 3 * planned.x[0] + planned.x[:3].sum(0))


def test_an_overflow_lists_the_live_tiles_with_sizes_and_lines():
    message, notes = overflow(Planned(tiles("u") + "get(u, x, 0); put(y, 1, u)\n" + AROUND_A_LOOP, room=2))
    assert f"take {3 * TILE} bytes" in message and f"leave {2 * TILE} of Vec" in message
    listed = {note: line for note, line in notes.items() if "ballast" not in note}
    assert listed == {f"`{name}`: {TILE} bytes": tiles(name).strip() for name in "kst"}


def test_both_sources_of_a_choice_live_as_long_as_it():
    body = f"{tiles('abtd')}get(a, x, 0); get(b, x, 1)\nr = a if n > 0 else b\n"
    planned = Planned(body + "get(t, x, 2); pl.add(d, r, t); put(y, 0, d)", room=3)
    placed = planned.addresses()
    assert sorted(placed["a"] + placed["b"] + placed["t"]) == [0, 1, 2]
    for n in (0, 1):
        assert_array_equal(planned.run(n)[0], planned.x[1 - n] + planned.x[2])


STAGES = f"""{tiles("aebf")}
get(a, x, 0); pl.neg(e, a); put(y, 0, e)
get(b, x, 1); pl.neg(f, b); put(y, 1, f)
"""


@pytest.mark.parametrize("room", [4, 3, 2, 1])
def test_space_is_reused_only_as_far_as_needed(room):
    planned = Planned(STAGES, room=room)
    assert len({slots[0] for slots in planned.addresses().values()}) == room
    assert_array_equal(planned.run()[:2], -planned.x[:2])


def test_reuse_within_one_pipe_is_preferred():
    body = f"{tiles('apqrz')}get(a, x, 0); pl.neg(p, a); pl.abs(q, p); pl.neg(r, q); pl.add(z, r, r); put(y, 0, z)"
    placed = Planned(body, room=4).addresses()
    assert placed["p"] == placed["r"]


def test_freed_space_is_subdivided():
    body = f"big = pl.make_tile(kind(2 * R))\n{tiles('pq')}get(big, x, 0); put(y, 0, big)\n"
    planned = Planned(body + "get(p, x, 2); get(q, x, 3); pl.add(p, p, q); put(y, 2, p)", room=2)
    assert_array_equal(planned.run()[:3], [*planned.x[:2], planned.x[2] + planned.x[3]])


def test_tiles_and_slots_go_around_fixed_ones_aligned():
    fixed = f"fixed = pl.make_tile(kind(), addr={TILE + 64})\n"
    odd = "odd = pl.make_tile(kind(1, cols=3))\n"
    placed = Planned(f"{fixed}{odd}g = pl.make_tile_group(type=kind(), depth=2)").addresses()
    assert [address * TILE for address in placed["odd"] + placed["g"]] == [0, 32, 2 * TILE + 64]


@pytest.mark.parametrize(
    "write",
    [
        "pl.set_validshape(a, [1, C]); pl.abs(a, k); pl.set_validshape(a, [R, C])",
        "pl.set_validshape(a, [n, C]); pl.abs(a, k); pl.set_validshape(a, [n + 1, C])",
        "pl.abs(a[0:1, :], k)",
        "pl.abs(pl.reinterpret(a, shape=[1, C]), k)",
        "pl.setval(a, 0, 1.0)",
        "first_row(a, k)",
        "if n > 0:\n    pl.abs(a, k)",
        "for i in pl.range(n):\n    pl.abs(a, k)",
        "for i in pl.range(2):\n    if n > 0:\n        break\n    pl.abs(a, k)",
    ],
)
def test_a_partial_or_uncertain_write_keeps_a_tile_alive(write):
    body = f"{tiles('akt')}get(k, x, 0); get(a, x, 1); get(t, x, 2); put(y, 1, t)\n{{}}\nput(y, 0, a); put(y, 2, k)"
    assert len(Planned(body.format("pl.abs(a, k)"), room=2).addresses()) == 3
    assert f"take {3 * TILE} bytes" in overflow(Planned(body.format(write), room=2, functions=VECTOR_FUNCTION))[0]


def test_a_result_takes_a_dying_operands_place_only_when_needed():
    body = f"{tiles('abcd')}get(a, x, 0); get(b, x, 1); pl.sub(c, a, b); pl.mul(d, c, 2.0); put(y, 0, d)"
    placed = Planned(body, room=3).addresses()
    assert placed["c"] not in (placed["a"], placed["b"], placed["d"])
    planned = Planned(body, room=2)
    assert_array_equal(planned.run()[0], 2 * (planned.x[0] - planned.x[1]))
    assert "live here" in overflow(Planned(body.replace("pl.sub(c, a, b)", "pl.partadd(c, a, b)"), room=2))[0]


@pytest.mark.parametrize("n", [0, 1, 2, 5])
@pytest.mark.parametrize("buffers", [1, 2])
def test_a_tile_made_in_a_loop_is_a_new_one_on_each_trip(n, buffers):
    body = f"""{tiles("ab")}
get(a, x, 0); get(b, x, 1)
for i in pl.range(n):
    new = pl.make_tile(kind())
    get(new, x, i + 2); put(y, i, a)
    a, b = b, new
put(y, n, a)
"""
    planned = Planned(body, multi_buffer=buffers)
    assert_array_equal(planned.run(n)[: n + 1], planned.x[: n + 1])


def test_a_tile_that_outlives_any_number_of_trips_is_refused():
    body = f"""{tiles("b")}get(b, x, 0)
for i in pl.range(n):
    new = pl.make_tile(kind())
    get(new, x, i)
    if i == 3:
        b = new
put(y, 0, b)
"""
    assert "made before the loop" in overflow(Planned(body))[0]


def test_the_authors_sync_does_not_cover_reuse_across_pipes():
    message, notes = overflow(Planned(STAGES, room=3, auto_sync=False))
    assert "auto_sync=True" in message and len(notes) == 5


def test_tiles_that_only_v_touches_are_reused_under_the_authors_sync():
    body = f"""{tiles("pqs")}
pl.expands(p, 1.0); pl.add(s, p, p); pl.expands(q, 5.0); pl.add(s, s, q)
pl.system.sync_src(set_pipe=Pipe.V, wait_pipe=Pipe.MTE3, event_id=0)
pl.system.sync_dst(set_pipe=Pipe.V, wait_pipe=Pipe.MTE3, event_id=0)
put(y, 0, s)
"""
    assert (Planned(body, room=2, auto_sync=False).run()[0] == 7).all()


HYBRID = f"""{tiles(["shared", "own"])}
with pl.section_vector():
    get(own, x, 0); put(y, 2 + pl.get_subblock_idx(), own)
with pl.section_cube():
    a = pl.make_tile(kind(R, Space.Mat)); b = pl.make_tile(kind(C, Space.Mat))
    left = pl.make_tile(kind(R, Space.Left)); right = pl.make_tile(kind(C, Space.Right))
    acc = pl.make_tile(kind(R, Space.Acc))
    get(a, x, 0); get(b, x, 1); pl.move(left, a); pl.move(right, b); pl.matmul(acc, left, right)
    pl.move(shared, acc)
    pl.system.set_cross_core(pipe=Pipe.FIX, event_id=0)
with pl.section_vector():
    pl.system.wait_cross_core(pipe=Pipe.MTE3, event_id=0)
    if pl.get_subblock_idx() == 0:
        put(y, 0, shared)
"""


@pytest.mark.parametrize("sync", ["complete", "replace"])
def test_a_shared_tile_has_one_address_on_both_cores(sync):
    planned = Planned(HYBRID, room=2, section=None)
    assert_array_equal(planned.run(sync=sync)[0], planned.x[0] @ np.vstack(planned.x[1:5]))


def test_a_shared_tile_takes_no_dead_tiles_place_since_the_other_core_may_be_early():
    _, notes = overflow(Planned(HYBRID, room=1, section=None))
    assert f"`shared`: {TILE} bytes, shared by the cube and vector cores" in notes
