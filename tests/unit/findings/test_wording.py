"""A compiler's IR may have tiles with no name, and lines in any order."""

import numpy as np
import pytest

import pypto_ir
from pypto_ir import embed

LOAD, STORE = "tile.load %0, %x, [0, 0]", "tile.store %y, %0, [0, 0]"


def at(op, line):
    return f'{op} loc("source.py":{line}:1)\n'


def loop(body, trips=2):
    return f"scf.for %i = %c0 to %c{trips} step %c1 {{\n{body}}}\n"


def findings(body):
    constants = "".join(f"%c{number} = arith.constant {number} : index\n" for number in range(3))
    module = embed.parse(
        f"func.func @kernel(%x: !tile.tensor<8x64xfp32>, %y: !tile.tensor<8x64xfp32>) {{\n{constants}"
        f"%0 = tile.make addr = 0 : !tile.buf<8x64xfp32, Vec, ND>\nsystem.section vector {{\n{body}}}\nfunc.return\n}}"
    )
    with pypto_ir.options(checks="warn"):
        return embed.simulate(module, *np.zeros((2, 8, 64), np.float32)).findings


def test_a_tile_with_no_name():
    (race,) = findings(at(LOAD, 1) + at(STORE, 2))
    assert "can read a tile before MTE2 has written it" in race.message
    assert [place.note for place in race.locations] == ["MTE2 writes a tile", "MTE3 reads a tile"]
    assert "bytes of a tile that nothing has written" in findings(at(STORE, 1))[0].message


FLAG = "pipe.sync_src MTE2 -> MTE3, 0\npipe.sync_dst MTE2 -> MTE3, 0\n"


@pytest.mark.parametrize(
    ("body", "is_earlier_trip"),
    [
        (at(LOAD, 9) + at(STORE, 2), False),
        (at(LOAD, 9) + at(LOAD, 9), False),
        (loop(at(LOAD, 9), 1) + loop(at(STORE, 2), 1), False),
        (loop(at(LOAD, 9) + at(STORE, 2), 1), False),
        (loop(at(LOAD, 9)), True),
        (loop(at(LOAD, 2) + FLAG + at(STORE, 9)), True),
    ],
    ids=["lines reversed", "one line", "two loops", "one trip", "itself", "next trip"],
)
def test_an_earlier_trip_needs_a_loop_around_both(body, is_earlier_trip):
    assert ("in an earlier trip" in findings(body)[0].message) == is_earlier_trip
