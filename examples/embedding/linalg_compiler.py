"""A toy compiler from `linalg.matmul` and `linalg.add` on f32 memrefs to the Ascend 950.

It only tiles. Addresses, multi-buffering, flags within a core and signals between cores come from pypto-ir.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, ModuleOp, StringAttr, f32
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Operation, SSAValue

import pypto_ir
from pypto_ir import embed

TILE = 64

LAYER = """\
func.func @layer(%a: memref<128x256xf32>, %b: memref<256x192xf32>, %c: memref<128x192xf32>,
                 %bias: memref<128x192xf32>, %out: memref<128x192xf32>) {
  linalg.matmul ins(%a, %b : memref<128x256xf32>, memref<256x192xf32>) outs(%c : memref<128x192xf32>)
  linalg.add ins(%c, %bias : memref<128x192xf32>, memref<128x192xf32>) outs(%out : memref<128x192xf32>)
  func.return
}
"""


def shape_of(value: SSAValue) -> tuple[int, ...]:
    memref = value.type
    if not isinstance(memref, MemRefType) or memref.element_type != f32:
        raise ValueError(f"{memref} is not supported; use a memref of f32")
    if len(shape := memref.get_shape()) != 2 or any(size < 1 or size % TILE for size in shape):
        raise ValueError(f"{memref} is not whole tiles; use two sizes that are multiples of {TILE}")
    return shape


@contextmanager
def tile_loop(start: int, stop: int) -> Iterator[SSAValue]:
    first, last, step = (arith.ConstantOp(IntegerAttr(bound, IndexType())) for bound in (start, stop, TILE))
    loop = scf.ForOp(first, last, step, [], Block(arg_types=[IndexType()]))
    with ImplicitBuilder(loop.body) as (offset,):
        yield offset
        scf.YieldOp()


class Lowering:
    """Lowers one linalg op. What it builds keeps that op's line, so findings point into the user's program."""

    def __init__(self, op: Operation, tensors: dict[SSAValue, SSAValue]) -> None:
        self.op = op
        self.lhs, self.rhs, self.out = (tensors[value] for value in op.operands)
        self.rows, self.cols = shape_of(op.operands[2])

    def emit(self, name: str, *arguments: Any, **options: Any) -> Operation:
        return embed.build(name, *arguments, origin=self.op, **options)

    def tile(self, memory: str = "Vec", layout: str = "ND") -> SSAValue:
        (tile,) = self.emit("tile.make", result_type=embed.tile_type((TILE, TILE), "fp32", memory, layout)).results
        tile.name_hint = memory.lower()  # what findings call it
        return tile

    def add(self) -> None:
        with embed.section("vector"):
            lhs, rhs, total = (self.tile() for _ in range(3))
            # Both vector cores of the block run the section, so each takes half of a tile's rows.
            half = arith.ConstantOp(IntegerAttr(TILE // 2, IndexType()))
            share = arith.MuliOp(self.emit("system.subblock_idx"), half)
            for tile in (lhs, rhs, total):
                self.emit("tile.set_validshape", tile, [TILE // 2, TILE])
            with tile_loop(0, self.rows) as row, tile_loop(0, self.cols) as col:
                corner = [arith.AddiOp(row, share).result, col]
                self.emit("tile.load", lhs, self.lhs, corner)
                self.emit("tile.load", rhs, self.rhs, corner)
                self.emit("tile.add", total, lhs, rhs)
                self.emit("tile.store", self.out, total, corner)

    def matmul(self) -> None:
        with embed.section("cube"), tile_loop(0, self.rows) as row, tile_loop(0, self.cols) as col:
            total = self.tile("Acc", "NZ")
            self.emit("tile.matmul", total, *self.factors(row, 0, col))
            with tile_loop(TILE, shape_of(self.op.operands[0])[1]) as depth:
                self.emit("tile.matmul_acc", total, total, *self.factors(row, depth, col))
            # linalg.matmul adds to its output.
            self.emit("tile.store", self.out, total, [row, col], atomic="AtomicAdd")

    def factors(self, row: SSAValue, depth: SSAValue | int, col: SSAValue) -> list[SSAValue]:
        """Bring one tile of each input through L1 to the cube unit."""
        factors = [self.tile("Left", "NZ"), self.tile("Right", "ZN")]
        for factor, tensor, corner in zip(factors, (self.lhs, self.rhs), ([row, depth], [depth, col]), strict=True):
            staged = self.tile("Mat", "NZ")
            self.emit("tile.load", staged, tensor, corner)
            self.emit("tile.move", factor, staged)
        return factors


def lower_function(source: func.FuncOp, buffers: int) -> func.FuncOp:
    types = [embed.tensor_type(shape_of(value), "fp32") for value in source.args]
    kernel = func.FuncOp(source.sym_name.data, (types, []))
    kernel.location = source.location
    kernel.attributes |= {
        "kind": StringAttr("hybrid"),
        "sync": StringAttr("complete"),
        "multi_buffer": IntegerAttr(buffers, 64),
    }
    tensors: dict[SSAValue, SSAValue] = dict(zip(source.args, kernel.args, strict=True))
    for memref, tensor in tensors.items():
        tensor.name_hint = memref.name_hint
    with ImplicitBuilder(kernel.body):
        for op in source.body.ops:
            if isinstance(op, linalg.MatmulOp):
                Lowering(op, tensors).matmul()
            elif isinstance(op, linalg.AddOp):
                Lowering(op, tensors).add()
            elif not isinstance(op, func.ReturnOp):
                raise ValueError(f"{op.name} is not supported; use linalg.matmul and linalg.add")
        func.ReturnOp()
    return kernel


def compile_linalg(text: str, buffers: int = 2) -> ModuleOp:
    source = embed.parse(text, "layer.mlir")
    return ModuleOp([lower_function(op, buffers) for op in source.ops if isinstance(op, func.FuncOp)])


def main() -> None:
    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 4, shape).astype(np.float32) for shape in ((128, 256), (256, 192)))
    bias = random.integers(-4, 4, (128, 192)).astype(np.float32)
    for buffers in (1, 2):
        c, out = np.ones_like(bias), np.zeros_like(bias)
        with pypto_ir.options(checks="strict"):
            report = embed.simulate(compile_linalg(LAYER, buffers), a, b, c, bias, out)
        np.testing.assert_array_equal(out, 1 + a @ b + bias)
        print(f"{buffers} buffer(s): right, in an estimated {report.cycles} cycles")


if __name__ == "__main__":
    main()
