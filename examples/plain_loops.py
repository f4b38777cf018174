"""An add and a matmul as plain loops. The compiler picks the addresses, doubles the buffers and places the sync."""

import numpy as np

import pypto_ir
import pypto_ir.language as pl

T, ROWS = 128, 56
Space = pl.MemorySpace
Halves = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16]
Floats = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]


def tile(rows, dtype, space):
    return pl.make_tile(pl.TileType(shape=[rows, T], dtype=dtype, target_memory=space))


def add(x: Floats, y: Floats, out: Floats):
    with pl.section_vector():
        a = tile(ROWS, pl.DT_FP32, Space.Vec)
        b = tile(ROWS, pl.DT_FP32, Space.Vec)
        total = tile(ROWS, pl.DT_FP32, Space.Vec)
        for row in pl.range(0, x.shape[0], ROWS):
            rows = pl.min(ROWS, x.shape[0] - row)
            pl.set_validshape(a, [rows, T])
            pl.set_validshape(b, [rows, T])
            pl.set_validshape(total, [rows, T])
            pl.load(a, x, [row, 0])
            pl.load(b, y, [row, 0])
            pl.add(total, a, b)
            pl.store(out, total, [row, 0])


def matmul(a: Halves, b: Halves, out: Floats):
    with pl.section_cube():
        a_l1 = tile(T, pl.DT_FP16, Space.Mat)
        b_l1 = tile(T, pl.DT_FP16, Space.Mat)
        left = tile(T, pl.DT_FP16, Space.Left)
        right = tile(T, pl.DT_FP16, Space.Right)
        acc = tile(T, pl.DT_FP32, Space.Acc)
        for row in pl.range(0, a.shape[0], T):
            for column in pl.range(0, b.shape[1], T):
                for k in pl.range(0, a.shape[1], T):
                    pl.load(a_l1, a, [row, k])
                    pl.load(b_l1, b, [k, column])
                    pl.move(left, a_l1)
                    pl.move(right, b_l1)
                    if k == 0:
                        pl.matmul(acc, left, right)
                    else:
                        pl.matmul_acc(acc, acc, left, right)
                pl.store(out, acc, [row, column])


rng = np.random.default_rng(0)
CASES = (
    (add, np.add, rng.integers(-3, 4, (2, 1000, T)).astype(np.float32)),
    (matmul, np.matmul, rng.integers(-3, 4, (2, 3 * T, 3 * T)).astype(np.float16)),
)
for function, formula, inputs in CASES:
    expected = formula(*inputs.astype(np.float32))
    for buffers in (1, 2):
        out = np.zeros_like(expected)
        with pypto_ir.options(checks="strict"):
            report = pl.jit(auto_sync=True, multi_buffer=buffers)(function)(*inputs, out)
        np.testing.assert_array_equal(out, expected)
        print(f"{function.__name__}, multi_buffer={buffers}: {report.cycles} cycles")
print("OK")
