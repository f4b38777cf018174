"""Small pieces for tests that run one op in a kernel."""

import numpy as np
import pytest

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.sim.numerics import numpy_dtype

Space = pl.MemorySpace


def matrix(dtype):
    """The annotation of a 2-D tensor of any size."""
    return pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], dtype]


def tile(shape, dtype, slot, space=Space.Vec, layout=None, compact=None):
    """In a kernel: a tile in one of the 16 KiB slots of its memory."""
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout, compact=compact)
    return pl.make_tile(kind, addr=slot * 0x4000)


def fit(target, tensor):
    """In a kernel: give a tile the valid shape of a 2-D tensor."""
    pl.set_validshape(target, [tensor.shape[0], tensor.shape[1]])
    return target


def fetch(target, tensor):
    """In a kernel: load all of a 2-D tensor."""
    pl.load(fit(target, tensor), tensor, [0, 0])
    return target


def sample(shape, dtype, seed=0):
    """Return random values with no zeros. Integers span their whole range."""
    rng, kind = np.random.default_rng(seed), numpy_dtype(dtype)
    if dtype.is_int():
        values = rng.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind, endpoint=True)
        return np.where(values == 0, 1, values).astype(kind)
    return (rng.uniform(0.25, 4, shape) * rng.choice([-1, 1], shape)).astype(kind)


def refused(kernel, *arguments, match, kind="invalid"):
    """Assert that the launch fails with a located finding."""
    with pytest.raises(pypto_ir.KernelError, match=match) as caught:
        kernel(*arguments)
    finding = caught.value.findings[0]
    assert finding.kind == kind
    assert finding.locations[0].line
