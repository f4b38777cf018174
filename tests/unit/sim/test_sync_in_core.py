"""Flags, barriers, mutexes and phases: each fault beside its nearest right neighbour."""

import numpy as np
import pytest
from support.costs import scramble_costs
from support.programs import MATRIX, TILE, Program, flag, repeat

LOAD = "interp.issue MTE2 tile.load %t, %x, [0, 0] // @load\n"
STORE = "interp.issue MTE3 tile.store %out, %t, [0, 0] // @store\n"
SET, WAIT = "pipe.sync_src MTE2 -> MTE3, 0 // @set\n", "pipe.sync_dst MTE2 -> MTE3, 0 // @wait\n"


def found(body, **options):
    program = Program(f"%x: {MATRIX}, %out: {MATRIX}", vector=f"%t = interp.tile 0, [8, 64] : {TILE}\n{body}")
    x, out = np.arange(512, dtype=np.float32).reshape(8, 64), np.zeros((8, 64), np.float32)
    findings = program.found(x, out, **options)
    if STORE in body and not findings and options.get("checks") != "off":
        np.testing.assert_array_equal(out, x)
    return findings


def locked(pipe, body, ids="[3]"):
    return f"pipe.mutex_lock {pipe}, {ids} // @lock\n{body}pipe.mutex_unlock {pipe}, {ids} // @unlock\n"


@pytest.fixture(autouse=True, params=[None, 1, 2], ids=lambda seed: f"costs{seed or ''}")
def scrambled_costs(request, monkeypatch):
    """No finding may depend on timing."""
    if request.param is not None:
        scramble_costs(monkeypatch, request.param)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (LOAD + SET + WAIT + STORE, []),
        (LOAD + STORE, ["race load store"]),
        (SET + LOAD + WAIT + STORE, ["race load store"]),
        (WAIT + STORE + LOAD + SET, []),  # the wait stalls only MTE3
        (LOAD + flag("MTE2", "V") + flag("V", "MTE3") + STORE, []),
        (LOAD + flag("MTE2", "S") + STORE, []),
        (LOAD + "pipe.barrier ALL\n" + STORE, []),
        (LOAD + "pipe.barrier MTE2\n" + STORE, ["race load store"]),
        (LOAD + LOAD, ["pipe-overlap load load"]),
        (LOAD + "pipe.barrier MTE2\n" + LOAD, []),
        (LOAD + WAIT + STORE, ["deadlock wait"]),
        (WAIT + "pipe.barrier ALL // @drain\n" + SET, ["deadlock drain wait"]),
        (SET, ["leftover set"]),
        (SET + SET + WAIT + WAIT, ["double-set set set"]),
        (SET + WAIT + SET + WAIT, []),
        ("%id = arith.constant 8 : index\npipe.sync_src V -> MTE2, %id // @set", ["event-id set"]),
        ("%id = arith.constant -1 : index\npipe.sync_dst V -> MTE2, %id // @wait", ["event-id wait"]),
        ("pipe.sync_src M -> V, 0 // @set", ["event-id set"]),
        (WAIT + flag("MTE3", "MTE2").replace("0\n", "0 // @back\n") + SET, ["deadlock back wait"]),
    ],
)
def test_flags_and_barriers(body, expected):
    assert found(body) == expected


def test_a_full_queue_stalls_the_scalar_unit():
    def stores(count):
        return LOAD + WAIT + repeat(count, STORE + "pipe.barrier MTE3") + SET

    assert found(stores(16)) == []
    assert found(stores(17)) == ["deadlock store wait"]


def test_event_reuse_is_judged_by_happens_before():
    assert found(SET + WAIT + SET + WAIT, checks="strict") == ["event-reuse set wait"]
    assert found(repeat(3, SET + WAIT + flag("MTE3", "MTE2")), checks="strict") == []
    assert found(repeat(3, flag("V", "S")), checks="strict") == []
    assert found(repeat(3, SET + WAIT + "pipe.barrier ALL"), checks="strict") == []


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (repeat(40, locked("MTE2", LOAD) + locked("MTE3", STORE)), []),
        (locked("MTE2", LOAD, "[1, 3, 3]") + locked("MTE3", STORE), []),
        (locked("MTE2", LOAD, "[4]") + locked("MTE3", STORE), ["race load store"]),
        (locked("MTE2", LOAD) + locked("MTE2", "") + locked("MTE3", STORE), []),
        (locked("MTE2", LOAD) * 2, ["pipe-overlap load load"]),
        (locked("MTE2", locked("MTE2", LOAD)), ["deadlock lock"]),
        ("pipe.mutex_lock V, [3] // @held\n", ["leftover held"]),
        ("pipe.mutex_lock V, [3]\n" + locked("MTE2", LOAD), ["deadlock lock"]),
        (LOAD + "pipe.mutex_unlock MTE2, [3] // @stray\n" + locked("MTE3", STORE), ["leftover stray"]),
        (locked("V", "", "[32]"), ["event-id lock"]),
        (locked("M", ""), ["event-id lock"]),
        (locked("V", "", "[-1], automatic = true"), []),
        (locked("V", "", "[-1], automatic = true") + locked("V", "", "[-1]"), ["event-id lock"]),
    ],
)
def test_mutexes(body, expected):
    assert found(body) == expected


def phased(matmul, store, times=3):
    product = f"interp.issue M tile.matmul %c, %a, %b, phase = {matmul} // @matmul\npipe.barrier M\n"
    copy = f"interp.issue FIX tile.store %out, %c, [0, 0], phase = {store} // @store\npipe.barrier FIX\n"
    tiles = """
        %a = interp.tile 0, [16, 16] : !tile.buf<16x16xfp16, Left, NZ>
        %b = interp.tile 0, [16, 64] : !tile.buf<16x64xfp16, Right, ZN>
        %c = interp.tile 0, [16, 64] : !tile.buf<16x64xfp32, Acc, NZ>
    """
    program = Program(f"%out: {MATRIX}", cube=tiles + repeat(times, product + copy))
    return [line for line in program.found(np.ones((16, 64), np.float32)) if not line.startswith("uninitialised")]


def test_phases():
    assert phased("Final", "Final") == []
    assert phased("Partial", "Final") == ["deadlock store"]
    assert phased("Final", "Partial") == ["deadlock matmul"]
    assert phased("Final", "Unspecified", 1) == ["race matmul store", "leftover matmul"]
