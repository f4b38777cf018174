import re

import numpy as np
import pytest
from support.repository import DOCS
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

import pypto_ir
from pypto_ir import KernelError, embed

MANUAL = (DOCS / "embedding.md").read_text(encoding="utf-8")
DOUBLE = """\
func.func @double(%x: !tile.tensor<?x64xfp32>, %out: !tile.tensor<?x64xfp32>, %row: index)
    attributes {sync = "complete"} {
  %t = tile.make : !tile.buf<8x64xfp32, Vec, ND>
  tile.load %t, %x, [%row, 0]
  tile.add %t, %t, %t
  tile.store %out, %t, [0, 0]
  func.return
}
"""
RACY = DOUBLE.replace('"complete"', '"keep"')


@pytest.fixture
def x():
    return np.arange(16 * 64, dtype=np.float32).reshape(16, 64)


def test_the_manual_lists_exactly_the_public_names():
    rows = re.findall(r"^\| (`.*?) \|", MANUAL, re.MULTILINE)
    assert {name for row in rows for name in re.findall(r"`(\w+)", row)} == set(embed.__all__)


def test_the_manuals_code_runs():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        exec(code, names)
    assert (names["out"] == 2).all()


@pytest.mark.parametrize("pipeline", ["cse", "legalize-kernel,multi-buffer{count=2},plan-memory", "lower-kernel"])
def test_each_stage_prints_parses_and_simulates(x, pipeline):
    module = embed.parse(DOUBLE)
    embed.run_passes(module, pipeline)
    text, out = embed.to_text(module), np.zeros((8, 64), np.float32)
    assert ("interp.program" in text) == (pipeline == "lower-kernel")
    module = embed.parse(text)
    assert embed.simulate(module, x, out, 8).findings == []
    np.testing.assert_array_equal(out, 2 * x[8:])
    assert embed.to_text(module) == text


def test_findings_keep_their_lines_through_text(x):
    module = embed.parse(embed.to_text(embed.parse(RACY, "racy.mlir"), locations=True))
    with pytest.raises(KernelError) as raised:
        embed.simulate(module, x, x.copy(), 0)
    places = raised.value.findings[0].locations
    assert {(place.file, place.line) for place in places} == {("racy.mlir", 4), ("racy.mlir", 5)}


def test_arguments_that_overlap_are_synchronised(x):
    reload = "%u = tile.make : !tile.buf<8x64xfp32, Vec, ND>\ntile.load %u, %x, [0, 0]\ntile.store %out, %u, [8, 0]\n"
    expected = np.tile(2 * x[8:], (2, 1))
    with pypto_ir.options(checks="strict"):
        embed.simulate(embed.parse(DOUBLE.replace("func.return", reload + "func.return")), x, x, 8)
    np.testing.assert_array_equal(x, expected)


def test_one_of_several_kernels_is_picked_by_name(x):
    module = embed.parse(DOUBLE + DOUBLE.replace("@double", "@square").replace("tile.add", "tile.mul"))
    out = np.zeros((8, 64), np.float32)
    with pytest.raises(KernelError, match="pick one of double, square"):
        embed.simulate(module, x, out, 0)
    embed.simulate(module, x, out, 0, kernel="square")
    np.testing.assert_array_equal(out, x[:8] ** 2)


@pytest.mark.parametrize("lowered", [False, True])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda x: (x, x), r"got 2 arguments; it takes \(x, out, row\)"),
        (lambda x: (x.astype(np.float16), x, 0), "has dtype float16"),
        (lambda x: (x[::2], x.copy(), 0), "not contiguous"),
        (lambda x: (x, x.copy(), 0.5), "pass an int"),
    ],
)
def test_wrong_arguments_are_named(x, arguments, message, lowered):
    module = embed.parse(DOUBLE)
    embed.run_passes(module, "lower-kernel" if lowered else "")
    with pytest.raises(KernelError, match=message):
        embed.simulate(module, *arguments(x))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda t, x: embed.build("tile.lode", t), "there is no op 'tile.lode'"),
        (lambda t, x: embed.build("system.for"), "use func, scf"),
        (lambda t, x: embed.build("tile.load", t, x), r"it takes \(dst_tile, src_tensor, offsets"),
        (lambda t, x: embed.build("tile.add", t, t, t, lhs=t), "wrong arguments"),
        (lambda t, x: embed.build("tile.add", t, t, 2.0), "wrong arguments"),
        (lambda t, x: embed.build("tile.make"), "needs result_type"),
        (lambda t, x: embed.build("tile.store", x, t, [0, 0], atomic="Add"), "use one of AtomicNone, AtomicAdd"),
        (lambda t, x: embed.build("tile.store", x, t, [0, 0], in_tiles="no"), "not a valid in_tiles"),
        (lambda t, x: embed.build("tile.add", t, t, x), "must be a tile"),
        (lambda t, x: embed.tile_type((8, 64), "float"), "there is no dtype 'float'"),
        (lambda t, x: embed.section("scalar"), "there is no core 'scalar'"),
    ],
)
def test_mistakes_in_building_point_at_the_builder(mistake, message):
    kernel = func.FuncOp("k", ([embed.tensor_type((8, 64), "fp32")], []))
    with pytest.raises(KernelError, match=message) as raised:
        with ImplicitBuilder(kernel.body) as (tensor,):
            mistake(embed.build("tile.make", result_type=embed.tile_type((8, 64), "fp32")).results[0], tensor)
            func.ReturnOp()
        embed.run_passes(ModuleOp([kernel]))
    assert raised.value.findings[0].locations[0].file == __file__
