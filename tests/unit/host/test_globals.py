"""A kernel and its helpers see one value of each outer name, and a change to what they read recompiles it."""

from unittest.mock import patch

import numpy as np
import pytest
from support.sources import define
from support.value_programs import run_strictly, scoped, uniform

import pypto_ir.language as pl
from pypto_ir.language import variant

Pair = pl.Tensor[[2], pl.DT_INT64]
MODULE = """
import dataclasses, types, numpy as np
N, other, sizes, table, array = 1, 0, [0, [1]], {{"n": 1}}, np.ones(2, int)
config = types.ModuleType("config")
config.n = 1
class Base:
    n = 1
class Derived(Base):
    def size(self):
        return self.n
@dataclasses.dataclass(slots=True)
class Slots:
    n: int = 1
instance, slots = Derived(), Slots()
def in_python():
    while True:
        return N
def helper(zero):
    return zero + {0}
@pl.jit
def kernel(out: Pair):
    with pl.section_vector():
        out[0] = {0}
        out[1] = helper(pl.get_block_idx())
"""


def launched(kernel):
    report = kernel(out := np.zeros(2, np.int64))
    return out.tolist(), [finding.message.split()[0] for finding in report.findings]


@pytest.mark.parametrize(
    ("expression", "change"),
    [
        ("N", "N = 2"),
        ("sizes[1][0]", "sizes[1][0] = 2"),
        ("table['n']", "table['n'] = 2"),
        ("int(array[1])", "array[1] = 2"),
        ("config.n", "config.n = 2"),
        ("getattr(config, 'n')", "config.n = 2"),
        ("Derived.n", "Base.n = 2"),
        ("Derived.n", "Derived.n = 2"),
        ("instance.size()", "instance.n = 2"),
        ("slots.n", "slots.n = 2"),
        ("in_python()", "N = 2"),
    ],
)
def test_a_change_reaches_the_kernel_and_its_helper(expression, change):
    names = define(MODULE.format(expression), Pair=Pair)
    with patch.object(variant, "Variant", wraps=variant.Variant) as compiler:
        assert launched(names["kernel"]) == ([1, 1], [])
        exec("other, N, config.unread = 5, int('1'), 3", names)
        assert launched(names["kernel"]) == ([1, 1], []) and compiler.call_count == 1
        exec(change, names)
        assert launched(names["kernel"]) == ([2, 2], ["`N`"] * (expression == "N"))


def test_a_closure_cell_is_followed():
    n = 1

    @pl.jit
    def kernel(out: Pair):
        with pl.section_vector():
            out[0] = n

    assert launched(kernel) == ([1, 0], [])
    n = 2
    assert launched(kernel) == ([2, 0], ["`n`"])


def test_a_name_that_is_rebound_for_the_next_kernel_stays_for_this_one():
    second = "N = 2\n@pl.jit\ndef second(out: Pair):\n    with pl.section_vector():\n        out[1] = helper(0)\n"
    names = define(MODULE.format("N") + second, Pair=Pair)
    assert (launched(names["kernel"]), launched(names["second"])) == (([1, 1], []), ([0, 2], []))


def test_a_vector_function_sees_the_change():
    names = define("""
        scale = [1.0]

        @pl.vector_function
        def fill(tile):
            mask = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
            value = vf.full(scale[0], mask, dtype=pl.DT_FP32)
            vf.store_align(tile, value, mask)

        @pl.jit(auto_sync=True)
        def kernel(out: pl.Tensor[[1, 64], pl.DT_FP32]):
            with pl.section_vector():
                tile = pl.make_tile(pl.TileType([1, 64], pl.DT_FP32))
                fill(tile)
                pl.store(out, tile, [0, 0])
    """)
    for names["scale"][0] in 1.0, 2.0:
        names["kernel"](out := np.zeros((1, 64), np.float32))
        assert (out == names["scale"][0]).all()


def test_the_value_style_sees_the_change():
    entry = scoped("pl.store(pl.load(x, [0, 0], [8, 8]) * SCALE, [0, 0], out)")
    x, out = uniform(8, 8), np.zeros((8, 8), np.float32)
    for scale in 2.0, 4.0:
        entry.function.__globals__["SCALE"] = scale
        run_strictly(entry, x, x, out)
        np.testing.assert_array_equal(out, x * scale)
