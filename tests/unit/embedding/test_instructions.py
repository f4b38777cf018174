"""Ops of other dialects: building them, and the mistakes that their authors can make."""

import numpy as np
import pytest
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import Float32Type, FloatAttr, ModuleOp, StringAttr, f32

import pypto_ir
from pypto_ir import KernelError, embed
from pypto_ir.embed import Pipe, Role, TileType

X = np.arange(8 * 64, dtype=np.float32).reshape(8, 64)


def scale(machine, op, out, source, factor):
    out.write(source.read() * factor)


def run(semantics=scale, pipe=Pipe.V, sync="complete"):
    """Loads X, applies an op with these semantics and the factor 3, and stores the result."""

    @embed.declare
    class ScaleOp(embed.Instruction):
        name = "my.scale"
        PIPE = pipe

        out = embed.operand(TileType, role=Role.WRITE)
        source = embed.operand(TileType, role=Role.READ)
        factor = embed.operand(Float32Type)

    embed.implements(ScaleOp)(semantics)
    kernel = func.FuncOp("k", ([embed.tensor_type(X.shape, "fp32")] * 2, []))
    kernel.attributes["sync"] = StringAttr(sync)
    with ImplicitBuilder(kernel.body) as (source, destination):
        a, b = (embed.build("tile.make", result_type=embed.tile_type(X.shape, "fp32")) for _ in range(2))
        embed.build("tile.load", a, source, [0, 0])
        embed.build(ScaleOp, b, a, arith.ConstantOp(FloatAttr(3, f32)))
        embed.build("tile.store", destination, b, [0, 0])
        func.ReturnOp()
    out = np.zeros_like(X)
    with pypto_ir.options(checks="strict"):
        embed.simulate(ModuleOp([kernel]), X, out)
    return out


@pytest.mark.parametrize("pipe", [Pipe.S, Pipe.V, Pipe.MTE2, Pipe.MTE3])
def test_an_op_on_any_pipe_is_built_by_its_class_and_synchronised(pipe):
    np.testing.assert_array_equal(run(pipe=pipe), 3 * X)
    with pytest.raises(KernelError, match=r"race(.|\n)*embed\.build\(ScaleOp"):
        run(pipe=pipe, sync="keep")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (X.astype(np.float64), "holds float32, but this op's semantics write float64"),
        (X.astype(np.int32), "holds float32, but this op's semantics write int32"),
        (X[0], r"is 8x64, but .* shape \(64,\)"),
        (np.vstack([X, X]), r"is 8x64, but .* shape \(16, 64\)"),
    ],
)
def test_a_write_that_does_not_fit_is_refused_at_the_op(values, message):
    with pytest.raises(KernelError, match=message + r"(.|\n)*embed\.build\(ScaleOp"):
        run(lambda machine, op, out, source, factor: out.write(values))


def test_semantics_cannot_write_behind_the_race_check():
    with pytest.raises(ValueError, match="read-only"):
        run(lambda machine, op, out, source, factor: source.read().fill(0))


def instruction(**fields):
    return type("MyOp", (embed.Instruction,), fields)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: embed.operand(TileType), "has no role"),
        (lambda: embed.operand(TileType, role="READ"), "has no role"),
        (lambda: embed.operand(f32), "f32 is not a class of type"),
        (lambda: embed.declare(instruction(PIPE=Pipe.V)), "MyOp has no name"),
        (lambda: embed.declare(instruction(name="my.op")), "my.op has no pipe"),
        (lambda: embed.declare(instruction(name="my.op", PIPE="V")), "set PIPE to one of Pipe.S"),
        (lambda: embed.declare(type("MyOp", (), {})), "derive it from embed.Instruction"),
        (lambda: embed.build(instruction(name="my.op", PIPE=Pipe.V)), "put @embed.declare above"),
        (lambda: embed.implements(scale), r"write @embed.implements\(MyOp\)"),
    ],
)
def test_a_wrong_declaration_is_refused_at_its_line(mistake, message):
    with pytest.raises(KernelError, match=message) as raised:
        mistake()
    assert raised.value.findings[0].locations[0].file == __file__
