"""Views against the documented offset of each element."""

import numpy as np
import pytest
from support.machine import RecordingMachine

from pypto_ir.dialects.types import TensorSpec, TileSpec
from pypto_ir.sim.numerics import numpy_dtype
from pypto_ir.sim.semantics import Fault
from pypto_ir.sim.views import TensorView, TileView
from pypto_ir.target import DType, Layout, Space

ADDRESS = 96


def offset(layout, r, c, rows, cols, h, w):
    (i, a), (j, b) = divmod(r, h), divmod(c, w)
    return {
        "ND": r * cols + c,
        "DN": c * rows + r,
        "NZ": j * rows * w + r * w + b,
        "ZN": i * cols * h + c * h + a,
        "ZZ": i * cols * h + j * h * w + a * w + b,
        "NN": j * rows * w + i * h * w + b * h + a,
    }[layout]


def elements(data, dtype):
    """A copy of memory as the bits of each element."""
    if dtype.width == 4:
        return np.stack([data & 15, data >> 4], axis=1).ravel()
    return data.view(f"u{dtype.width // 8}").copy()


def check_area(machine, area, positions, dtype):
    """The area reads and writes the elements at `positions`, announces just their bytes, and changes no others."""
    buffer = area.buffer
    expected = elements(buffer.data, dtype)
    np.testing.assert_array_equal(area.read().view(expected.dtype), expected[positions])
    fresh = np.random.default_rng(1).integers(0, 1 << min(dtype.width, 32), positions.shape).astype(expected.dtype)
    area.write(fresh.view(numpy_dtype(dtype)))
    expected[positions] = fresh
    np.testing.assert_array_equal(elements(buffer.data, dtype), expected)
    touched = {at * dtype.width // 8 + byte for at in positions.ravel().tolist() for byte in range(dtype.nbytes())}
    assert machine.reads.pop(buffer, set()) == machine.writes.pop(buffer, set()) == touched


@pytest.mark.parametrize("layout", Layout)
@pytest.mark.parametrize("dtype", [DType.FP4E2M1, DType.INT8, DType.BF16, DType.FP32, DType.INT64, DType.FP8E8M0])
def test_any_rectangle_of_any_layout(layout, dtype):
    rows, cols, c0 = 64, 128 if dtype.width == 4 else 64, 256 // dtype.width
    c0 = 2 if dtype is DType.FP8E8M0 and layout in ("ZZ", "NN") else c0
    h, w = (16, c0) if layout in ("NZ", "ZZ") else (c0, 16)
    machine = RecordingMachine()
    view = TileView(machine, TileSpec(rows, cols, dtype, Space.Mat, layout), ADDRESS, 37, 35, "t")
    for height, width, row, col in [(rows, cols, 0, 0), (37, 35, 0, 0), (50, 57, 3, 5), (1, 1, 17, 33), (0, 9, 0, 0)]:
        r, c = np.mgrid[row : row + height, col : col + width]
        positions = ADDRESS * 8 // dtype.width + offset(layout, r, c, rows, cols, h, w)
        check_area(machine, view.area(height, width, row, col), positions, dtype)


@pytest.mark.parametrize(
    ("space", "compact", "given", "pitch", "w"),
    [
        (Space.Mat, 1, None, 64, 8),
        (Space.Left, 0, None, 64, 8),
        (Space.Left, 1, None, 32, 8),
        (Space.Acc, 0, None, 64, 16),
        (Space.Acc, 1, None, 32, 16),
        (Space.Vec, 0, 33, 33, 8),
    ],
)
def test_nz_pitch(space, compact, given, pitch, w):
    machine = RecordingMachine()
    view = TileView(machine, TileSpec(64, 48, DType.FP32, space, Layout.NZ, compact=compact), 0, 20, 40, "t")
    r, c = np.mgrid[:20, :40]
    check_area(machine, view.area(20, 40, pitch=given), offset("NZ", r, c, pitch, 48, 16, w), DType.FP32)


def test_flat_elements_and_raw_bytes_ignore_the_layout():
    machine = RecordingMachine()
    view = TileView(machine, TileSpec(32, 32, DType.FP16, Space.Vec, Layout.NZ), ADDRESS, 1, 1, "t")
    check_area(machine, view.flat(30, 9), ADDRESS // 2 + np.arange(30, 39)[None], DType.FP16)
    check_area(machine, view.flat(3, 5, DType.UINT8), ADDRESS + np.arange(3, 8)[None], DType.UINT8)


def test_a_write_may_overlap_what_it_copies():
    machine = RecordingMachine()
    plain, fractal = (
        TileView(machine, TileSpec(16, 32, DType.INT32, Space.Vec, layout), 0, 16, 29, "t")
        for layout in (Layout.ND, Layout.NZ)
    )
    before = plain.read().copy()
    fractal.write(plain.read())
    np.testing.assert_array_equal(fractal.read(), before)


def tensor(machine, dtype, strides, limit=(64, 4096)):
    buffer = machine.buffer(Space.DDR)
    return TensorView(machine, buffer, 64, limit, TensorSpec((3, 9, 11), dtype), (3, 9, 11), strides, "x")


@pytest.mark.parametrize("dtype", [DType.INT4, DType.FP16])
@pytest.mark.parametrize("axes", [(1, 2), (2, 1), (0, 2), (0, 1)])
@pytest.mark.parametrize("strides", [(99, 11, 1), (400, 24, 2)])
def test_tensor_windows(dtype, axes, strides):
    machine = RecordingMachine()
    r, c = np.mgrid[:3, :5]
    positions = 64 * 8 // dtype.width + np.dot((0, 2, 3), strides) + r * strides[axes[0]] + c * strides[axes[1]]
    check_area(machine, tensor(machine, dtype, strides).window((0, 2, 3), axes, (3, 5)), positions, dtype)


def test_gm_is_bounded_in_bytes():
    view = tensor(RecordingMachine(), DType.FP16, (99, 11, 1), limit=(64, 64 + 594))
    assert view.window((0, 26, 0), (1, 2), (1, 11), of_tile=True).read().shape == (1, 11)
    for outside in [(2, 8, 1), (0, 0, -1)]:
        with pytest.raises(Fault, match="outside tensor `x`") as caught:
            view.window(outside, (1, 2), (1, 11))
        assert caught.value.kind == "out-of-bounds"
    with pytest.raises(Fault, match="element 297"):
        view.flat(297, 1)


def test_a_tile_is_bounded_by_its_memory():
    machine, spec = RecordingMachine(size=1024), TileSpec(8, 32, DType.FP32, Space.Vec, Layout.ND)
    assert TileView(machine, spec, 32, 8, 24, "t").read().shape == (8, 24)
    with pytest.raises(Fault, match="bytes 32 to 1028"):
        TileView(machine, spec, 32, 8, 25, "t").read()
    with pytest.raises(Fault, match=r"valid shape \[1, 33\] does not fit"):
        TileView(machine, spec, 0, 1, 33, "t").read()
