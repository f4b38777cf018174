"""An instruction in a dialect of its own, which pypto-ir synchronises, checks and simulates as it does its own."""

import numpy as np
from xdsl.ir import Dialect

import pypto_ir
from pypto_ir import embed
from pypto_ir.embed import Machine, Pipe, Role, TileType, TileView


@embed.declare
class PrefixSumOp(embed.Instruction):
    """The running sum along each row of `source`."""

    name = "scan.prefix_sum"
    PIPE = Pipe.V

    out = embed.operand(TileType, role=Role.WRITE)
    source = embed.operand(TileType, role=Role.READ)
    reverse = embed.option(bool, False)

    def check(self) -> None:
        embed.require(self.out.type == self.source.type, "`out` and `source` differ; give them one type")


@embed.implements(PrefixSumOp)
def prefix_sum(machine: Machine, op: PrefixSumOp, out: TileView, source: TileView) -> None:
    step = -1 if op.reverse else 1
    values = source.read()
    out.write(np.cumsum(values[:, ::step], axis=1, dtype=values.dtype)[:, ::step])
    machine.spend(values.size / 8)


SCAN = Dialect("scan", [PrefixSumOp])

KERNEL = """\
func.func @suffix_sums(%x: !tile.tensor<64x128xfp32>, %y: !tile.tensor<64x128xfp32>) {
  %start = arith.constant 0 : index
  %stop = arith.constant 64 : index
  %step = arith.constant 8 : index
  %rows = tile.make : !tile.buf<8x128xfp32, Vec, ND>
  %sums = tile.make : !tile.buf<8x128xfp32, Vec, ND>
  scf.for %row = %start to %stop step %step {
    tile.load %rows, %x, [%row, 0]
    scan.prefix_sum %sums, %rows, reverse = true
    tile.store %y, %sums, [%row, 0]
  }
  func.return
}
"""


def main() -> None:
    module = embed.parse(KERNEL, "suffix_sums.mlir", dialects=[SCAN])
    x = np.random.default_rng(0).integers(-9, 9, (64, 128)).astype(np.float32)
    y = np.zeros_like(x)
    try:
        embed.simulate(module, x, y)
    except pypto_ir.KernelError as error:
        print("without sync:", ", ".join(finding.kind for finding in error.findings))
    with pypto_ir.options(sync="complete", checks="strict"):
        report = embed.simulate(module, x, y)
    np.testing.assert_array_equal(y, x @ np.tril(np.ones((128, 128), np.float32)))
    print(f"with sync: right, in an estimated {report.cycles} cycles")


if __name__ == "__main__":
    main()
