"""The four cross-core modes, `sync_all`, and cores that meet in GM."""

import numpy as np
import pytest
from support.programs import MATRIX, TILE, WORDS, Program, flag, repeat


def signal(side, mode="INTRA_BLOCK", number=0, pipe="S"):
    return f"pipe.{side}_cross_core {pipe}, {number}, sync_mode = {mode} // @{side}\n"


def where(number, body, query="subblock_idx"):
    return f"""
        %{query} = system.{query}
        %wanted_{query} = arith.constant {number} : index
        %chosen_{query} = arith.cmpi eq, %{query}, %wanted_{query} : index
        system.if %chosen_{query} {{
        {body}
        }}
    """


WRITE = "%seven = arith.constant 7 : index\ninterp.issue S tile.setval %words, 0, %seven // @write\n"
WRITE += "interp.issue S system.dcci %words, [0]\n"
READ = "%word = interp.issue S tile.getval %words, 0 // @read\n"
SET, WAIT = signal("set"), signal("wait")
UNICAST = "UNICAST_BLOCK"


def found(blocks=1, **cores):
    return Program(f"%words: {WORDS}", **cores).found(np.zeros(8, np.int64), blocks=blocks)


@pytest.mark.parametrize(
    ("cube", "vector", "expected"),
    [
        (WRITE + SET, WAIT + READ, []),
        (WRITE, READ, ["race read write"]),
        (WAIT + READ, where(1, WRITE) + SET, []),
        (WAIT, where(0, SET), ["deadlock wait"]),
        (SET, where(0, WAIT), ["leftover set"]),
        (signal("wait", UNICAST) + READ, where(0, WRITE + SET), []),
        (signal("wait", UNICAST, 16) + READ, where(1, WRITE + SET), []),
        (signal("wait", UNICAST), where(1, SET), ["deadlock wait"]),
        (signal("wait", UNICAST) + READ + signal("wait", UNICAST, 16), where(1, WRITE) + SET, ["race read write"]),
        (WAIT + SET, WAIT + SET, ["deadlock wait wait"]),
        (signal("set", number=16), "", ["event-id set"]),
        ("", signal("set", UNICAST, 16), ["event-id set"]),
        (repeat(15, SET), "", ["leftover set"]),
        (repeat(16, SET), "", ["event-id set"]),
        (repeat(16, SET) + signal("set", number=1), signal("wait", number=1) + repeat(16, WAIT), ["event-id set"]),
        (repeat(100, SET + WAIT), repeat(100, WAIT + SET), []),
        (signal("set", "INTER_SUBBLOCK"), "", ["event-id set"]),
        ("", where(0, WRITE) + signal("set", "INTER_SUBBLOCK") + signal("wait", "INTER_SUBBLOCK") + READ, []),
    ],
)
def test_within_a_block(cube, vector, expected):
    assert found(cube=cube, vector=vector) == expected


def test_a_deadlock_names_who_should_have_signalled():
    (finding,) = Program(cube=signal("wait", pipe="MTE1"), vector=where(0, SET)).findings(blocks=8)
    assert "MTE1 of Cube 0, Cube 1 and 6 more waits for cross-core event 0" in finding.message
    assert "Vec 1 ended without signalling" in finding.message


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        ("", ["race read write"]),
        (signal("set", "INTER_BLOCK") + signal("wait", "INTER_BLOCK"), []),
        (signal("set", "INTER_SUBBLOCK") + signal("wait", "INTER_SUBBLOCK"), ["race read write"]),
        ("pipe.sync_all core_type = AIV_ONLY\n" * 20, []),
        ("pipe.sync_all\n", []),
        ("pipe.sync_all mode = SOFT\n", []),
        ("pipe.sync_all core_type = AIC_ONLY\n", ["race read write"]),
    ],
)
def test_between_blocks(between, expected):
    cube = between if "sync_all" in between else ""
    in_one_core = where(0, where(0, WRITE, "block"))
    assert found(3, cube=cube, vector=in_one_core + between + READ) == expected


def test_a_barrier_that_some_core_never_reaches():
    assert found(cube="", vector="pipe.sync_all // @all") == ["deadlock all"]
    assert found(vector="pipe.sync_all // @all") == ["deadlock all"]
    assert found(2, vector="pipe.sync_all core_type = AIV_ONLY, mode = SOFT, used_cores = 3 // @all") == [
        "deadlock all"
    ]
    assert found(vector=WAIT) == ["deadlock wait"]


def test_a_polling_loop_lets_the_writer_run():
    poll = f"""
        %zero = arith.constant 0 : index
        system.loop {{
          {READ}
          %there = arith.cmpi ne, %word, %zero : index
          system.if %there {{
            interp.issue S tile.setval %words, 1, %word
            system.break
          }}
        }}
    """
    words = np.zeros(2, np.int64)
    Program(f"%words: {WORDS}", cube=poll, vector=repeat(2000, "") + WRITE).run(words, checks="off")
    assert words.tolist() == [7, 7]


def test_cores_advance_in_lockstep():
    body = f"""
        %t = interp.tile 0, [8, 64] : {TILE}
        interp.issue MTE2 tile.load %t, %x, [0, 0] // @load
        {flag("MTE2", "V")}
        interp.issue V tile.add %t, %t, %t
        {flag("V", "MTE3")}
        interp.issue MTE3 tile.store %x, %t, [0, 0] // @store
    """
    x = np.ones((8, 64), np.float32)
    assert Program(f"%x: {MATRIX}", vector=body).found(x, blocks=2, checks="warn") == ["race load store"]
    assert (x == 2).all()
