"""What real kernels do that a naive checker would refuse. Each draws no error, and computes the right numbers."""

import struct

import numpy as np
import pytest
from support.findings import Launch

LOAD = "pl.load(a, x, [0, 0]); flag(MTE2, V)\n"
STORE = "\nflag(V, MTE3); pl.store(out, b, [0, 0])"
FACTORS = "pl.load(l1, x, [0, 0]); flag(MTE2, MTE1); pl.move(left, l1); pl.move(right, l1); flag(MTE1, M)\n"


def relu(x):
    return np.maximum(x, 0)


def check(launch, formula, found=()):
    assert (launch.found, launch.error) == (list(found), None)
    expected = formula(launch.x[:64])
    np.testing.assert_array_equal(launch.out[: len(expected)], expected)


def test_two_types_at_one_address():
    body = """
        pl.load(tile(0, 1, 64), x, [0, 0]); pl.load(b, x, [0, 0]); flag(MTE2, V)
        pl.expand_sub(b, b, tile(0, 64, 1, layout=pl.DN))"""
    check(Launch(vector=body + STORE.replace("\n", "\n        ")), lambda x: x - x[0][:, None])


def test_a_narrowing_cast_onto_its_source():
    check(Launch(vector=LOAD + "half = tile(0, dtype=pl.DT_FP16)\npl.cast(half, a); pl.cast(b, half)" + STORE), np.copy)


def test_chains_through_an_alias_need_no_barrier():
    check(
        Launch(vector=LOAD + "for i in pl.range(5):\n    pl.add(a, tile(0), a)\npl.relu(b, a)" + STORE),
        lambda x: relu(32 * x),
    )
    chain = "pl.matmul(acc, left, right)\nfor i in pl.range(3):\n    pl.matmul_acc(acc, acc, left, right)\n"
    check(Launch(FACTORS + chain + "flag(M, FIX); pl.store(out, acc, [0, 0])"), lambda x: 4 * x @ x)


@pytest.mark.parametrize("fill", ["zero", "poison"])
def test_a_tail_computes_on_stale_rows_and_shapes_are_captured_at_issue(fill):
    body = "pl.set_validshape(a, [5, 64])\n" + LOAD + "pl.set_validshape(a, [64, 64])\npl.mul(b, a, a)\n"
    launch = Launch(vector=body + "pl.set_validshape(b, [5, 64])" + STORE, fill=fill)
    check(launch, lambda x: np.vstack([x[:5] ** 2, 0 * x[5:]]))


def test_all_cores_write_equal_bytes():
    check(Launch("pass", LOAD + "pl.relu(b, a)" + STORE, blocks=32), relu)


def test_both_halves_add_in_place_which_is_a_race_that_adds_once():
    body = "pl.load(b, out, [0, 0]) # @load\n" + LOAD + "pl.add(b, b, a)" + STORE + " # @store"
    check(Launch("pass", body, checks="warn"), np.copy, ["race load store"])


def test_phases_order_both_ways():
    body = """for i in pl.range(3):
    pl.matmul(acc, left, right, phase=pl.AccPhase.Partial)
    pl.matmul_acc(acc, acc, left, right, phase=pl.AccPhase.Final)
    pl.store(out, acc, [i * 64, 0], phase=pl.STPhase.Final)"""
    check(Launch(FACTORS + body), lambda x: np.tile(2 * x @ x, (3, 1)))


def test_credits_that_are_never_drained():
    body = """
        post(MTE3, MTE2)
        for i in pl.range(2):
            take(MTE3, MTE2); pl.load(a, x, [0, 0]); flag(MTE2, MTE3); pl.store(out, a, [i * 64, 0])
            post(MTE3, MTE2) # @credit"""
    check(Launch(vector=body), lambda x: np.tile(x, (2, 1)), ["leftover credit"])


def test_a_ring_that_is_safe_only_through_a_chain_with_run_time_ids():
    vector = """
        for i in pl.range(4):
            wait(MTE2, i)
            pl.load(a, x, [0, 0]); flag(MTE2, V, i); pl.relu(b, a); flag(V, MTE3, i); pl.store(out, b, [i * 64, 0])
            signal(MTE3, i + 4)"""
    cube = "for i in pl.range(4):\n    signal(FIX, i); wait(FIX, i + 4)"
    check(Launch(cube, vector, checks="strict"), lambda x: np.tile(relu(x), (4, 1)))


