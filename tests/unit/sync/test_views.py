"""Accesses through slices, strides and chosen structs, which can reach further than their operand suggests."""

from itertools import product

import numpy as np
import pytest
from support.sync_cases import COINS, COLUMNS, TRIPS, case_kernel, check, flags, inputs, launch, synchronised

UPPER, LOWER = np.s_[:16], np.s_[16:]


def stacked(upper, lower):
    return np.concatenate([upper, lower])


PAST_A_SLICE = {
    "into the other half": (
        "load(a[16:32, :], x, i); pl.add(d, a[0:16, :], a[0:16, :])",
        lambda x, i: 2 * stacked(x[9, UPPER], x[i, UPPER]),
    ),
    "into the next tile": (
        "load(b, x, i); pl.add(d, a[16:32, :], a[16:32, :])",
        lambda x, i: 2 * stacked(x[9, LOWER], x[i, UPPER]),
    ),
    "from a run-time start": (
        "load(a[16:32, :], x, i); part = a[m:16, :]; pl.add(d, part, part)",
        lambda x, i: 2 * stacked(x[9, UPPER], x[i, UPPER]),
    ),
    "for a longer slice": (
        "load(a[16:32, :], x, i); pl.abs(d, b); pl.add(d[0:24, :], a[0:16, :], a[0:16, :])",
        lambda x, i: np.concatenate([2 * x[9, UPPER], 2 * x[i, :8], abs(x[8, 24:])]),
    ),
    "with an element": (
        "load(a[16:32, :], x, i); pl.add(d, b, pl.getval(a[0:16, :], 2048 + i))",
        lambda x, i: x[8] + x[i, 0, i],
    ),
}


@pytest.mark.parametrize("case", PAST_A_SLICE)
def test_an_instruction_that_runs_past_a_slice(case):
    trip, expected = PAST_A_SLICE[case]
    kernel = case_kernel(f"load(a, x, 9); load(b, x, 8)\nfor i in pl.range(n):\n    {trip}; store(y, i, d)")
    check(kernel, lambda x, c, n, m: {i: expected(x, i) for i in range(n)})


def test_slices_that_an_instruction_stays_in_are_apart():
    body = "pl.expands(a, 1.0); load(b[16:32, :], x, 0); pl.add(b[0:16, :], a[0:16, :], a[16:32, :])"
    assert not flags(synchronised(case_kernel(body)))


def test_an_element_of_a_strided_tensor_counts_memory():
    body = """
        sparse = pl.make_tensor(y, [32, 128], [256, 1])
        load(a, x, 0)
        pl.store(sparse, a, [0, 0])
        pl.setval(sparse, 31 * 256, 9.0)
    """
    x, y = inputs()
    wanted = y.copy()
    wanted.reshape(-1, 256)[:32, :128] = x[0]
    wanted.flat[31 * 256] = 9
    launch(case_kernel(body), x, y)
    np.testing.assert_array_equal(y, wanted)


def test_a_struct_that_changes_after_it_was_chosen():
    body = """
        slots, first, second = ring(2), pl.struct("Cursor", slot=0), pl.struct("Cursor", slot=0)
        chosen = first if m == 0 else second
        first.slot = 1
        load(slots[1], x, 9)
        for i in pl.range(n):
            load(slots[chosen.slot], x, i)
            store(y, i, slots[1])
    """
    kernel = case_kernel(body)
    for n, m in product(TRIPS, (0, 1)):
        (x, y), wanted = inputs(), inputs()[1]
        wanted[:n] = x[9] if m else x[:n]
        report = kernel(x.reshape(-1, COLUMNS), y.reshape(-1, COLUMNS), np.array(COINS[0], np.int32), n, m)
        assert [finding.kind for finding in report.findings] == ["unsettled"]  # the device may copy `chosen`
        np.testing.assert_array_equal(y, wanted)
