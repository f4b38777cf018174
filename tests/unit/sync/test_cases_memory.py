"""Hazards that only byte ranges, GM, the scalar unit or an op's operands reveal."""

import numpy as np
import pytest
from support.sources import define
from support.sync_cases import (
    COINS,
    NAMES,
    TRIPS,
    barriers,
    case_kernel,
    check,
    flags,
    inputs,
    launch,
    synchronised,
    waiting_pipes,
)

import pypto_ir


@pytest.mark.parametrize(("address", "overlaps"), [(0x2000, True), (0x4000, False)])
def test_tiles_at_different_bases(address, overlaps):
    kernel = case_kernel(f"""
        kind = pl.TileType(shape=[32, 128], dtype=pl.DT_FP32, target_memory=Space.Vec)
        other = pl.make_tile(kind, addr={address})
        load(s, x, 9)
        load(a, x, 0)
        store(y, 0, a)
        pl.relu(other, s)
        store(y, 1, other)
    """)
    check(kernel, lambda x, c, n, m: {0: x[0], 1: np.maximum(x[9], 0)})
    assert ("MTE3->V" in flags(synchronised(kernel))) == overlaps


def test_store_then_load_through_gm():
    kernel = case_kernel("""
        for i in pl.range(n):
            load(a, x, i)
            store(y, i, a)
            pl.load(b, y, [i * 32 + 16, 0])
            store(y, 9, b)
    """)

    def expected(x, c, n, m):
        return dict(enumerate(x[:n])) | ({9: np.vstack([x[n - 1, 16:], inputs()[1][n, :16]])} if n else {})

    check(kernel, expected)


def test_overlapping_arguments_get_their_own_variant():
    kernel = case_kernel("""
        t = ring(2)
        for i in pl.range(n):
            load(t.next(), x, i)
            pl.add(t.current(), t.current(), 1.0)
            store(y, i + 1, t.current())
    """)
    check(kernel, lambda x, c, n, m: {i + 1: x[i] + 1 for i in range(n)})
    for n in TRIPS:
        both, wanted = inputs()[0], inputs()[0]
        wanted[: n + 1] = wanted[0] + np.arange(n + 1)[:, None, None]
        launch(kernel, both, both, n=n)
        np.testing.assert_array_equal(both, wanted)
    assert [bool(module.body.block.first_op.setting("overlapping")) for module in kernel.launched_ir()] == [False, True]


def test_scalar_accesses_to_tiles():
    kernel = case_kernel("""
        peaks = tile([32, 1], pl.DT_FP32, 4, layout=pl.DN)
        for i in pl.range(n):
            load(a, x, i)
            pl.maximum(peaks, a, s, dim=0)
            pl.relu(b, a)
            pl.setval(b, 0, pl.getval(peaks, 0))
            pl.exp(d, b)
            store(y, i, d)
    """)

    def expected(x, c, n, m):
        changed = np.maximum(x, 0)
        changed[:, 0, 0] = x[:, 0].max(1)
        return dict(enumerate(np.exp(changed[:n])))

    check(kernel, expected)
    module = synchronised(kernel)
    assert {"V->S", "S->V"} <= set(flags(module)) and not barriers(module)


def test_a_scalar_from_a_tile_feeds_a_bound_and_a_condition():
    kernel = case_kernel("""
        counts = tile([1, 8], pl.DT_INT32, 4)
        pl.load(counts, c, [0])
        pl.add(counts, counts, n)
        load(s, x, 9)
        for i in pl.range(pl.getval(counts, 0)):
            if pl.getval(counts, i % 8) > n:
                pl.add(s, s, 1.0)
        store(y, 0, s)
    """)
    check(kernel, lambda x, c, n, m: {0: x[9] + sum(c[i % 8] for i in range(n + c[0]))}, COINS)
    module = synchronised(kernel)
    assert "S" in waiting_pipes(module) and not barriers(module)


def test_two_writes_on_one_pipe():
    kernel = case_kernel("""
        load(a, x, 0)
        load(b, x, 1)
        pl.relu(d, a)
        pl.relu(d, b)
        store(y, 0, a)
        pl.store(y, d, [16, 0])
    """)

    def expected(x, c, n, m):
        rows = np.vstack([x[0, :16], np.maximum(x[1], 0), inputs()[1][1, 16:]])
        return {0: rows[:32], 1: rows[32:]}

    check(kernel, expected)
    assert barriers(synchronised(kernel)) == ["MTE3"]


def test_the_pipe_of_a_move_follows_its_operands():
    kernel = define(
        """
        @pl.jit(auto_sync=True)
        def kernel(x: Blocks, y: Blocks, c: pl.Tensor[[8], pl.DT_INT32], n: pl.DT_INT32, m: pl.DT_INT32):
            product = tile([16, 128], pl.DT_FP32, 0)
            with pl.section_cube():
                lhs_l1, rhs_l1 = tile([32, 32], pl.DT_FP32, 0, Space.Mat), tile([32, 128], pl.DT_FP32, 1, Space.Mat)
                lhs, rhs = tile([32, 32], pl.DT_FP32, 0, Space.Left), tile([32, 128], pl.DT_FP32, 0, Space.Right)
                acc = tile([32, 128], pl.DT_FP32, 0, Space.Acc)
                load(lhs_l1, x, n)
                load(rhs_l1, x, 9)
                pl.move(lhs, lhs_l1)
                pl.move(rhs, rhs_l1)
                pl.matmul(acc, lhs, rhs)
                pl.move(product, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
                pl.system.set_cross_core(pipe=FIX, event_id=0)
            with pl.section_vector():
                pl.system.wait_cross_core(pipe=MTE3, event_id=0)
                pl.store(y, product, [pl.get_subblock_idx() * 16, 0])
        """,
        **NAMES,
    )["kernel"]
    check(kernel, lambda x, c, n, m: {0: x[n, :, :32] @ x[9]})
    assert set(flags(synchronised(kernel))) == {"MTE2->MTE1", "MTE1->M", "M->FIX"}


def test_scalar_stores_of_two_cores_in_one_cache_line_are_reported():
    kernel = case_kernel("c[pl.get_block_idx()] = 1")
    x, y = (each.reshape(-1, 128) for each in inputs())
    with pypto_ir.options(checks="strict"), pytest.raises(pypto_ir.KernelError, match="cache line") as caught:
        kernel[None, 4](x, y, np.zeros(8, np.int32), 0, 0)
    assert [finding.kind for finding in caught.value.findings] == ["scalar-order"]
