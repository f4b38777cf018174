"""A kernel with no sync at all: the race that it has, the flags that the compiler adds, and the checked result."""

import contextlib
import io

import numpy as np
from xdsl.ir import Operation

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.dialects import pipe
from pypto_ir.dialects.instruction import Instruction
from pypto_ir.dialects.locations import source_of
from pypto_ir.dialects.plugins import make_context
from pypto_ir.dialects.structure import as_loop
from pypto_ir.passes.lower_kernel import LowerKernelPass

ROWS, COLS, BLOCKS = 32, 256, 8
Matrix = pl.Tensor[[pl.DYNAMIC, COLS], pl.DT_FP32]


@pl.jit()
def add_relu(x: Matrix, y: Matrix, out: Matrix):
    kind = pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)
    a = pl.make_tile(kind, addr=0x00000)
    b = pl.make_tile(kind, addr=0x08000)
    total = pl.make_tile(kind, addr=0x10000)
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            pl.load(a, x, [row, 0])
            pl.load(b, y, [row, 0])
            pl.add(total, a, b)
            pl.relu(total, total)
            pl.store(out, total, [row, 0])


def show_schedule(op: Operation, indent: str = "") -> None:
    """Show each loop and instruction as its source line, with the sync around it."""
    if isinstance(op, pipe.SyncOp):
        print(f"  + {indent}{op!s}")
    elif isinstance(op, Instruction):
        print(f"    {indent}{source_of(op).excerpt()}  # on {op.pipe()}")
    elif as_loop(op):
        print(f"    {indent}{source_of(op).excerpt()}")
        indent += "    "
    for region in op.regions:
        for inner in region.ops:
            show_schedule(inner, indent)


def main() -> None:
    x, y = np.random.default_rng(0).standard_normal((2, 4 * BLOCKS * ROWS, COLS), np.float32)
    out = np.zeros_like(x)

    print(f"1. add_relu on {BLOCKS} vector cores, as written: nothing orders its pipes.\n")
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # its warnings, which would bury the race
            add_relu[None, BLOCKS](x, y, out)
    except pypto_ir.KernelError as error:
        races = [finding for finding in error.findings if finding.kind == "race"]
        print(f"{races[0]}\n\n... and {len(races) - 1} more races.\n")
    else:
        raise SystemExit("the race was not found")

    print('2. With sync="complete", the compiler adds the lines marked +.\n')
    with pypto_ir.options(sync="complete", checks="strict"):
        module = add_relu.to_ir()
        LowerKernelPass().apply(make_context(), module)
        show_schedule(module)
        out[:] = np.nan
        report = add_relu[None, BLOCKS](x, y, out)

    print(f"\n3. Under strict checks: {len(report.findings)} findings, {report.cycles} modelled cycles.")
    np.testing.assert_array_equal(out, np.maximum(x + y, 0))
    print(f"   All {out.size} results equal NumPy's. OK")


if __name__ == "__main__":
    main()
