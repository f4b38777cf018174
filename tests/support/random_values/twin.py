"""The value-style language in NumPy, so that Python itself can run a kernel's body. It uses nothing of pypto_ir.

A tile is its valid region, in float64. `Unfit` is raised wherever the result would be undefined, or would depend on
rounding, so a program that runs to its end has one right answer.
"""

import builtins
import operator
from dataclasses import dataclass
from functools import partial, partialmethod
from types import SimpleNamespace

import ml_dtypes
import numpy as np

NUMPY_TYPES = {
    "FP32": np.float32,
    "FP16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "FP8E4M3FN": ml_dtypes.float8_e4m3fn,
    "INT32": np.int32,
    "INT8": np.int8,
}
LARGEST = 2**14
ROUNDINGS = {
    "round": lambda values: np.trunc(values + np.copysign(0.5, values)),
    "rint": np.rint,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
}
ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


class Unfit(Exception):
    pass


def require(condition):
    if not condition:
        raise Unfit


def corner(data, rows, cols):
    require(rows <= data.shape[0] and cols <= data.shape[1])
    return data[:rows, :cols]


@dataclass
class Tile:
    data: np.ndarray
    shape: tuple
    dtype: str

    def exact(self):
        require((np.abs(self.data) <= LARGEST).all() and (self.data * 16 % 1 == 0).all())
        require((self.data.astype(NUMPY_TYPES[self.dtype]).astype(np.float64) == self.data).all())
        return self

    def holding(self, data):
        return Tile(data, self.shape, self.dtype).exact()

    def combined(self, formula, other):
        if not isinstance(other, Tile):
            return self.holding(formula(self.data, other))
        if other.shape != self.shape:
            return expand(formula, int(other.shape[0] == self.shape[0]), self, other)
        return self.holding(formula(self.data, corner(other.data, *self.data.shape)))

    __add__ = partialmethod(combined, operator.add)
    __sub__ = partialmethod(combined, operator.sub)
    __mul__ = partialmethod(combined, operator.mul)
    __rsub__ = partialmethod(combined, lambda tile, number: number - tile)


def load(tensor, offsets, shape, valid_shape=None, target_memory=None):
    (dtype,) = (name for name, kind in NUMPY_TYPES.items() if tensor.dtype == kind)
    data = corner(tensor[offsets[0] :, offsets[1] :], *(valid_shape or shape))
    return Tile(data.astype(np.float64), tuple(shape), dtype)


def store(tile, offsets, tensor):
    require(tile.data is not None)
    corner(tensor[offsets[0] :, offsets[1] :], *tile.data.shape)[...] = tile.data


def matmul(lhs, rhs, a_trans=False, b_trans=False):
    lhs, rhs = transpose(lhs) if a_trans else lhs, transpose(rhs) if b_trans else rhs
    depth = lhs.data.shape[1]
    left, right = lhs.data, corner(rhs.data, depth, rhs.data.shape[1])
    require(depth and not (left % 1).any() and not (right % 1).any() and (abs(left) @ abs(right) <= LARGEST).all())
    return Tile(left @ right, (lhs.shape[0], rhs.shape[1]), "INT32" if lhs.dtype == "INT8" else "FP32")


def matmul_acc(acc, lhs, rhs, init_cond=False, **transposes):
    product = matmul(lhs, rhs, **transposes)
    if init_cond:
        return product
    require(acc.data is not None)
    total = acc.data.copy()
    corner(total, *product.data.shape)[...] += product.data
    return acc.holding(total)


def expand(formula, axis, tile, line):
    wanted = (tile.data.shape[0], 1) if axis else (1, tile.data.shape[1])
    return tile.holding(formula(tile.data, corner(line.data, *wanted)))


def reduce(formula, axis, tile):
    require(tile.data.shape[axis] and (formula is not np.sum or (abs(tile.data).sum(axis) <= LARGEST).all()))
    shape = (tile.shape[0], 1) if axis else (1, tile.shape[1])
    dtype = "INT32" if formula in (np.argmax, np.argmin) else tile.dtype
    return Tile(formula(tile.data, axis=axis, keepdims=True).astype(np.float64), shape, dtype).exact()


def partly(formula, first, second):
    small, large = sorted((first.data, second.data), key=np.shape)
    result = large.copy()
    corner(result, *small.shape)[...] = formula(small, corner(large, *small.shape))
    return first.holding(result)


def cast(tile, dtype, mode="round"):
    if dtype == "INT8":
        Tile(tile.data, tile.shape, "FP16").exact()  # no target goes there directly from 32 bits
    return Tile(ROUNDINGS[mode](tile.data) if "INT" in dtype else tile.data, tile.shape, dtype).exact()


def fillpad(tile):
    return tile.holding(np.pad(tile.data, [(0, a - b) for a, b in zip(tile.shape, tile.data.shape, strict=True)]))


