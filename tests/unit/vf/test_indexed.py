"""Gathers and scatters, bit for bit against NumPy's indexing."""

import numpy as np
import pytest
from support.vf_ir import Core, Tile, bytes_of, call, host

TABLE, INDICES, MASK, SOURCE, OUT = (Tile(4096 * place, name) for place, name in enumerate("timso"))
PAIRS = [
    ("int8", "uint16", 2),
    ("fp16", "uint16", 2),
    ("bf16", "uint32", 4),
    ("fp32", "int32", 4),
    ("int64", "uint32", 8),
    ("uint64", "uint64", 8),
]


def run(rng, body, dtype, index_dtype, indices):
    """Returns the core, its UB before the call, and the mask's bits."""
    text = f"""
    vf.func @f(%t: !vf.ptr<{dtype}>, %pi: !vf.ptr<{index_dtype}>, %pm: !vf.ptr<uint8>, %ps: !vf.ptr<{dtype}>,
               %out: !vf.ptr<{dtype}>) {{
      %i = vf.load_align %pi
      %m = vf.load_mask %pm
      %s = vf.load_align %ps
      {body}
    }}"""
    core = Core()
    core.ub[:20480] = rng.integers(0, 256, 20480)
    core.ub[INDICES.address :][:256].view(host(index_dtype))[: len(indices)] = indices
    core.ub[MASK.address + 4 : MASK.address + 8] = 0
    before = core.ub.copy()
    call(text, TABLE, INDICES, MASK, SOURCE, OUT, core=core)
    return core, before, np.unpackbits(before[MASK.address :][:32], bitorder="little").astype(bool)


@pytest.mark.parametrize(("dtype", "index_dtype", "width"), PAIRS)
def test_gather_and_scatter(rng, dtype, index_dtype, width):
    size, indices = host(dtype).itemsize, rng.permutation(500)[: 256 // width]
    body = "%r = vf.gather %t, %i, %m \n vf.store_align %out, %r \n vf.mem_bar mode = VLD_VST \n"
    body += "vf.scatter %t, %i, %m, %s"
    core, before, mask = run(rng, body, dtype, index_dtype, indices)
    active, table = mask[::width], before[:4096].view(f"u{size}")
    np.testing.assert_array_equal(core.ub[OUT.address :][:256].view(f"u{width}"), np.where(active, table[indices], 0))
    table[indices[active]] = before[SOURCE.address :][:256].view(f"u{size}")[:: width // size][active]
    np.testing.assert_array_equal(core.ub[:4096], before[:4096])
    touched = set(np.add.outer(indices[active] * size, np.arange(size)).ravel())
    assert bytes_of(it for it in core.reads if it[0] == "t") == touched
    assert bytes_of(it for it in core.writes if it[0] == "t") == touched
    assert not core.findings


def test_gather_blocks(rng):
    blocks = rng.integers(0, 128, 8)
    body = "%r = vf.gather_blocks %t, %i, %m \n vf.store_align %out, %r"
    core, before, mask = run(rng, body, "fp16", "uint32", 32 * blocks)
    expected = before[:4096].reshape(-1, 32)[blocks] * mask.reshape(8, 32).any(axis=1, keepdims=True)
    np.testing.assert_array_equal(core.ub[OUT.address :][:256], expected.ravel())


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32"])
def test_gather_lanes_wraps(rng, dtype):
    core, before, _ = run(rng, "%r = vf.gather_lanes %s, %i \n vf.store_align %out, %r", dtype, dtype, [])
    source, indices = (before[tile.address :][:256].view(dtype) for tile in (SOURCE, INDICES))
    np.testing.assert_array_equal(core.ub[OUT.address :][:256].view(dtype), source[indices.astype(int) % len(source)])
