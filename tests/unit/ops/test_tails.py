"""Tails in the cube unit's tiles: the pitch at which each is written and read, and what the compiler makes compact."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import Space, fetch, fit, matrix, refused

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.sim.numerics import numpy_dtype

F16, F32, I8, I32 = pl.DT_FP16, pl.DT_FP32, pl.DT_INT8, pl.DT_INT32
SPLIT_M, SPLIT_N = pl.AccToVecMode.DualModeSplitM, pl.AccToVecMode.DualModeSplitN


def square(dtype, space, addr=None, **more):
    return pl.make_tile(pl.TileType(shape=[64, 64], dtype=dtype, target_memory=space, **more), addr=addr)


def factors(a, b, dtype=F16, left=None, right=None, addr=None):
    lhs = fit(square(dtype, Space.Left, addr, compact=left), a)
    rhs = fit(square(dtype, Space.Right, addr, compact=right), b)
    pl.move(lhs, fetch(square(dtype, Space.Mat), a))
    pl.move(rhs, fetch(square(dtype, Space.Mat), b))
    return lhs, rhs


def product(left=None, right=None, acc=None, addr=None, dtype=F16, arch="a5"):
    total = I32 if dtype is I8 else F32

    @pl.jit(auto_sync=True, arch=arch)
    def kernel(a: matrix(dtype), b: matrix(dtype), out: matrix(total)):
        with pl.section_cube():
            lhs, rhs = factors(a, b, dtype, left, right, addr)
            result = square(total, Space.Acc, addr, compact=acc)
            pl.matmul(result, lhs, rhs)
            pl.store(out, fit(result, out), [0, 0])

    return kernel


def arrays(m, k, n, dtype=F16):
    rng, kind = np.random.default_rng(0), numpy_dtype(dtype)
    a, b = (rng.integers(-8, 8, shape).astype(kind) for shape in ((m, k), (k, n)))
    return a, b, np.zeros((m, n), np.int32 if dtype is I8 else np.float32)


def is_right(kernel, a, b, out, warnings=()):
    assert [finding.kind for finding in kernel(a, b, out).findings] == list(warnings)
    assert_array_equal(out, (a.astype(np.int64) @ b.astype(np.int64))[: len(out)])


@pytest.mark.parametrize("addr", [0, None])
@pytest.mark.parametrize("lacking", ["left", "right", "acc"])
def test_a_tail_needs_compact(lacking, addr):
    kernel = product(**{"left": 1, "right": 1, "acc": 1, lacking: 0}, addr=addr)
    refused(kernel, *arrays(20, 64, 40), match="pitch of .* scrambles it; declare it with compact=1")
    is_right(kernel, *arrays(49, 20, 50))  # as many fractals as declared, but for K


@pytest.mark.parametrize("arch", ["a5", "a3"])
def test_the_compiler_makes_its_own_tiles_compact(arch):
    kernel = product(arch=arch)
    for shape in (20, 64, 40), (33, 17, 5), (64, 64, 64):
        is_right(kernel, *arrays(*shape))


def test_a_transposing_move_of_bytes_always_packs():
    is_right(product(addr=0, dtype=I8), *arrays(64, 64, 20, I8))


def test_left_on_a2a3_has_its_pitch_along_k():
    kernel = product(acc=1, addr=0, arch="a3")
    is_right(kernel, *arrays(20, 64, 64))
    is_right(kernel, *arrays(64, 20, 64), warnings=["unsettled"])


def test_a_full_product_is_narrowed_only_without_compact():
    a, b, out = arrays(64, 64, 64)
    is_right(product(addr=0), a, b, out[:20])
    refused(product(acc=1, addr=0), a, b, out[:20], match="keep to the 64 valid rows of the product")


def test_a_sum_keeps_the_pitch_of_its_first_product():
    @pl.jit(auto_sync=True)
    def kernel(a: matrix(F16), b: matrix(F16), c: matrix(F16)):
        with pl.section_cube():
            acc, (lhs, rhs), (other, _) = square(F32, Space.Acc), factors(a, b), factors(c, b)
            pl.matmul(acc, lhs, rhs)
            pl.matmul_acc(acc, acc, other, rhs)

    a, b, _ = arrays(64, 64, 64)
    assert not kernel(a, b, a[:50]).findings
    refused(kernel, a, b, a[:48], match="pitch of 64 rows, and is read with one of 48")


def test_groups_and_merged_tiles_become_compact_and_repeats_keep_the_pitch():
    @pl.jit(auto_sync=True)
    def kernel(a: matrix(F16), b: matrix(F16), out: matrix(F32)):
        with pl.section_cube():
            lefts = pl.make_tile_group(pl.TileType(shape=[64, 64], dtype=F16, target_memory=Space.Left), depth=2)
            staged, (_, rhs) = square(F16, Space.Mat), factors(b, b)
            first, second = square(F32, Space.Acc), square(F32, Space.Acc)
            pl.load(staged, a, [0, 0])
            for trip in pl.range(12):
                rows, lhs, acc = 64 - trip // 2 % 2 * 40, lefts.next(), first
                if trip % 3 == 0:
                    acc = second
                pl.set_validshape(lhs, [rows, 64])
                pl.set_validshape(acc, [rows, 64])
                pl.move(lhs, staged)
                pl.matmul(acc, lhs, rhs)
                pl.store(out, acc, [0, 0])

    is_right(kernel, *arrays(64, 64, 64))


def split(mode, half, phase=False, **declared):
    @pl.jit(auto_sync=True)
    def kernel(a: matrix(F16), b: matrix(F16), out: pl.Tensor[[2, pl.DYNAMIC, pl.DYNAMIC], F32]):
        received = pl.make_tile(pl.TileType(shape=half, dtype=F32))
        with pl.section_cube():
            acc, (lhs, rhs) = square(F32, Space.Acc, **declared), factors(a, b)
            if not declared:
                pl.set_validshape(acc, [a.shape[0], b.shape[1]])
            pl.set_validshape(received, [a.shape[0], b.shape[1]])
            pl.matmul(acc, lhs, rhs, phase=pl.AccPhase.Final if phase else None)
            pl.move(received, acc, acc_to_vec_mode=mode, phase=pl.STPhase.Final if phase else None)
        with pl.section_vector():
            pl.set_validshape(received, [out.shape[1], out.shape[2]])
            pl.store(out, received, [pl.get_subblock_idx(), 0, 0])

    return kernel


@pytest.mark.parametrize("declared", [{}, {"valid_shape": [40, 64]}])
def test_the_target_of_a_split_may_have_the_unsplit_valid_shape(declared):
    (a, b, _), out = arrays(40, 64, 64), np.zeros((2, 20, 64), np.float32)
    assert not split(SPLIT_M, [32, 64], **declared)(a, b, out).findings
    assert_array_equal(np.vstack(out), a @ b)


def test_each_half_has_to_fit():
    a, b, _ = arrays(40, 64, 64)
    out = np.zeros((2, 16, 64), np.float32)
    refused(split(SPLIT_M, [16, 64]), a, b, out, match="20x64 elements leave Acc", kind="out-of-bounds")


@pytest.mark.parametrize(("n", "hangs"), [(48, True), (49, False)])
def test_a_split_with_a_phase_waits_for_its_padding(n, hangs):
    a, b, _ = arrays(64, 64, n)
    with pypto_ir.options(checks="warn"):
        found = split(SPLIT_N, [64, 32], phase=True)(a, b, np.zeros((2, 64, 16), np.float32)).findings
    assert ("deadlock" in {finding.kind for finding in found}) == hangs


def staging(compact=None, alias=False):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(F16)):
        staged = square(F16, Space.Mat, 0)
        with pl.section_vector():
            fractals = fit(square(F16, Space.Vec, 0, layout=pl.NZ, compact=compact), x)
            pl.move(fractals, fetch(square(F16, Space.Vec, 0x4000), x))
            if alias:
                pl.store(x, fit(square(F16, Space.Vec, 0), x), [0, 0])
            elif pl.get_subblock_idx() == 0:
                pl.insert(staged, fractals, [0, 0])
        with pl.section_cube():
            pl.system.bar_m()

    return kernel


def test_a_tail_on_its_way_to_l1():
    x = np.ones((64, 64), np.float16)
    refused(staging(), x[:20], match="pitch of 32 rows, and is read with one of 64")
    assert not staging()(x[:50]).findings
    assert not staging(compact=1)(x[:20]).findings
    assert "unsettled" in {finding.kind for finding in staging(compact=1, alias=True)(x[:20]).findings}
