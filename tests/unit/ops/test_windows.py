"""Where a window starts, how it steps, and the axes that it has to stay within."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import Space, matrix, refused, sample, tile

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.passes.verify_sync import Answer, verify_sync

F32, U8, FP4, ANY = pl.DT_FP32, pl.DT_UINT8, pl.DT_FP4E2M1, pl.DYNAMIC
Matrix, Pipe = matrix(F32), pl.PipeType


def numbered(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def kinds(report):
    return [finding.kind for finding in report.findings]


@pytest.mark.parametrize(
    ("shape", "offsets", "order", "steps"),
    [
        ((512,), [24], None, [40, 1]),
        ((64, 8), [2, 0], None, [40, 1]),
        ((64, 8), [3, 4], None, [0, 2]),
        ((16, 32), [1, 2], [1, 0], [1, 32]),
        ((4, 8, 16), [1, 2, 8], [0, 2], [24, 1]),
        ((2, 4, 4, 16), [0, 1, 3, 0], [3, 1], [1, 16]),
        ((2, 2, 4, 4, 8), [1, 0, 1, 2, 0], None, [16, 1]),
    ],
)
def test_set_stride_gives_the_steps_of_the_tile_and_leaves_the_start(shape, offsets, order, steps):
    transposes = order is not None and order[0] > order[1]

    @pl.jit(auto_sync=True)
    def kernel(x: pl.Tensor[[ANY] * len(shape), F32], out: Matrix):
        with pl.section_vector():
            pl.set_stride(x, steps)
            pl.load(tile([8, 8], F32, 0, layout=pl.DN if transposes else pl.ND), x, offsets, order=order)
            pl.store(out, tile([8, 8], F32, 0), [0, 0])

    out, (rows, cols) = np.zeros((8, 8), np.float32), np.mgrid[:8, :8]
    kernel(numbered(*shape), out)
    expected = np.ravel_multi_index(offsets, shape) + rows * steps[0] + cols * steps[1]
    assert_array_equal(out.T if transposes else out, expected)


def test_steps_apply_to_repeated_stores_from_the_trip_that_sets_them():
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, out: Matrix, first: pl.DT_INT64):
        with pl.section_vector():
            pair = tile([2, 8], F32, 0)
            for i in pl.range(8):
                if i == first:
                    pl.set_stride(out, [24, 1])
                pl.load_tile(pair, x, [i, 0])
                pl.store_tile(out, pair, [2 * i, 0])

    x, out, expected = numbered(16, 8), np.zeros((32, 8), np.float32), np.zeros((32, 8), np.float32)
    for i in range(8):
        expected[[4 * i, 4 * i + (1 if i < 3 else 3)]] = x[2 * i : 2 * i + 2]
    assert not kernel(x, out, 3).findings
    assert_array_equal(out, expected)


def test_set_stride_refuses_a_stride_for_each_axis():
    @pl.jit
    def kernel(x: pl.Tensor[[2, 4, 8], F32]):
        pl.set_stride(x, [32, 8, 1])

    refused(kernel, numbered(2, 4, 8), match="two numbers, not 3.*make_tensor")


def packed_copy(declared, steps, offsets):
    @pl.jit(auto_sync=True)
    def kernel(x: pl.Tensor[[8, declared], FP4], out: matrix(U8)):
        with pl.section_vector():
            if steps is not None:
                pl.set_stride(x, steps)
            pl.load(tile([4, 64], FP4, 0), x, offsets)
            pl.store(out, tile([4, 32], U8, 0), [0, 0])

    return kernel


@pytest.mark.parametrize(
    ("declared", "steps", "column", "found"),
    [
        (64, [128, 1], 32, []),
        (ANY, [128, 1], 32, []),
        (pl.STATIC, [128, 1], 32, []),
        (128, None, 64, []),
        (ANY, None, 64, []),
        (128, [128, 1], 64, ["unsettled"]),
    ],
)
def test_each_way_to_address_a_4_bit_tensor(declared, steps, column, found):
    x, out = sample((8, 64), U8), np.zeros((4, 32), np.uint8)
    assert kinds(packed_copy(declared, steps, [4, column])(x, out)) == found
    assert_array_equal(out, x[4:, 32:])


def test_a_shape_in_bytes_without_set_stride_steps_by_half_rows():
    x, out = sample((8, 64), U8), np.zeros((4, 32), np.uint8)
    assert kinds(packed_copy(64, None, [4, 0])(x, out)) == ["unsettled"]
    assert_array_equal(out, x[4:6].reshape(4, 32))


def test_an_offset_in_elements_where_bytes_count():
    x, out = sample((8, 64), U8), np.zeros((4, 32), np.uint8)
    refused(packed_copy(ANY, [128, 1], [0, 64]), x, out, match="offsets in bytes", kind="out-of-bounds")


@pytest.mark.parametrize(("axis", "found"), [(0, []), (1, ["unsettled"])])
def test_the_open_size_of_a_packed_axis_is_a_guess(axis, found):
    @pl.jit
    def kernel(x: matrix(FP4), out: pl.Tensor[[1], pl.DT_INT64]):
        out[0] = x.shape[axis]

    out = np.zeros(1, np.int64)
    assert (kinds(kernel(sample((8, 64), U8), out)), out[0]) == (found, (8, 64)[axis])


@pytest.mark.parametrize("stores", [False, True])
def test_a_repeated_window_that_wraps_into_the_next_row(stores):
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix):
        with pl.section_vector():
            part = tile([2, 8], F32, 0)
            pl.expands(part, 1.0)
            for col in pl.range(0, x.shape[1], 8):
                if stores:
                    pl.store(x, part, [0, col])
                else:
                    pl.load(part, x, [0, col])

    assert not kernel(numbered(3, 64)).findings
    with pypto_ir.options(checks="default" if stores else "strict"):
        refused(kernel, numbered(3, 60), match=r"at \[0, 56\] .* on axis 1", kind="out-of-bounds")


@pytest.mark.parametrize(
    ("pitch", "offsets", "axis"),
    [
        (32, (0, 0, 0), None),
        (32, (1, 2, 0), None),
        (32, (0, 6, 0), None),
        (32, (2, 1, 0), 1),
        (32, (1, -1, 0), 1),
        (32, (0, 0, 1), 2),
        (32, (4, 0, 0), 0),
        (40, (0, 0, 0), 1),
    ],
)
def test_rows_run_on_only_into_a_dense_outer_axis(pitch, offsets, axis):
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, out: Matrix, batch: pl.DT_INT64, row: pl.DT_INT64, col: pl.DT_INT64):
        with pl.section_vector():
            part = tile([8, 8], F32, 0)
            pl.load(part, pl.make_tensor(x, [4, 4, 8], [pitch, 8, 1]), [batch, row, col])
            pl.store(out, part, [0, 0])

    x, out, first = numbered(64, 8), np.zeros((8, 8), np.float32), 4 * offsets[0] + offsets[1]
    if axis is None:
        assert not kernel(x, out, *offsets).findings
        assert_array_equal(out, x[first : first + 8])
    else:
        refused(kernel, x, out, *offsets, match=f"on axis {axis}", kind="out-of-bounds")


def store_then_load(rows, size, masked=False, **options):
    @pl.jit(**options)
    def kernel(x: pl.Tensor[[3, size, 8], F32]):
        with pl.section_vector():
            ones, back = tile([rows, 8], F32, 0), tile([4, 8], F32, 1)
            if masked:
                pl.set_validshape(ones, [pl.min(rows, x.shape[1]), 8])
                pl.set_validshape(back, [pl.min(4, x.shape[1]), 8])
            pl.store(x, ones, [0, 0, 0])
            pl.load(back, x, [1, 0, 0])

    return kernel


@pytest.mark.parametrize(
    ("rows", "size", "masked", "is_apart"),
    [(4, 4, False, True), (8, 4, False, False), (8, ANY, False, False), (8, ANY, True, True)],
)
def test_sync_allows_for_rows_that_run_on(rows, size, masked, is_apart):
    assert (verify_sync(store_then_load(rows, size, masked).to_ir()).answer is Answer.PROVED) == is_apart
    assert "race" not in kinds(store_then_load(rows, size, masked, auto_sync=True)(numbered(3, 4, 8)))


def test_sync_allows_for_an_element_past_its_view():
    @pl.jit(auto_sync=True)
    def kernel(x: pl.Ptr[F32], out: pl.Tensor[[1], F32]):
        with pl.section_vector():
            head, rest, ones = pl.make_tensor(x, [8]), pl.make_tensor(pl.addptr(x, 8), [1, 8]), tile([1, 8], F32, 0)
            pl.expands(ones, 1.0)
            pl.store(rest, ones, [0, 0])
            out[0] = pl.getval(head, 9)

    out = np.zeros(1, np.float32)
    assert (kinds(kernel(numbered(16), out)), out[0]) == ([], 1)


def sweep(width, guard):
    @pl.jit(auto_sync=True)
    def kernel(out: pl.Tensor[[4, width], F32], n: pl.DT_INT64):
        with pl.section_vector():
            part = tile([2, 16], F32, 0)
            pl.expands(part, 1.0)
            for col in pl.range(0, 48, 16):
                if guard == "break" and col + 16 > width:
                    break
                if guard == "continue" and col + 16 > width:
                    continue
                if guard == "tail":
                    pl.set_validshape(part, [2, pl.min(16, width - col)])
                if guard != "branch" or col + 16 <= width:
                    pl.store(out, part, [0, col])
            if guard == "run time" and n > 0:
                pl.store(out, part, [2, 40])

    return kernel


def test_constants_that_show_a_stray_window_are_refused_before_a_launch():
    with pytest.raises(pypto_ir.KernelError, match=r"2x16 window at \[0, 32\] reaches outside tensor `out`"):
        verify_sync(sweep(40, None).to_ir())
    assert verify_sync(sweep(48, None).to_ir()).answer is Answer.PROVED


@pytest.mark.parametrize(("guard", "filled"), [("break", 32), ("continue", 32), ("branch", 32), ("tail", 40)])
def test_guarded_and_tail_code_is_not_refused(guard, filled):
    out = np.zeros((4, 40), np.float32)
    assert not sweep(40, guard)(out, 0).findings
    assert out.sum() == 2 * filled
    assert verify_sync(sweep(40, guard).to_ir()).answer is Answer.PROVED


def test_a_stray_window_that_may_not_run_compiles_but_is_not_proved():
    kernel, out = sweep(48, "run time"), np.zeros((4, 48), np.float32)
    assert not kernel(out, 0).findings
    refused(kernel, out, 1, match="on axis 1", kind="out-of-bounds")
    assert verify_sync(kernel.to_ir()).answer is Answer.UNDECIDED


@pytest.mark.parametrize(("batch", "col", "axis"), [(2, 0, 1), (0, 16, 3)])
def test_an_nz_window_stays_in_its_matrix(batch, col, axis):
    @pl.jit
    def kernel(x: pl.Tensor[[2, 2, 16, 16], F32, pl.NZ], batch: pl.DT_INT64, col: pl.DT_INT64):
        with pl.section_vector():
            pl.load(tile([16, 8], F32, 0, Space.Vec, pl.NZ), x, [0, batch, 0, col])

    assert not kernel(numbered(2, 2, 16, 16), 1, 8).findings
    with pypto_ir.options(checks="strict"):
        refused(kernel, numbered(2, 2, 16, 16), batch, col, match=f"on axis {axis}", kind="out-of-bounds")


def test_set_stride_on_an_nz_tensor_is_unsettled():
    @pl.jit
    def kernel(x: pl.Tensor[[16, 16], F32, pl.NZ]):
        with pl.section_vector():
            pl.set_stride(x, [32, 1])
            pl.load(tile([16, 8], F32, 0, Space.Vec, pl.NZ), x, [0, 0])

    assert kinds(kernel(numbered(16, 16))) == ["unsettled"]


@pytest.mark.parametrize(("offsets", "found"), [([1, 0, 0], []), ([0, 1, 0], ["unsettled"])])
def test_load_tile_of_scales_along_k_is_unsettled(offsets, found):
    @pl.jit
    def kernel(x: pl.Tensor[[32, 8, 2], pl.DT_FP8E8M0]):
        with pl.section_cube():
            pl.load_tile(tile([16, 4], pl.DT_FP8E8M0, 0, Space.Mat, pl.ZZ), x, offsets)

    assert kinds(kernel(sample((32, 8, 2), U8))) == found


@pytest.mark.parametrize(("pad", "filler"), [(pl.TilePad.null, 7), (pl.TilePad.zero, 0), (pl.TilePad.max, np.inf)])
def test_a_load_pads_the_last_block_of_each_row(pad, filler):
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, out: Matrix):
        with pl.section_vector():
            part = pl.make_tile(pl.TileType(shape=[4, 16], dtype=F32, pad=pad), addr=0)
            pl.expands(part, 7.0)
            pl.set_validshape(part, [3, 5])
            pl.load(part, x, [0, 0])
            pl.set_validshape(part, [4, 16])
            pl.store(out, part, [0, 0])

    x, out, expected = numbered(3, 5), np.zeros((4, 16), np.float32), np.full((4, 16), 7, np.float32)
    expected[:3, :5], expected[:3, 5:8] = x, filler
    kernel(x, out)
    assert_array_equal(out, expected)


@pytest.mark.parametrize("flagged", [False, True])
@pytest.mark.parametrize("waiter", [Pipe.MTE2, Pipe.V])
def test_init_output_keeps_its_part_of_ub_until_a_flag(waiter, flagged):
    @pl.jit
    def kernel(x: Matrix, out: Matrix, other: Matrix):
        with pl.section_vector():
            pl.init_output(out, size=8, value=1.0)
            pl.init_output(out, offset=8, size=8, value=1.0)
            if flagged:
                pl.system.sync_src(set_pipe=Pipe.MTE3, wait_pipe=waiter, event_id=0)
                pl.system.sync_dst(set_pipe=Pipe.MTE3, wait_pipe=waiter, event_id=0)
            if waiter == Pipe.V:
                pl.init_output(other, size=8, value=2.0)
            else:
                pl.load(tile([1, 8], F32, 0), x, [0, 0])

    assert kinds(kernel(numbered(2, 8), numbered(2, 8), numbered(2, 8))) == ["unsettled"] * (not flagged)


def copy_of_view(shape, strides, window, offsets):
    @pl.jit(auto_sync=True)
    def kernel(x: pl.Ptr[F32], out: Matrix):
        with pl.section_vector():
            held = tile(window, F32, 0)
            pl.load(held, pl.make_tensor(x, shape, strides), offsets)
            pl.store(out, held, [0, 0])

    return kernel


@pytest.mark.parametrize(
    ("shape", "strides", "window", "offsets"),
    [
        ([16, 1], [1, 1], [1, 16], [0, 0]),
        ([4, 8], [8, 1], [1, 24], [1, 0]),
        ([1, 8], [0, 1], [4, 8], [0, 0]),
        ([1, 64], [16, 1], [2, 8], [0, 24]),
    ],
)
def test_a_window_that_may_leave_its_axis_on_purpose_is_only_a_warning(shape, strides, window, offsets):
    out, (rows, cols) = np.zeros(window, np.float32), np.indices(window)
    report = copy_of_view(shape, strides, window, offsets)(numbered(64), out)
    assert [(it.kind, it.severity) for it in report.findings] == [("out-of-bounds", "warning")]
    assert_array_equal(out, (offsets[0] + rows) * strides[0] + offsets[1] + cols)


@pytest.mark.parametrize(
    ("shape", "strides", "window", "offsets"),
    [
        ([4, 12], [12, 1], [1, 8], [0, 8]),
        ([4, 12], [12, 1], [1, 16], [0, 0]),
        ([4, 8], [16, 1], [1, 16], [0, 0]),
        ([8, 8], [8, 1], [1, 16], [7, 0]),
        ([1, 8], [8, 1], [4, 8], [0, 0]),
        ([1, 8], [0, 1], [4, 16], [0, 0]),
    ],
)
def test_a_window_that_only_resembles_such_an_idiom_is_an_error(shape, strides, window, offsets):
    kernel = copy_of_view(shape, strides, window, offsets)
    refused(kernel, numbered(64), np.zeros(window, np.float32), match="reaches outside", kind="out-of-bounds")


def test_a_4_bit_nz_tensor_may_declare_its_columns_in_bytes():
    def loading(column):
        @pl.jit(auto_sync=True)
        def kernel(x: pl.Tensor[[2, 16, 64], FP4, pl.NZ]):
            with pl.section_cube():
                pl.load(tile([16, 128], FP4, 0, Space.Mat), x, [0, 0, column])

        return kernel

    packed = np.zeros((2, 16, 64), np.uint8)
    assert not loading(0)(packed).findings
    with pypto_ir.options(checks="strict"):
        refused(loading(64), packed, match="reaches outside", kind="out-of-bounds")
