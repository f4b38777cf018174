"""Vector kernels with no addresses, given as text, in a UB that has room for only so many tiles."""

import textwrap

import numpy as np
from support.sources import define
from xdsl.context import Context

import pypto_ir
from pypto_ir.diagnostics import collect_remarks
from pypto_ir.dialects.tile.descriptors import AllocationOp
from pypto_ir.passes.lower_kernel import LowerKernelPass

ROWS, COLS, BANDS = 16, 64, 10
TILE = ROWS * COLS * 4

VECTOR_FUNCTION = """
@pl.vector_function
def first_row(out, source):
    every = pl.vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
    row = pl.vf.load_align(source, 0)
    pl.vf.store_align(out, row, every)
"""

_HEAD = """
Space, Pipe = pl.MemorySpace, pl.PipeType
Bands = pl.Tensor[[BANDS * R, C], pl.DT_FP32]

def kind(rows=R, space=Space.Vec, cols=C):
    return pl.TileType(shape=[rows, cols], dtype=pl.DT_FP32, target_memory=space)

def get(tile, tensor, band):
    pl.load(tile, tensor, [band * R, 0])

def put(tensor, band, tile):
    pl.store(tensor, tile, [band * R, 0])

@pl.jit(**options)
def kernel(x: Bands, y: Bands, n: pl.DT_INT64):
    ballast = pl.make_tile(kind(1), addr=ROOM, size=pl.memory_capacity(Space.Vec) - ROOM)
"""


class Planned:
    def __init__(self, body, room=40, functions="", section="vector", **options):
        body = textwrap.dedent(body)
        body = f"with pl.section_{section}():\n{textwrap.indent(body, '    ')}" if section else body
        self.source = textwrap.dedent(functions) + _HEAD + textwrap.indent(body, "    ")
        names = {"R": ROWS, "C": COLS, "BANDS": BANDS, "ROOM": int(room * TILE)}
        self.kernel = define(self.source, options={"auto_sync": True, "fuse": False, **options}, **names)["kernel"]
        self.x = np.random.default_rng(0).integers(-9, 10, (BANDS, ROWS, COLS)).astype(np.float32)

    def addresses(self):
        """Of each slot, in tiles, by name."""
        module = self.kernel.to_ir()
        with collect_remarks() as self.remarks:
            LowerKernelPass(stop_after="plan-memory").apply(Context(), module)
        tiles = (op for op in module.walk() if isinstance(op, AllocationOp) and op.result.name_hint != "ballast")
        return {op.result.name_hint: [address / TILE for address in op.slot_addresses()] for op in tiles}

    def depths(self):
        return {name: len(slots) for name, slots in self.addresses().items()}

    def run(self, n=0, stores_undefined=False, **options):
        """`y` as bands, after a strict run, or one that must warn that it stores undefined bytes."""
        y = np.zeros_like(self.x)
        checks = "default" if stores_undefined else "strict"
        with pypto_ir.options(checks=checks, fill="poison", **options), collect_remarks():
            self.report = self.kernel[None, 1](self.x.reshape(-1, COLS), y.reshape(-1, COLS), n)
        assert [finding.kind for finding in self.report.findings] == ["uninitialised"] * stores_undefined
        return y
