"""What describes a case, and what its kernels share."""

import runpy
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pypto_ir.compat
import pypto_ir.language as pl
from pypto_ir.language import Vf as vf
from pypto_ir.target import TARGETS

F16, F32, LANES = pl.DT_FP16, pl.DT_FP32, 64
Halves, Singles = (pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], dtype] for dtype in (F16, F32))
COSTS = TARGETS["ascend950"].costs


@dataclass(frozen=True)
class Case:
    plain: Callable
    """A function of tile ops with no addresses, rings, sync or vector functions, not yet under `pl.jit`."""
    by_hand: Callable[[], Sequence]
    """Gives the hand-written kernels, of which the fastest counts."""
    inputs: Callable
    """Takes a NumPy generator and the number of blocks. The kernels take these arrays, and then their output."""
    reference: Callable
    """Takes the inputs, and gives the output in its dtype."""
    floors: Callable[..., dict[str, float]]
    """Takes the number of blocks and a kernel's arguments, and gives the cycles that each pipe needs at least."""
    rtol: float = 1e-5
    atol: float = 1e-6
    buffers: int = 2


def streaming_floors(port_cycles):
    """For a kernel that reads its inputs once, and holds a compute port this long for each 64 elements of output."""

    def floors(blocks, *arguments):
        *inputs, out = arguments
        read, ports = sum(it.nbytes for it in inputs), COSTS.vector_function_ports["compute"]
        return {
            "V": out.size / LANES * port_cycles / ports / blocks,
            "MTE2": read / COSTS.dram.pipe_bandwidth / blocks,
            "MTE3": out.nbytes / COSTS.l2.pipe_bandwidth / blocks,
            "DRAM": read / COSTS.dram.chip_bandwidth,
        }

    return floors


def example(name):
    """Load one of the examples, and return its globals."""
    pypto_ir.compat.install()
    with redirect_stdout(None):
        return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def tile(rows, cols, dtype=F32, **details):
    return pl.make_tile(pl.TileType(shape=[rows, cols], dtype=dtype, target_memory=pl.MemorySpace.Vec, **details))


def pair(rows, cols, dtype, number, **details):
    """Make the `number`th double buffer, of at most 32 KiB a slot."""
    kind = pl.TileType(shape=[rows, cols], dtype=dtype, target_memory=pl.MemorySpace.Vec, **details)
    return pl.make_tile_group(type=kind, addrs=number * 0x10000, mutex_ids=[2 * number, 2 * number + 1])


def tree(combine, values, mask):
    """Combine up to 16 registers in pairs, so that the chain is short."""
    for _ in (1, 2, 4, 8):
        joined = [combine(values[at], values[at + 1], mask) for at in range(0, len(values) - 1, 2)]
        values = joined + values[2 * len(joined) :]
    return values[0]


def load_widened(source, offset, mask):
    return vf.astype(vf.load_align(source, offset, dist=pl.LoadDist.UNPK_B16), mask, dtype=F32)


def store_narrowed(pointer, value, mask):
    halves = vf.astype(value, mask, dtype=F16, saturate=pl.SaturateMode.ON)
    vf.store_align(pointer, halves, mask, dist=pl.StoreDist.PACK_B32)
