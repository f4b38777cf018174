"""verify-sync on the compiler's own sync, alone and inside lower-kernel."""

from itertools import islice

import pytest
from support.findings import define_kernel, kernel_source
from support.random_kernels import RandomKernel, random_kernel
from support.random_kernels.hybrid import HybridWriter
from support.random_kernels.mutation import is_caught, mutated, without_each_pair
from xdsl.context import Context
from xdsl.rewriter import Rewriter

from pypto_ir import KernelError
from pypto_ir.diagnostics import collect_remarks
from pypto_ir.dialects.pipe import BarrierOp, SetCrossCoreOp
from pypto_ir.dialects.system.kernel import SyncMode, kernels
from pypto_ir.passes.assign_event_ids import AssignEventIdsPass
from pypto_ir.passes.lower_kernel import LowerKernelPass
from pypto_ir.passes.verify_sync import Answer, VerifySyncPass, verify_sync


def completed(text):
    module = define_kernel(kernel_source(vector=text, shared="n = pl.getval(words, 0)")).to_ir()
    next(kernels(module)).configure(sync=SyncMode.complete)
    return module


@pytest.mark.parametrize("budget", [8, 1])
def test_random_kernels_are_proved(budget):
    for seed in range(1, 9):
        module = random_kernel(seed).compile(AssignEventIdsPass(budget=budget), stop_after="assign-event-ids")
        assert verify_sync(module).findings == (), seed


def test_inserted_signals_are_proved_and_a_lost_one_is_not():
    for seed in (1, 3, 5):
        module = RandomKernel(seed, *HybridWriter(seed).write()).compile(stop_after="verify-sync")
        assert verify_sync(module).findings == (), seed
        Rewriter.erase_op(next(op for op in module.walk() if isinstance(op, SetCrossCoreOp)))
        assert verify_sync(module).answer is Answer.FAULTY, seed


def test_a_lost_pair_that_the_simulator_finds_is_never_proved():
    caught = 0
    for seed in range(1, 4):
        kernel = random_kernel(seed)
        for mutant in islice(without_each_pair(kernel), seed % 3, 6, 3):
            if is_caught(kernel, mutant, cases=6):
                caught += 1
                assert verify_sync(mutant).answer is not Answer.PROVED, seed
    assert caught >= 4


@pytest.mark.parametrize("seed", [3, 8, 9, 14, 18, 19, 25, 28])
def test_the_simulator_agrees_with_each_answer_on_a_mutant(seed):
    kernel = random_kernel(seed)
    mutant = mutated(kernel.compile(stop_after="assign-event-ids"), seed)
    if (answer := verify_sync(mutant).answer) is not Answer.UNDECIDED:
        assert is_caught(kernel, mutant, cases=10) == (answer is Answer.FAULTY)


def test_a_lost_pair_stops_compilation():
    kernel = random_kernel(0)
    mutant = next(each for each in without_each_pair(kernel) if is_caught(kernel, each, cases=3))
    with pytest.raises(KernelError, match="the compiler's own sync is wrong"):
        kernel.compile(module=mutant, start_at="verify-sync")


def test_a_lost_barrier_between_stores_to_one_window_stops_compilation():
    module = completed("pl.store(out, a, [0, 0]); pl.store(out, b, [0, 0])")
    LowerKernelPass(stop_after="verify-sync").apply(Context(), module)
    Rewriter.erase_op(next(op for op in module.walk() if isinstance(op, BarrierOp)))
    with pytest.raises(KernelError, match="the compiler's own sync is wrong"):
        VerifySyncPass(inserted_only=True).apply(Context(), module)


def test_a_kernel_from_the_frontend_is_checked_as_it_will_be_lowered_and_stays_as_it_is():
    module = random_kernel(1).kernel.to_ir()
    before = str(module)
    assert verify_sync(module).answer is Answer.PROVED
    assert str(module) == before


@pytest.mark.parametrize(
    "own", ["post(V, MTE2)", "flag(MTE3, V); flag(MTE3, V)", "take(V, MTE2)", "flag(MTE3, V, n)", "signal(V, 0)"]
)
def test_lowering_leaves_the_authors_faults_to_the_simulator(own):
    module = completed(f"{own}; pl.load(a, x, [0, 0]); pl.exp(b, a)")
    assert verify_sync(module).answer is not Answer.PROVED
    with collect_remarks() as remarks:
        LowerKernelPass().apply(Context(), module)
    assert not remarks
