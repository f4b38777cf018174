"""The workloads of `simulation.py`, with the same tiles, for Triton's interpreter."""

import os

os.environ["TRITON_INTERPRET"] = "1"

import torch
import triton
import triton.language as tl

torch.set_num_threads(1)


@triton.jit
def _add(x, y, out, width: tl.constexpr):
    rows, cols = tl.program_id(0) * 64 + tl.arange(0, 64), tl.program_id(1) * 128 + tl.arange(0, 128)
    at = rows[:, None] * width + cols[None, :]
    tl.store(out + at, tl.load(x + at) + tl.load(y + at))


@triton.jit
def _matmul(a, b, out, size: tl.constexpr):
    rows, cols = tl.program_id(0) * 128 + tl.arange(0, 128), tl.program_id(1) * 128 + tl.arange(0, 128)
    total = tl.zeros((128, 128), tl.float32)
    for k in range(0, size, 128):
        depths = k + tl.arange(0, 128)
        left = tl.load(a + rows[:, None] * size + depths[None, :])
        total = tl.dot(left, tl.load(b + depths[:, None] * size + cols[None, :]), total)
    tl.store(out + rows[:, None] * size + cols[None, :], total)


@triton.jit
def _softmax(x, out, width: tl.constexpr):
    at = (tl.program_id(0) * 8 + tl.arange(0, 8))[:, None] * width + tl.arange(0, width)[None, :]
    values = tl.load(x + at)
    powers = tl.exp(values - tl.max(values, 1)[:, None])
    tl.store(out + at, powers / tl.sum(powers, 1)[:, None])


def prepare(workload, inputs):
    """Return a function that computes a workload's result."""
    kernel, tile = {"add": (_add, (64, 128)), "matmul": (_matmul, (128, 128)), "softmax": (_softmax, (8, 1024))}[
        workload
    ]
    rows, cols = inputs[0].shape
    tensors, out = [torch.from_numpy(each) for each in inputs], torch.zeros(rows, cols)

    def launch():
        kernel[rows // tile[0], cols // tile[1]](*tensors, out, cols)
        return out.numpy()

    return launch
