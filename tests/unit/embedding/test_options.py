"""The options of an embedder's op survive both forms of IR text."""

import math
from enum import Enum

import pytest
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect

from pypto_ir import embed
from pypto_ir.dialects.parsing import parse_module, print_module
from pypto_ir.dialects.plugins import make_context

Speed = Enum("Speed", {"SLOW": "slow", "FAST": "very fast", "TOP": 3})
Swapped = Enum("Swapped", {"left": "right", "right": "left"})


@embed.declare
class TuneOp(embed.Instruction):
    name = "my.tune"
    PIPE = embed.Pipe.V

    speed = embed.option(Speed, Speed.SLOW)
    side = embed.option(Swapped, None)
    bias = embed.option(float, 0.0)


def reread(op, generic):
    context = make_context()
    context.load_dialect(Dialect("my", [TuneOp]))
    module = parse_module(print_module(ModuleOp([op]), generic=generic), context=context)
    module.verify()
    return module.body.block.first_op


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("side", Swapped)
@pytest.mark.parametrize("speed", Speed)
def test_an_enum_with_any_values_is_read_back(speed, side, generic):
    op = reread(TuneOp(speed=speed, side=side), generic)
    assert (op.speed, op.side) == (speed, side)


@pytest.mark.parametrize("generic", [False, True])
def test_a_negative_zero_is_not_taken_for_the_default(generic):
    assert math.copysign(1, reread(TuneOp(bias=-0.0), generic).bias) == -1
    assert "bias" not in TuneOp(bias=0.0).properties
