"""Hand-overs between the cores of a block, run under strict checks against NumPy."""

import numpy as np
import pytest
from support.hybrids import HALF, Hybrid, N
from xdsl.dialects import scf
from xdsl.rewriter import Rewriter

from pypto_ir import KernelError, embed, options
from pypto_ir.diagnostics import collect_remarks
from pypto_ir.dialects.locations import located
from pypto_ir.dialects.pipe import CrossCoreSyncMode
from pypto_ir.dialects.system.control import IfOp

TRIPS = (0, 1, 2, 3, 7, 8)
SAVE_SUM = """
        with pl.section_vector():
            pl.store(out, s, [row, 0])
"""


def assert_bands(hybrid, formula, trips=TRIPS):
    for n in trips:
        np.testing.assert_array_equal(hybrid.run(n)[:n], formula(hybrid.a[:n], hybrid.b))


def modes(hybrid):
    return {mode for mode, _ in hybrid.signals()}


def test_hand_off_through_gm_in_both_directions():
    hybrid = Hybrid("""
        for i in pl.range(n):
            with pl.section_cube():
                pl.store(w, product(cube, a, i), [0, 0])
            with pl.section_vector():
                pl.load(s, w, [row, 0])
                pl.relu(s, s)
                pl.store(w, s, [N + row, 0])
            with pl.section_cube():
                pl.store(out, product(cube, w, 1), [i * N, 0])
    """)
    assert_bands(hybrid, lambda a, b: np.maximum(a @ b, 0) @ b)
    assert modes(hybrid) == {CrossCoreSyncMode.INTRA_BLOCK}


def test_a_producer_does_not_overwrite_its_tile():
    hybrid = Hybrid(f"""
        for i in pl.range(n):
            with pl.section_cube():
                pl.move(u, product(cube, a, i), acc_to_vec_mode=SPLIT)
            with pl.section_vector():
                pl.add(s, s, u){SAVE_SUM}""")
    for n in (*TRIPS, 40):
        np.testing.assert_array_equal(hybrid.run(n)[0], (hybrid.a[:n] @ hybrid.b).sum(0))
    assert sorted(op.pipe for op in hybrid.signals().values()) == ["FIX", "V"]


def test_a_producer_with_room_for_every_trip_does_not_overflow_its_counter():
    hybrid = Hybrid("""
        for i in pl.range(n):
            with pl.section_cube():
                pl.store(w, product(cube, a, i), [i * N, 0])
            with pl.section_vector():
                pl.load(s, w, [i * N + row, 0])
                pl.store(out, s, [i * N + row, 0])
    """)
    assert_bands(hybrid, lambda a, b: a @ b, (*TRIPS, 40))


@pytest.mark.parametrize(
    "consumer",
    [
        "if sub == 0:\n                for _ in pl.range(n):\n                    pl.add(s, s, u)",
        "if sub != 0:\n                return\n            for _ in pl.range(n):\n                pl.add(s, s, u)",
    ],
    ids=["branch", "return"],
)
def test_one_vector_core_reads_many_times_and_the_other_never(consumer):
    hybrid = Hybrid(f"""
        with pl.section_cube():
            pl.move(u, product(cube, a, 0), acc_to_vec_mode=SPLIT)
        with pl.section_vector():
            {consumer}{SAVE_SUM}""")
    for n in TRIPS:
        expected = n * hybrid.a[0] @ hybrid.b
        expected[32:] = 0
        np.testing.assert_array_equal(hybrid.run(n)[0], expected)


def test_a_struct_passes_through_ssbuf():
    hybrid = Hybrid("""
        note = pl.struct("Note", band=0)
        for i in pl.range(n):
            with pl.section_cube():
                note.band = n - 1 - i
                pl.ssbuf_store(note, 0)
            with pl.section_vector():
                pl.ssbuf_load(note, 0)
                pl.load(s, a, [note.band * N + row, 0])
                pl.store(out, s, [i * N + row, 0])
    """)
    assert_bands(hybrid, lambda a, _: a[::-1])


@pytest.mark.parametrize("swaps", [False, True])
def test_the_vector_cores_are_ordered_only_where_they_share_bytes(swaps):
    hybrid = Hybrid(f"""
        with pl.section_vector():
            for i in pl.range(n):
                pl.load(s, a, [i * N + row, 0])
                pl.store(w, s, [i // 3 * N + row, 0])
                pl.load(u, w, [i // 3 * N + {"HALF - row" if swaps else "row"}, 0])
                pl.store(out, u, [i * N + row, 0])
    """)
    assert_bands(hybrid, lambda a, _: np.roll(a, 32 * swaps, axis=1))
    assert modes(hybrid) == ({CrossCoreSyncMode.INTER_SUBBLOCK} if swaps else set())


