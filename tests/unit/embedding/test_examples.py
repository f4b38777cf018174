from io import StringIO

import numpy as np
import pytest
from xdsl.context import Context
from xdsl.ir import Dialect

import pypto_ir
from examples.embedding import foreign_op, linalg_compiler
from pypto_ir import KernelError, embed
from pypto_ir.emit.pto_isa import PtoIsaTarget


def test_the_linalg_example_is_right_and_gains_from_more_blocks(capsys):
    linalg_compiler.main()
    one, five = (int(line.split()[-2]) for line in capsys.readouterr().out.splitlines())
    assert five < one / 2


def test_the_foreign_op_is_checked_and_synchronised(capsys):
    foreign_op.main()
    assert "without sync: race" in capsys.readouterr().out


def test_the_foreign_op_survives_lowering_and_text():
    text = foreign_op.KERNEL.replace("xfp32>) {", 'xfp32>) attributes {sync = "complete", multi_buffer = 2} {')
    module = embed.parse(text, dialects=[foreign_op.SCAN])
    embed.run_passes(module)
    assert "interp.issue V scan.prefix_sum" in embed.to_text(module)
    x, y = np.ones((64, 128), np.float32), np.zeros((64, 128), np.float32)
    with pypto_ir.options(checks="strict"):
        embed.simulate(embed.parse(embed.to_text(module), dialects=[foreign_op.SCAN]), x, y)
    assert (y == np.arange(128, 0, -1)).all()


def test_the_foreign_op_verifies_its_own_rule():
    text = foreign_op.KERNEL.replace("%sums = tile.make : !tile.buf<8x", "%sums = tile.make : !tile.buf<16x")
    with pytest.raises(KernelError, match=r":9: .*give them one type"):
        embed.parse(text, dialects=[foreign_op.SCAN])


def test_the_exporter_refuses_the_foreign_op():
    module = embed.parse(foreign_op.KERNEL, dialects=[foreign_op.SCAN])
    with pytest.raises(KernelError, match=r"scan\.prefix_sum"):
        PtoIsaTarget().emit(Context(), module, StringIO())


@embed.declare
class FillOp(embed.Instruction):
    """It declares a read, but `fill` writes."""

    name = "wrong.fill"
    PIPE = embed.Pipe.V

    tile = embed.operand(embed.TileType, role=embed.Role.READ)
    value = embed.index()


def test_missing_semantics_and_a_wrong_role_are_reported(capsys):
    text = foreign_op.KERNEL.replace("scan.prefix_sum %sums, %rows, reverse = true", "wrong.fill %sums, %row")
    module = embed.parse(text, dialects=[Dialect("wrong", [FillOp])])
    x, y = np.ones((2, 64, 128), np.float32)
    with pytest.raises(KernelError, match=r"wrong\.fill"):
        embed.simulate(module, x, y)

    @embed.implements(FillOp)
    def fill(machine, op, tile, value):
        machine.print(f"<{value}>")
        tile.write(np.full(tile.valid, value, np.float32))

    with pypto_ir.options(sync="complete"), pytest.raises(KernelError, match="race"):
        embed.simulate(module, x, y)
    assert "<0><8><16>" in capsys.readouterr().out
