"""The workloads of `simulation.py`, with the same tiles, for the two interpreters of JAX's Pallas."""

import os

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu


def _add(x, y, out):
    out[...] = x[...] + y[...]


def _matmul(a, b, out):
    @pl.when(pl.program_id(2) == 0)
    def _():
        out[...] = jnp.zeros_like(out)

    out[...] += jnp.dot(a[...], b[...], preferred_element_type=jnp.float32)


def _softmax(x, out):
    powers = jnp.exp(x[...] - x[...].max(axis=1, keepdims=True))
    out[...] = powers / powers.sum(axis=1, keepdims=True)


_TILE = pl.BlockSpec((64, 128), lambda i, j: (i, j))
_ROWS = pl.BlockSpec((8, 1024), lambda i: (i, 0))
_LEFT = pl.BlockSpec((128, 128), lambda i, j, k: (i, k))
_RIGHT = pl.BlockSpec((128, 128), lambda i, j, k: (k, j))
_PRODUCT = pl.BlockSpec((128, 128), lambda i, j, k: (i, j))
_CALLS = {
    "add": (_add, (64, 32), [_TILE, _TILE], _TILE),
    "matmul": (_matmul, (8, 8, 8), [_LEFT, _RIGHT], _PRODUCT),
    "softmax": (_softmax, (512,), [_ROWS], _ROWS),
}


def prepare(workload, inputs, races=False):
    """Compile a workload, and return a function that computes its result."""
    kernel, grid, in_specs, out_specs = _CALLS[workload]
    mode = tpu.InterpretParams(detect_races=True) if races else True
    shape = jax.ShapeDtypeStruct(inputs[0].shape, jnp.float32)
    call = pl.pallas_call(kernel, shape, grid=grid, in_specs=in_specs, out_specs=out_specs, interpret=mode)
    arrays = [jnp.asarray(each) for each in inputs]
    compiled = jax.jit(call).lower(*arrays).compile()
    return lambda: compiled(*arrays).block_until_ready()
