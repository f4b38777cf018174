"""One transformer decoder layer in the value-style language: causal attention and a gated MLP, each after an RMS norm.

It is a graph of seven tasks. The runtime orders them by the tensors that they share.
"""

import numpy as np

import pypto_ir.language.value as pl
from pypto_ir.language.value.runtime import RunConfig

TOKENS, MODEL, HEADS, HEAD, HIDDEN = 64, 256, 4, 64, 512
ROWS, PANEL, EPSILON = 16, 128, 1e-5


@pl.jit.inline
def rms_norm(x: pl.Tensor, gain: pl.Tensor):
    normed = pl.create_tensor([TOKENS, MODEL], dtype=pl.FP16)
    for band in pl.spmd(TOKENS // ROWS, name_hint="rms_norm"):
        rows = x[band * ROWS : (band + 1) * ROWS, :]
        scale = pl.rsqrt(pl.row_sum(rows * rows) / MODEL + EPSILON)
        normed[band * ROWS : (band + 1) * ROWS, :] = pl.cast(rows * scale * gain, pl.FP16, mode="rint")
    return normed


@pl.jit.inline
def project(x: pl.Tensor, weights: pl.Tensor, first: pl.Scalar[pl.INDEX]):
    """Return `PANEL` columns of `x @ weights.T`."""
    total = pl.create_tensor([TOKENS, PANEL], dtype=pl.FP32)
    for k in pl.pipeline(0, pl.dim(x, 1), PANEL, stage=2):
        panel = weights[first : first + PANEL, k : k + PANEL]
        total = pl.matmul_acc(total, x[:, k : k + PANEL], panel, b_trans=True, init_cond=k == 0)
    return total


@pl.jit.inline
def add_projection(residual: pl.Tensor, x: pl.Tensor, weights: pl.Tensor, out: pl.Tensor):
    for block in pl.spmd(MODEL // PANEL, name_hint="residual", optimizations=[pl.split(pl.SplitMode.UP_DOWN)]):
        first = block * PANEL
        out[:, first : first + PANEL] = project(x, weights, first) + residual[:, first : first + PANEL]
    return out


@pl.jit.inline
def attention(qkv: pl.Tensor):
    heads, mixed = pl.reshape(qkv, [TOKENS, 3 * HEADS, HEAD]), pl.create_tensor([TOKENS, MODEL], dtype=pl.FP16)
    for head in pl.spmd(HEADS, name_hint="attention"):
        scores = pl.matmul(heads[:, head, :], heads[:, HEADS + head, :], b_trans=True) * HEAD**-0.5
        keys = pl.cast(pl.arange(0, [1, TOKENS], dtype=pl.INT32), pl.FP32)
        is_future = pl.cmp(keys, pl.reshape(keys, [TOKENS, 1]), cmp_type=4)
        scores = scores - is_future * 1e30
        weights = pl.exp(scores - pl.row_max(scores))
        weights = pl.cast(weights / pl.row_sum(weights), pl.FP16, mode="rint")
        mixed[:, head * HEAD : (head + 1) * HEAD] = pl.matmul(weights, heads[:, 2 * HEADS + head, :], out_dtype=pl.FP16)
    return mixed


@pl.jit
def decoder_layer(
    x: pl.Tensor[[TOKENS, MODEL], pl.FP32],
    gains: pl.Tensor[[2, MODEL], pl.FP32],
    w_qkv: pl.Tensor[[3 * MODEL, MODEL], pl.FP16],
    w_out: pl.Tensor[[MODEL, MODEL], pl.FP16],
    w_gate: pl.Tensor[[HIDDEN, MODEL], pl.FP16],
    w_up: pl.Tensor[[HIDDEN, MODEL], pl.FP16],
    w_down: pl.Tensor[[MODEL, HIDDEN], pl.FP16],
    y: pl.Out[pl.Tensor[[TOKENS, MODEL], pl.FP32]],
):
    normed, qkv = rms_norm(x, gains[0]), pl.create_tensor([TOKENS, 3 * MODEL], dtype=pl.FP16)
    for block in pl.spmd(3 * MODEL // PANEL, name_hint="qkv"):
        qkv[:, block * PANEL : (block + 1) * PANEL] = pl.cast(project(normed, w_qkv, block * PANEL), pl.FP16, "rint")
    middle = add_projection(x, attention(qkv), w_out, pl.create_tensor([TOKENS, MODEL], dtype=pl.FP32))
    normed, hidden = rms_norm(middle, gains[1]), pl.create_tensor([TOKENS, HIDDEN], dtype=pl.FP16)
    for block in pl.spmd(HIDDEN // PANEL, name_hint="gate_up", optimizations=[pl.split(pl.SplitMode.UP_DOWN)]):
        gate, up = project(normed, w_gate, block * PANEL), project(normed, w_up, block * PANEL)
        hidden[:, block * PANEL : (block + 1) * PANEL] = pl.cast(gate / (1 + pl.exp(-gate)) * up, pl.FP16, "rint")
    return add_projection(middle, hidden, w_down, y)


def reference(x, gains, *weights):
    w_qkv, w_out, w_gate, w_up, w_down = (it.astype(np.float64).T for it in weights)

    def norm(rows, gain):
        return rows / np.sqrt((rows**2).mean(1, keepdims=True) + EPSILON) * gain

    q, k, v = (norm(x, gains[0]) @ w_qkv).reshape(TOKENS, 3, HEADS, HEAD).transpose(1, 2, 0, 3)
    scores = np.exp(q @ k.transpose(0, 2, 1) / HEAD**0.5) * np.tri(TOKENS)
    middle = x + (scores / scores.sum(2, keepdims=True) @ v).transpose(1, 0, 2).reshape(TOKENS, MODEL) @ w_out
    gate, up = norm(middle, gains[1]) @ w_gate, norm(middle, gains[1]) @ w_up
    return middle + gate / (1 + np.exp(-gate)) * up @ w_down


def main(platform="a2a3sim"):
    random = np.random.default_rng(0)
    x, gains = random.standard_normal((TOKENS, MODEL), np.float32), random.uniform(0.5, 1.5, (2, MODEL))
    shapes = (3 * MODEL, MODEL), (MODEL, MODEL), (HIDDEN, MODEL), (HIDDEN, MODEL), (MODEL, HIDDEN)
    weights = [(random.standard_normal(shape) / shape[1] ** 0.5).astype(np.float16) for shape in shapes]
    y = decoder_layer(x, gains.astype(np.float32), *weights, np.zeros_like(x), config=RunConfig(platform))
    np.testing.assert_allclose(y, reference(x, gains, *weights), atol=1e-2)
    print("decoder layer: matches NumPy")


if __name__ == "__main__":
    main()