def test_each_core_has_its_own_cursor_and_carried_values():
    hybrid = Hybrid("""
        place = 0
        for i in pl.range(n):
            with pl.section_cube():
                place += 1
                us.next()
                pl.store(w, product(cube, a, i), [(place - 1 - i) * N, 0])
                pl.move(us.next(), product(cube, a, i), acc_to_vec_mode=SPLIT)
            with pl.section_vector():
                pl.load(s, w, [place * N + row, 0])
                pl.add(s, s, us.current())
                pl.store(out, s, [i * N + row, 0])
    """)
    assert_bands(hybrid, lambda a, b: 2 * a @ b)


ROUND = """
{indent}with pl.section_cube():
{indent}    pl.move(u, product(cube, a, {band}), acc_to_vec_mode=SPLIT)
{indent}with pl.section_vector():
{indent}    pl.add(s, s, u)"""


def test_signals_take_turns_on_an_id():
    hybrid = Hybrid("".join(ROUND.format(indent=" " * 8, band=band) for band in range(20)) + SAVE_SUM)
    with collect_remarks() as remarks:
        assert len(hybrid.signals()) <= 16
    assert "share an id" in remarks[0].message
    np.testing.assert_array_equal(hybrid.run(0)[0], (hybrid.a[:20] @ hybrid.b).sum(0))


def test_the_cores_meet_when_ids_run_out():
    stores = "".join(f"\n                pl.store(w, product(cube, a, i + {k}), [{k} * N, 0])" for k in range(18))
    loads = "".join(f"\n                pl.load(u, w, [{k} * N + row, 0]); pl.add(s, s, u)" for k in range(18))
    hybrid = Hybrid(f"""
        for i in pl.range(n):
            with pl.section_cube():{stores}
            with pl.section_vector():{loads}{SAVE_SUM}""")
    with collect_remarks() as remarks:
        assert max(number for _, number in hybrid.signals()) == 15
        for n in (0, 1, 3):
            expected = sum((hybrid.a[i : i + 18] @ hybrid.b).sum(0) for i in range(n))
            np.testing.assert_array_equal(hybrid.run(n)[0], expected)
    assert "drain and meet" in remarks[0].message


def test_the_block_number_is_common_to_all_cores():
    header = "\n        for i in pl.range(pl.get_block_idx() // pl.get_subblock_num(), n, pl.get_block_num()):"
    hybrid = Hybrid(header + ROUND.format(indent=" " * 12, band="i") + SAVE_SUM)
    np.testing.assert_array_equal(hybrid.run(3)[0], (hybrid.a[:3] @ hybrid.b).sum(0))


@pytest.mark.parametrize(
    ("header", "says"),
    [
        ("for i in pl.range(pl.get_block_idx(), n):", "may take different paths"),
        ("for i in pl.range(n):\n    with pl.section_cube():\n        if i > 2:\n            break", "different paths"),
        ("for i in pl.range(n):\n    if pl.get_subblock_idx() == 1:\n        return", "may take this return"),
    ],
)
def test_a_hand_over_in_control_flow_that_differs_by_core_is_refused(header, says):
    with pytest.raises(KernelError, match=says) as error:
        Hybrid(header + ROUND.format(indent=" " * 4, band="i")).run(2)
    assert error.value.findings[0].locations[0].line > 30


def test_a_statement_that_every_core_runs_is_no_hand_over():
    hybrid = Hybrid("""
        if pl.get_block_idx() >= n:
            return
        w[pl.get_block_idx(), 0] = 0.0
    """)
    assert not hybrid.signals()


def test_vector_cores_on_different_paths_are_left_to_the_race_detector():
    body = """
        with pl.section_vector():
            for i in pl.range(sub, 2 * n, 2):
                pl.load(s, a, [i * HALF, 0])
                pl.store(w, s, [i * HALF, 0])
                pl.load(u, w, [i * HALF, 0])
                pl.store(out, u, [i * HALF, 0])
    """
    assert_bands(Hybrid(body), lambda a, _: a)
    with pytest.raises(KernelError, match="race"):
        Hybrid(body.replace("pl.load(u, w, [i *", "pl.load(u, w, [(i + 1) *")).run(2)


