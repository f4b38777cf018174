"""Layer norm of fp16 rows of up to 1024 elements, computed in fp32. The kernel has no sync: the compiler places it."""

import numpy as np
import pypto_pro.language as pl

ROWS, COLS = 8, 1024
EPSILON = 1e-5
Matrix = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16]
Weights = pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32]


def vec(rows, cols, dtype, address):
    kind = pl.TileType(shape=[rows, cols], dtype=dtype, target_memory=pl.MemorySpace.Vec, valid_shape=[-1, -1])
    return pl.make_tile(kind, addr=address)


def load_weights(weights, address):
    line = vec(1, COLS, pl.DT_FP32, address)
    pl.set_validshape(line, [1, weights.shape[1]])
    pl.load(line, weights, [0, 0])
    return line


@pl.jit(auto_sync=True)
def layer_norm(x: Matrix, gamma: Weights, beta: Weights, out: Matrix):
    with pl.section_vector():
        source, result = vec(ROWS, COLS, pl.DT_FP16, 0x0000), vec(ROWS, COLS, pl.DT_FP16, 0x4000)
        values, squares = vec(ROWS, COLS, pl.DT_FP32, 0x8000), vec(ROWS, COLS, pl.DT_FP32, 0x10000)
        scratch = vec(ROWS, COLS, pl.DT_FP32, 0x18000)
        scale, shift = load_weights(gamma, 0x20000), load_weights(beta, 0x21000)
        # One value for each row. Reductions need it as a column, and elementwise ops as a row.
        column, as_row = vec(ROWS, 1, pl.DT_FP32, 0x22000), vec(1, ROWS, pl.DT_FP32, 0x22000)
        height, width = x.shape
        for row in pl.range(pl.get_block_idx() * ROWS, height, pl.get_block_num() * ROWS):
            valid = [pl.min(ROWS, height - row), width]
            pl.set_validshape(source, valid)
            pl.set_validshape(values, valid)
            pl.set_validshape(squares, valid)
            pl.set_validshape(result, valid)
            pl.load(source, x, [row, 0])
            pl.cast(values, source)

            pl.sum(column, values, scratch)
            pl.mul(as_row, as_row, 1 / width)
            pl.expand_sub(values, values, column)

            pl.mul(squares, values, values)
            pl.sum(column, squares, scratch)
            pl.mul(as_row, as_row, 1 / width)
            pl.add(as_row, as_row, EPSILON)
            pl.rsqrt(as_row, as_row)
            pl.expand_mul(values, values, column)

            pl.expand_mul(values, values, scale, dim=1)
            pl.col_expand_add(values, values, shift)
            pl.cast(result, values, mode=pl.RoundMode.CAST_RINT)
            pl.store(out, result, [row, 0])


rng = np.random.default_rng(0)
for shape, cores in (((1, 1), 1), ((8, 1024), 2), ((37, 100), 2), ((203, 777), 5)):
    x = (3 + 2 * rng.standard_normal(shape)).astype(np.float16)
    gamma, beta = rng.standard_normal((2, 1, shape[1])).astype(np.float32)
    out = np.full_like(x, np.nan)
    layer_norm[None, cores](x, gamma, beta, out)
    exact = x.astype(np.float64)
    normal = (exact - exact.mean(axis=1, keepdims=True)) / np.sqrt(exact.var(axis=1, keepdims=True) + EPSILON)
    np.testing.assert_allclose(out, normal * gamma + beta, rtol=1e-3, atol=1e-5)
print("OK")
