"""What sync takes a call of a vector function to touch, and the simulator's check of that."""

import numpy as np
import pytest
from support.vf_kernels import ROW_TILE, ROWS, Rows, X
from xdsl.context import Context

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.analysis.effects import Effects
from pypto_ir.dialects.parsing import parse_module
from pypto_ir.dialects.pipe import SyncSrcOp
from pypto_ir.dialects.vf.function import CallOp
from pypto_ir.dialects.vf.memory import StoreOp
from pypto_ir.passes.stages import stages_to_final_ids
from pypto_ir.target import Pipe

BYTES = X.nbytes


@pl.vector_function
def fill(tile, rows):
    for row in pl.range(rows):
        pl.vf.store_align(tile + row * 64, pl.vf.full(1.0))


def flags(module):
    for stage in stages_to_final_ids():
        stage.apply(Context(), module)
    return {(op.set_pipe, op.wait_pipe) for op in module.walk() if isinstance(op, SyncSrcOp)}


def neighbours(rows_of):
    """The call gets the first of two adjacent tiles, and the copies use the second."""

    @pl.jit(auto_sync=True)
    def kernel(x: Rows, out: Rows, n: pl.DT_INT32):
        first, second = pl.make_tile(ROW_TILE, addr=0), pl.make_tile(ROW_TILE, addr=BYTES)
        with pl.section_vector():
            pl.load(second, x, [0, 0])
            fill(first, rows_of(n))
            pl.store(out, second, [0, 0])

    return kernel


def as_given(n):
    return n


def one_more(n):
    return ROWS + 1


def clamped(n):
    return pl.min(n, ROWS + 1)


@pytest.mark.parametrize("is_redirected", [False, True])
def test_sync_follows_a_store_that_a_pass_has_redirected(is_redirected):
    @pl.vector_function
    def copy(source, target):
        pl.vf.store_align(target, pl.vf.load_align(source))

    @pl.jit(auto_sync=True)
    def kernel(out: Rows):
        source, target = pl.make_tile(ROW_TILE, addr=0), pl.make_tile(ROW_TILE, addr=BYTES)
        with pl.section_vector():
            copy(source, target)
            pl.store(out, source, [0, 0])

    module = kernel.to_ir()
    call = next(op for op in module.walk() if isinstance(op, CallOp))
    assert [it.value for it in Effects().of(call) if it.writes] == [call.inputs[1]]
    if is_redirected:
        store = next(op for op in module.walk() if isinstance(op, StoreOp))
        store.operands[0] = call.function().body.block.args[0]
    assert flags(module) == ({(Pipe.V, Pipe.MTE3)} if is_redirected else set())


def test_a_call_with_a_run_time_count_overlaps_copies_of_the_next_tile():
    module = neighbours(as_given).to_ir()
    assert flags(module) == {(Pipe.MTE2, Pipe.MTE3)}
    calls = [op for op in parse_module(str(module), "synced.mlir").walk() if isinstance(op, CallOp)]
    assert [call.within for call in calls] == [((0, 0, BYTES),)]
    with pypto_ir.options(checks="strict"):
        neighbours(as_given)(X, out := np.zeros_like(X), ROWS)
    np.testing.assert_array_equal(out, X)


def test_an_overrun_that_sync_assumed_away_is_an_error():
    with pytest.raises(pypto_ir.KernelError, match=f"byte {BYTES} of tile `first`, but automatic sync takes it"):
        neighbours(as_given)(X, np.zeros_like(X), ROWS + 1)


@pytest.mark.parametrize("rows_of", [one_more, clamped])
def test_an_overrun_that_constants_show_is_synchronised(rows_of):
    with pypto_ir.options(checks="strict"):
        neighbours(rows_of)(X, out := np.zeros_like(X), ROWS + 1)
    np.testing.assert_array_equal(out, [np.ones(64), *X[1:]])
