import re

import numpy as np
import pytest
from support.repository import DOCS
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IndexType, IntegerAttr, ModuleOp, StringAttr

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
        (lambda t, x: embed.build("tile.add", t, t, "2"), "`rhs` needs a value, not '2'"),
        (lambda t, x: embed.build("tile.neg", t, 2.0), "`src` needs a value, not 2.0"),
        (lambda t, x: embed.constant(2.5, IndexType()), "not a constant of type index"),
        (lambda t, x: embed.constant(1 << 70), "does not fit index"),
        (lambda t, x: embed.loop(0, 8, 0), "cannot step by 0"),
        (lambda t, x: embed.loop(0, t), "`stop` is a value of type !tile.buf"),
        (lambda t, x: embed.branch(True), "`condition` is a bool; give an i1 value"),
        (lambda t, x: embed.otherwise(t), "otherwise needs a branch"),
        (lambda t, x: embed.tile_type((8, 64), "fp32", valid=(9, 64)), "does not fit a 8x64 tile"),
        (lambda t, x: embed.tile_type((8, 64), "fp32", valid=8), "give two integers"),
        (lambda t, x: embed.tile_type((8, 64), "fp32", pad="one"), "use one of null, zero, max, min"),
        (lambda t, x: embed.group_type(2, x.type), "give an int and a type from tile_type"),
        (lambda t, x: embed.build("tile.load", t, x, [0.5, 0]), "`offsets` needs an int or an index value, not 0.5"),
        (lambda t, x: embed.build("tile.load", t, x, 0), "`offsets` needs a list"),
        (lambda t, x: embed.build("tile.neg", t, embed.build("tile.neg", t, t)), "tile.neg, which has 0 results"),
        (lambda t, x: embed.build("tile.make", result_type="fp32"), "give a type"),
        (lambda t, x: embed.build("tile.neg", t, t, origin=t), "origin is not an op"),
        (lambda t, x: embed.build(None), "there is no op None"),
        (lambda t, x: embed.tile_type((2, 8, 64), "fp32"), "two positive integers"),
        (lambda t, x: embed.tile_type((8.0, 64), "fp32"), "two positive integers"),
        (lambda t, x: embed.tile_type((None, 64), "fp32"), "two positive integers"),
        (lambda t, x: embed.tensor_type((-1, 64), "fp32"), "a positive integer or None"),
        (lambda t, x: embed.tensor_type(8, "fp32"), "a positive integer or None"),
        (lambda t, x: embed.tensor_type((8, 64), "fp32", "ZN"), "a tensor cannot be ZN"),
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


def copier(sync):
    """Copies rows 8 to 15 of its first argument."""
    kernel = func.FuncOp("copy", ([embed.tensor_type((None, np.int64(64)), "fp32")] * 2, []))
    kernel.attributes["sync"] = StringAttr(sync)
    with ImplicitBuilder(kernel.body) as (source, destination):
        tile = embed.build("tile.make", result_type=embed.tile_type((8, 64), "fp32"))
        embed.build("tile.load", tile, source, [arith.ConstantOp(IntegerAttr(8, IndexType())), np.int64(0)])
        embed.build("tile.store", destination, tile, (0, 0))
        func.ReturnOp()
    return ModuleOp([kernel])


def test_an_op_stands_for_its_result_and_numpy_integers_for_ints(x):
    out = np.zeros((8, 64), np.float32)
    report = embed.simulate(copier("complete"), x, out, block_dim=np.int64(1))
    np.testing.assert_array_equal(out, x[8:])
    assert type(report.block_num) is int


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: embed.simulate(DOUBLE, x, x, 0), "read it with parse"),
        (lambda x: embed.run_passes(func.FuncOp("k", ([], []))), "a FuncOp is not a ModuleOp"),
        (lambda x: embed.simulate(copier("keep"), x, x, block_dim=1.5), "block_dim is 1.5"),
        (lambda x: embed.simulate(copier("keep"), x, x, block_dim=0), "block_dim is 0"),
        (lambda x: embed.simulate(copier("auto"), x, x), "not a valid `sync`"),
        (lambda x: embed.run_passes(copier("auto")), "not a valid `sync`"),
        (lambda x: embed.run_passes(copier("complete"), "plan-memory"), "run legalize-kernel first"),
    ],
)
def test_mistakes_in_running_point_at_the_caller(x, mistake, message):
    with pytest.raises(KernelError, match=message) as raised:
        mistake(x)
    assert raised.value.findings[0].locations[0].file == __file__


@pytest.mark.parametrize("pipeline", ["nope", "multi-buffer{cont=2}", "multi-buffer{count=2", "cse, dce"])
def test_a_wrong_pipeline_is_a_value_error(pipeline):
    with pytest.raises(ValueError, match=re.escape(f"cannot run {pipeline!r}")):
        embed.run_passes(embed.parse(DOUBLE), pipeline)


def test_verifying_sync_leaves_a_function_as_it_is():
    module = embed.parse(DOUBLE)
    before = embed.to_text(module)
    embed.run_passes(module, "verify-sync")
    assert embed.to_text(module) == before


def test_loops_branches_and_literals(x):
    whole = embed.tensor_type((32, 64), "fp32")
    kernel = func.FuncOp("k", ([embed.tensor_type((8, 64), "fp32"), whole, IndexType()], []))
    kernel.attributes["sync"] = StringAttr("complete")
    with ImplicitBuilder(kernel.body) as (source, destination, limit):
        with embed.loop(24, 0, -8) as row:
            tile = embed.build("tile.make", result_type=embed.tile_type((8, 64), "fp32"))
            embed.build("tile.load", tile, source, [0, 0])
            with embed.branch(arith.CmpiOp(row, limit, "slt")) as is_low:
                embed.build("tile.mul", tile, tile, 0.5)
            with embed.otherwise(is_low):
                embed.build("tile.add", tile, tile, 3)
            embed.build("tile.store", destination, tile, [row, 0])
        func.ReturnOp()
    given, out = x[:8].copy(), np.zeros((32, 64), np.float32)
    assert not embed.simulate(ModuleOp([kernel]), given, out, 16).findings
    assert (out == np.vstack([0 * given, given / 2, given + 3, given + 3])).all()


def test_every_field_of_a_tiles_type():
    tile = embed.tile_type((16, 32), "fp16", "Left", "NZ", valid=(3, -1), pad="zero", compact=1)
    fields = "16x32xfp16, Left, NZ, valid = [3, -1], pad = zero, compact = 1"
    assert (str(tile), str(embed.group_type(2, tile))) == (f"!tile.buf<{fields}>", f"!tile.group<2 of {fields}>")
