"""IR that the first release printed still opens. The files in `format_1/` are its output, and never change."""

from pathlib import Path

import numpy as np
import pytest

from pypto_ir import KernelError, embed

CORPUS = Path(__file__).parent / "format_1"
NAMES = sorted(path.name.removesuffix(".generic.mlir") for path in CORPUS.glob("*.generic.mlir"))
each_form = pytest.mark.parametrize("suffix", ["", ".generic", "_lowered", "_lowered.generic"])


def stored(name):
    return embed.parse((CORPUS / f"{name}.mlir").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", NAMES)
def test_both_forms_open_as_the_same_program(name):
    assert stored(f"{name}.generic").is_structurally_equivalent(stored(name))


@each_form
@pytest.mark.parametrize(("name", "rows", "dtype"), [("demo", 96, np.float32), ("strided", 100, np.float16)])
def test_a_stored_vector_kernel_runs(name, rows, dtype, suffix):
    x, y = np.random.default_rng(0).integers(-9, 9, (2, rows, 256 if name == "demo" else 128)).astype(dtype)
    out = np.zeros_like(x)
    assert not embed.simulate(stored(name + suffix), x, y, out, block_dim=2).findings
    np.testing.assert_array_equal(out, np.maximum(x + y, 0))


@each_form
def test_a_stored_hybrid_kernel_runs(suffix):
    x, w = np.random.default_rng(0).integers(-3, 3, (2, 64, 64)).astype(np.float32)
    out = np.zeros_like(x)
    assert not embed.simulate(stored("hybrid" + suffix), x, w, out).findings
    np.testing.assert_array_equal(out, np.maximum((x * x) @ w, 0))


@each_form
def test_the_strides_of_a_sliced_argument_keep_their_meaning(suffix):
    x, out = np.arange(16 * 32, dtype=np.float32).reshape(16, 32), np.zeros((8, 32), np.float32)
    assert not embed.simulate(stored("sliced" + suffix), x, out).findings
    np.testing.assert_array_equal(out[:4], x.reshape(8, 64)[2:6, :32])


@each_form
def test_a_stride_for_each_axis_keeps_its_meaning(suffix):
    x, out = np.arange(2 * 8 * 16, dtype=np.float32).reshape(2, 8, 16), np.zeros((8, 8), np.float32)
    assert not embed.simulate(stored("axis_strides" + suffix), x, out).findings
    flat = x.reshape(-1)
    starts = [*(100 + 8 * row for row in range(1, 5)), *(64 + 24 * row for row in range(1, 5))]
    np.testing.assert_array_equal(out, [flat[start : start + 8] for start in starts])


@each_form
def test_offsets_into_a_4_bit_argument_still_count_elements(suffix):
    x, out = np.arange(4 * 64, dtype=np.uint8).reshape(4, 64), np.zeros((2, 32), np.uint8)
    embed.simulate(stored("packed" + suffix), x, out)
    np.testing.assert_array_equal(out, x[1:3, 32:])


def test_strides_that_reach_the_next_trip_are_refused():
    module = embed.parse("""
        system.kernel @k(%x: !tile.tensor<8x16xfp32>, %n: index) {
          %t = tile.make addr = 0 : !tile.buf<4x8xfp32, Vec, ND>
          %zero = arith.constant 0 : index
          system.for %i = %zero to %n step %n {
            tile.load %t, %x, [1, 0]
            tile.set_stride %x, [8, 1]
          }
        }
    """)
    with pytest.raises(KernelError, match=r"give them to tile\.make_tensor"):
        embed.simulate(module, np.zeros((8, 16), np.float32), 2)
