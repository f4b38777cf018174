"""Native code must widen fp16 fractals exactly as NumPy does."""

import numpy as np
import pytest

from pypto_ir.sim.native.halves import half_reader
from pypto_ir.sim.native.jit import host

pytestmark = pytest.mark.skipif(not host().has_half, reason="the host cannot convert fp16")


@pytest.mark.parametrize("fractals", [(0, 1, 2, 3), (2, 0, 1, 3), (0, 2, 1, 3), (2, 1, 0, 3)])
def test_every_bit_pattern_in_each_order_of_fractals(fractals):
    matrix = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(512, 128)
    stored = matrix.reshape(32, 16, 8, 16).transpose(fractals).copy()
    runs = stored.view("V32").transpose(np.argsort(fractals))[..., 0]
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(half_reader(runs)(), matrix.astype(np.float32))


def test_a_partial_fractal_is_left_to_numpy():
    assert half_reader(np.zeros((1, 4, 1), "V6")) is None
