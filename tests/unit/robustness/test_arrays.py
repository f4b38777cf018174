"""Awkward arrays give the right result in both languages, or a message that names what is awkward."""

import numpy as np
import pytest
import torch

import pypto_ir.language as pl
import pypto_ir.language.value as value
from pypto_ir import KernelError

Matrix = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]


@pl.jit(auto_sync=True)
def with_tiles(x: Matrix, out: Matrix):
    tile = pl.make_tile(pl.TileType(shape=[8, 64], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec), addr=0)
    with pl.section_vector():
        pl.load(tile, x, [0, 0])
        pl.add(tile, tile, tile)
        pl.store(out, tile, [0, 0])


@value.jit
def with_values(x: value.Tensor, out: value.Out[value.Tensor]):
    with value.at(level=value.Level.CORE_GROUP):
        value.store(value.load(x, [0, 0], [8, 64]) * 2.0, [0, 0], out)


def ramp():
    return np.arange(512, dtype=np.float32).reshape(8, 64)


def misaligned(array):
    return np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize("kernel", [with_tiles, with_values])
@pytest.mark.parametrize("awkward", [misaligned, np.ma.array, lambda it: torch.from_numpy(it).requires_grad_()])
def test_accepted(kernel, awkward):
    kernel(awkward(ramp()), out := awkward(ramp()))
    assert out.tolist() == (ramp() * 2).tolist()


@pytest.mark.parametrize("kernel", [with_tiles, with_values])
@pytest.mark.parametrize(
    ("awkward", "words"),
    [
        (np.asfortranarray, "not contiguous"),
        (lambda it: np.frombuffer(it.tobytes(), it.dtype).reshape(it.shape), "read-only"),
        (lambda it: it.astype(it.dtype.newbyteorder()), "byte order"),
        (lambda it: it[:0], r"shape \[0, 64\]"),
        (lambda it: it.astype(object), "Python objects"),
        (lambda it: it.astype(np.float64), "float64"),
        (lambda it: torch.from_numpy(it).to("meta"), "on meta"),
        (lambda it: torch.tensor([[1j]]).conj().imag.expand(it.shape), "lazy tensor"),
    ],
)
def test_refused(kernel, awkward, words):
    with pytest.raises(KernelError, match=f"`out`.*{words}"):
        kernel(ramp(), awkward(ramp()))


@pytest.mark.parametrize("make", [np.asarray, torch.from_numpy])
def test_bytes_of_another_width_draw_a_warning(make):
    @pl.jit
    def copy_one(x: pl.Tensor[[2], pl.DT_UINT32], out: pl.Tensor[[1], pl.DT_INT64]):
        out[0] = x[1]

    out = np.zeros(1, np.int64)
    assert not copy_one(make(np.array([1, 2], np.int32)), out).findings
    assert out[0] == 2
    (only,) = copy_one(make(np.array([1, 2], np.int64)), out).findings
    assert (only.kind, only.severity) == ("unsettled", "warning")
    assert "`x` has dtype int64, whose bytes are read as uint32" in only.message