def slice_of(tile, shape, offsets):
    return Tile(tile.data[offsets[0] :, offsets[1] :][: shape[0], : shape[1]], tuple(shape), tile.dtype)


def assemble(whole, part, offsets):
    result = whole.data.copy()
    corner(result[offsets[0] :, offsets[1] :], *part.data.shape)[...] = part.data
    return whole.holding(result)


def concat(left, right):
    require(left.data.shape == (len(right.data), left.shape[1]))
    return Tile(np.hstack([left.data, right.data]), (left.shape[0], left.shape[1] + right.shape[1]), left.dtype)


def reshape(tile, shape):
    require(tile.data.shape[1] == tile.shape[1] and tile.data.size and tile.data.size % shape[1] == 0)
    return Tile(tile.data.reshape(-1, shape[1]), tuple(shape), tile.dtype)


def transpose(tile):
    return Tile(tile.data.T, tile.shape[::-1], tile.dtype)


def gather(tile, dim=None, index=None, mask_pattern=None):
    if mask_pattern is not None:
        return Tile(tile.data[:, mask_pattern::2], (tile.shape[0], tile.shape[1] // 2), tile.dtype)
    axis, positions = dim % 2, index.data.astype(int)
    require(((positions >= 0) & (positions < tile.data.shape[axis])).all())
    source = corner(tile.data, *(tile.data.shape[it] if it == axis else positions.shape[it] for it in (0, 1)))
    return Tile(np.take_along_axis(source, positions, axis), index.shape, tile.dtype)


def compare(tile, other, cmp_type):
    test = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)[cmp_type]
    return tile.combined(lambda left, right: test(left, right).astype(np.float64), other)


def select(mask, chosen, otherwise):
    return chosen.holding(np.where(mask.data, *(corner(it.data, *mask.data.shape) for it in (chosen, otherwise))))


def sort32(tile, positions):
    """Only the values of the records are known, as the order of equal ones is not."""
    require(tile.data.shape == tile.shape)
    values = -np.sort(-tile.data.reshape(len(tile.data), -1, 32)).reshape(tile.shape)
    return Tile(values.repeat(2, axis=1), (tile.shape[0], tile.shape[1] * 2), tile.dtype)


def _names():
    yield from ((name, name) for name in NUMPY_TYPES)
    for function in (load, store, matmul, matmul_acc, cast, fillpad, assemble, concat, reshape, transpose):
        yield function.__name__, function
    for side, axis in ("row", 1), ("col", 0):
        yield f"{side}_expand", partial(expand, lambda tile, line: line + 0 * tile, axis)
        for name in ("sum", "max", "min", "argmax", "argmin"):
            yield f"{side}_{name}", partial(reduce, getattr(np, name), axis)
        for name, formula in ARITHMETIC.items():
            yield f"{side}_expand_{name}", partial(expand, formula, axis)
    for name, formula in ARITHMETIC.items():
        yield f"part_{name}", partial(partly, formula)
    # These round, so a program only stores them.
    for name, formula in {"exp": np.exp, "log": np.log, "sqrt": np.sqrt, "recip": np.reciprocal}.items():
        yield name, lambda tile, formula=formula: Tile(formula(tile.data), tile.shape, tile.dtype)


pl = SimpleNamespace(
    **dict(_names()),
    Mem=SimpleNamespace(Vec=None, Mat=None, Left=None, Right=None, Acc=None),
    tile=SimpleNamespace(MaskPattern=SimpleNamespace(P0101=0, P1010=1)),
    range=range,
    pipeline=lambda count, stage: range(count),
    gather=gather,
    cmp=compare,
    sel=select,
    sort32=sort32,
    arange=lambda start, shape, dtype: Tile(start + np.arange(shape[1])[None] * 1.0, tuple(shape), dtype),
    create_tensor=lambda shape, dtype: Tile(None, tuple(shape), dtype),
    UINT32="UINT32",
    min=builtins.min,
    slice=slice_of,
    transpose_view=transpose,
    move=lambda tile, target_memory: tile,
    create_tile=lambda shape, dtype, target_memory=None: Tile(None, tuple(shape), dtype),
    full=lambda shape, dtype, value: Tile(np.full(shape, float(value)), tuple(shape), dtype),
    set_validshape=lambda tile, rows, cols: tile.holding(corner(tile.data, rows, cols)),
    matmul_bias=lambda lhs, rhs, bias: expand(np.add, 0, matmul(lhs, rhs), bias),
    maximum=lambda tile, other: tile.combined(np.maximum, other),
    minimum=lambda tile, other: tile.combined(np.minimum, other),
    abs=lambda tile: tile.holding(np.abs(tile.data)),
    neg=lambda tile: tile.holding(-tile.data),
    relu=lambda tile: tile.holding(np.maximum(tile.data, 0)),
)