def test_a_vector_function_takes_a_hand_over():
    function = """
        @pl.vector_function
        def accumulate(total, part):
            everything = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
            for r in pl.range(HALF):
                old = vf.load_align(total, r * N)
                new = vf.load_align(part, r * N)
                both = vf.add(old, new, everything)
                vf.store_align(total + r * N, both, everything)
    """
    loop = "\n        for i in pl.range(n):" + ROUND.format(indent=" " * 12, band="i")
    hybrid = Hybrid(loop.replace("pl.add(s, s, u)", "accumulate(s, u)") + SAVE_SUM, function)
    np.testing.assert_array_equal(hybrid.run(3)[0], (hybrid.a[:3] @ hybrid.b).sum(0))


def test_a_scalar_from_ub_may_differ_between_the_vector_cores():
    hybrid = Hybrid("""
        with pl.section_vector():
            pl.setval(u, 0, sub)
            if pl.getval(u, 0) > 0:
                pl.store(w, s, [row, 0])
                pl.load(s, w, [HALF - row, 0])
    """)
    with collect_remarks():
        assert not hybrid.signals()
        assert not hybrid.run(0).any()


def test_an_order_that_replace_keeps_within_a_core_takes_no_signal():
    hybrid = Hybrid("""
        with pl.section_cube():
            pl.store(out, product(cube, a, 0), [0, 0])
            pl.system.bar_all()
            for _ in pl.range(n):
                w[0, 0] = w[0, 0] + 1.0  # may be a mailbox, so the store must stay ahead of it
    """)
    with options(sync="replace"):
        np.testing.assert_array_equal(hybrid.run(2)[0], hybrid.a[0] @ hybrid.b)


@pytest.mark.parametrize(("step", "count"), [("k + k", 50), ("k + n", 1200), ("k * k + k", 50)])
def test_a_condition_at_the_end_of_a_long_calculation(step, count):
    steps = f"    k = {step}\n" * count
    hybrid = Hybrid(
        f"with pl.section_vector():\n    k = sub\n{steps}"
        "    if k == 0:\n        pl.load(s, a, [row, 0])\n        pl.store(out, s, [row, 0])\n"
    )
    first, second = np.split(hybrid.run(0)[0], 2)
    np.testing.assert_array_equal(first, hybrid.a[0, : len(first)])
    assert not second.any()


@pytest.mark.parametrize("second", ["HALF", "0"])
def test_vector_cores_that_move_into_one_tile_wait_only_if_they_overlap(second):
    hybrid = Hybrid(f"""
        with pl.section_cube():
            pl.load(ps[0], a, [0, 0])
        with pl.section_vector():
            pl.load(s, a, [N + row, 0])
            pl.move(fractals.next(), s)
            if sub == 0:
                pl.move(ps[0], fractals.current(), offset=[0, 0])
            if sub == 1:
                pl.move(ps[0], fractals.current(), offset=[{second}, 0])
        with pl.section_cube():
            pl.store(out, multiply(cube, ps[0]), [0, 0])
    """)
    overlaps, a = second == "0", hybrid.a
    expected = np.concatenate([a[1, HALF:], a[0, HALF:]]) if overlaps else a[1]
    np.testing.assert_array_equal(hybrid.run(0)[0], expected @ hybrid.b)
    assert (CrossCoreSyncMode.INTER_SUBBLOCK in modes(hybrid)) == overlaps


def test_a_wait_within_an_scf_if_that_has_no_else():
    hybrid = Hybrid(f"""
        for i in pl.range(n):
            with pl.section_cube():
                pl.move(us[i % 2], product(cube, a, i), acc_to_vec_mode=SPLIT)
            if i % 3 == 0:
                with pl.section_cube():
                    product(cube, a, i)
                with pl.section_vector():
                    pl.add(s, s, s)
                    pl.add(s, s, us[i % 2]){SAVE_SUM}""")
    module = hybrid.kernel.to_ir()
    (branch,) = [op for op in module.walk() if isinstance(op, IfOp)]
    Rewriter.replace_op(branch.then.block.last_op, scf.YieldOp())
    Rewriter.replace_op(branch, located(scf.IfOp(branch.condition, [], branch.detach_region(branch.then)), branch))
    w, out = np.zeros((2, *hybrid.a.shape), np.float32)
    with options(checks="strict"):
        embed.simulate(module, hybrid.a.reshape(-1, N), hybrid.b, w.reshape(-1, N), out.reshape(-1, N), 4)
    np.testing.assert_array_equal(out[0], (2 * hybrid.a[0] + hybrid.a[3]) @ hybrid.b)
