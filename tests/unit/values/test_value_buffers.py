"""Values that share a buffer: tiles that a loop updates in place, reshaped partial tiles, and slices of windows."""

import numpy as np
import pytest
from support.value_programs import PLATFORMS, define, run_strictly, scoped, uniform

from pypto_ir import KernelError

X, Y = uniform(256, 128), uniform(128, 128, seed=1)
A = X[:32, :32]
LARGE, SMALL = "t = pl.load(y, [0, 0], [128, 128])\n", "t = pl.load(x, [0, 0], [32, 32])\n"
TWICE = "for i in pl.range(2):\n    "
BODIES = {
    "a running sum of 64 KiB": (
        f"{LARGE}{TWICE}t = t + pl.load(x, [i * 128, 0], [128, 128])\nout[:] = t",
        Y + X[:128] + X[128:],
    ),
    "64 KiB assembled in two loops": (
        f"{LARGE}{TWICE}for j in pl.range(2):\n"
        "        t = pl.tile.assemble(t, pl.load(x, [i * 64, j * 64], [64, 64]), [i * 64, j * 64])\nout[:] = t",
        X[:128],
    ),
    "the first value is read after the loop": (f"{SMALL}u = t\n{TWICE}t = t + t\nout[:] = t + u", 5 * A),
    "a view of it is": (f"{SMALL}u = pl.reshape(t, [32, 32])\n{TWICE}t = t + t\nout[:] = t + u", 5 * A),
    "the old value is read after the new one is made": (
        f"{SMALL}{TWICE}u = t * 3.0\n    out[:] = t\n    t = u",
        3 * A,
    ),
    "an outer loop starts from one tile twice": (
        f"{SMALL}{TWICE}u = t\n    for j in pl.range(2):\n        u = u + u\n    out[:] = u",
        4 * A,
    ),
    "a tile is kept through a later run of the loop that computes it": (
        f"{SMALL}a = t\n{TWICE}kept = t\n    for j in pl.range(2):\n        t = t + a\nout[:] = kept + t",
        8 * A,
    ),
    "the first trip's tile is kept to the end": (
        f"{SMALL}kept = t\nfor i in pl.range(4):\n    t = t * 2.0\n    if i == 0:\n        kept = t\nout[:] = kept + t",
        18 * A,
    ),
    "a reshape keeps the valid rows": (
        f"{TWICE}pl.store(pl.reshape(pl.load(x, [0, 0], [32, 32], valid_shape=[i * 8, 32]), [16, 64]), [0, 0], out)",
        np.vstack([A[:8].reshape(4, 64), np.zeros((12, 64), np.float32)]),
    ),
}


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("name", BODIES)
def test_body(name, platform):
    body, expected = BODIES[name]
    out = np.zeros(expected.shape, np.float32)
    run_strictly(scoped(body), X, Y, out, platform=platform)
    np.testing.assert_allclose(out, expected, rtol=1e-6)


@pytest.mark.parametrize("valid", [[32, 8], [3, 32]])
def test_a_reshape_never_widens_a_stated_valid_shape(valid):
    with pytest.raises(KernelError, match="form no box in rows of 64"):
        scoped(f"pl.reshape(pl.load(x, [0, 0], [32, 32], valid_shape={valid}), [16, 64])").compile(X, Y, Y)


def on_right_halves(kernel):
    """Each of two ranks runs `kernel` on the right half of a window, which holds its `x`."""
    main = define(f"""
@pl.jit.incore
def kernel(half, signal, out):
    peer = 1 - pld.rank(pld.get_comm_ctx(half))
    pld.tensor.barrier(signal)
    {kernel}

@pl.jit
def device(x, out, data, signal):
    with pl.at(level=pl.Level.CORE_GROUP):
        data[:] = x[:, :]
    kernel(data[:, 8:16], signal, out)

@pl.jit.host
def main(x, out):
    data = pld.window(pld.alloc_window_buffer(512), [8, 16], dtype=pl.FP32)
    signal = pld.window(pld.alloc_window_buffer(8), [2, 1], dtype=pl.INT32)
    for r in pl.range(2):
        device(x[r], out[r], data, signal, device=r)
""")
    x, out = uniform(2, 8, 16), np.zeros((2, 8, 8), np.float32)
    run_strictly(main, x, out, ranks=2)
    return x[::-1, :, 8:], out


@pytest.mark.parametrize(
    "kernel",
    [
        "out[:] = pld.tile.remote_load(half, peer, [0, 0], [8, 8])",
        "pld.tensor.get(out, peer, half)",
    ],
)
def test_a_peer_sees_the_same_slice_of_a_window(kernel):
    np.testing.assert_array_equal(*on_right_halves(kernel))


def test_an_element_of_a_slice_of_a_window():
    halves, out = on_right_halves("pl.write(out, [0, 0], pl.read(half, [7, 7]))")
    np.testing.assert_array_equal(out[:, 0, 0], halves[::-1, 7, 7])


def test_a_collective_refuses_a_slice_with_gaps():
    with pytest.raises(KernelError, match="the target is a slice with gaps"):
        on_right_halves("pld.tensor.allreduce(half, signal)")