@pytest.mark.parametrize("half", [0, 1])
def test_one_half_signals_a_unicast_wait_that_is_written_above_it(half):
    cube = f"wait(MTE2, pl.get_block_idx() + {16 * half + 3}, UNICAST_BLOCK)\n" + FACTORS.replace("x,", "out,")
    cube += "pl.matmul(acc, left, right); flag(M, FIX); pl.store(out, acc, [64, 0])"
    vector = f"if pl.get_subblock_idx() == {half}:\n    {LOAD}    pl.relu(b, a); {STORE.strip()}; signal(MTE3, 3)"
    check(Launch(cube, vector), lambda x: np.vstack([relu(x), relu(x) @ relu(x)]))


def test_a_wait_stalls_only_its_own_pipe():
    vector = "wait(V, 0); pl.load(a, x, [0, 0]); flag(MTE2, MTE3); pl.store(out, a, [0, 0]); signal(MTE3, 1)"
    check(Launch("wait(FIX, 1); signal(FIX, 0)", vector), np.copy)


def test_bar_all_as_the_only_sync():
    body = "pl.load(a, x, [0, 0]); pl.system.bar_all(); pl.relu(b, a); pl.system.bar_all(); pl.store(out, b, [0, 0])"
    check(Launch(vector=body, checks="strict"), relu)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("kind", ["AIV_ONLY", "AIC_ONLY", "MIX"])
def test_sync_all_orders_blocks(kind, soft):
    local = {"AIV_ONLY": "ub", "AIC_ONLY": "mat", "MIX": "ub, mat"}[kind]
    shared = "ub = tile(0x8000, dtype=pl.DT_INT32)\nmat = tile(0x8000, space=Space.Mat, dtype=pl.DT_INT32)"
    barrier = f"pl.system.sync_all({f'[x, {local}], mode=SOFT, ' if soft else ''}core_type={kind})\n"
    write = "if pl.get_block_idx() == 0:\n    pl.setval(words, 0, 7); pl.system.dcci(words) # @write\n"
    read = "pl.setval(words, 8 + 8 * pl.get_block_idx(), pl.getval(words, 0)) # @read"

    def launch(between):
        whole = write + between + read
        sections = {"AIV_ONLY": (None, whole), "AIC_ONLY": (whole, None), "MIX": (write + between, between + read)}
        return Launch(*sections[kind], shared, blocks=3, checks="strict")

    right = launch(barrier * 20)
    assert (right.found, right.words[:4, 0].tolist()) == ([], [7] * 4)
    assert launch("").found == ["race read write"]


def test_a_soft_barrier_of_some_cores():
    body = "if pl.get_block_idx() < 2:\n    pl.system.sync_all([x, a, {}], core_type=AIV_ONLY, mode=SOFT) # @all"
    assert Launch(vector=body.format(2), blocks=4).found == []
    assert Launch(vector=body.format(3), blocks=4).found == ["deadlock all"]


def test_ssbuf_holds_structs_as_c_lays_them_out():
    vector = """
        sent = pl.struct_array(2, "Sent", small=pl.const(0, pl.DT_INT8), pair=[0, 0], real=0.0)
        sent[1].small = -2; sent[1].pair[0] = 5; sent[1].pair[1] = -6; sent[1].real = 1.5
        pl.ssbuf_store(sent[pl.get_block_idx() + 1], 16)
        raw = pl.struct("Raw", data=[0, 0, 0, 0])
        pl.ssbuf_load(raw, 16); pl.ssbuf_load(sent[0], 16)
        for i in pl.range(4):
            pl.setval(words, i, raw.data[i])
        pl.setval(out, 0, sent[0].small * sent[0].real)"""
    launch = Launch(vector=vector, fill="zero")  # the struct has padding
    assert (launch.found, launch.out[0, 0]) == ([], -3)
    assert launch.words[0, :4].tobytes() == struct.pack("@b2qf0q", -2, 5, -6, 1.5)
