"""A decorator's wrapper does in a kernel what it does in Python, or is refused."""

import functools

import numpy as np
import pytest
from support.value_programs import run_strictly, scoped, uniform

import pypto_ir.language as pl
import pypto_ir.language.value as value
from pypto_ir import KernelError
from pypto_ir.diagnostics import collect_remarks

Cell = pl.Tensor[[1], pl.DT_INT64]


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


def shifted(function):
    @functools.wraps(function)
    def wrapper(n, step=1, shift=100):
        return function(n + shift, step)

    return wrapper


class Negated:
    def __init__(self, function):
        functools.update_wrapper(self, function)

    def __call__(self, n, step=1):
        return -self.__wrapped__(n, step)


def guarded(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        result = function(*args, **kwargs)
        assert result is not None
        return result

    return wrapper


def advance(n, step=1):
    return n + step


def launched(helper):
    @pl.jit
    def kernel(out: Cell, n: pl.DT_INT64):
        with pl.section_vector():
            out[0] = out[0] + helper(n) * 1000 + helper(n, step=n) + helper(7)

    out = np.zeros(1, np.int64)
    with collect_remarks() as remarks:
        kernel(out, 3)
    return out[0], remarks


def in_python(helper):
    return helper(3) * 1000 + helper(3, step=3) + helper(7)


class Holder:
    @doubled
    def method(self, n, step=1):
        return n - step


@pytest.mark.parametrize(
    "helper",
    [
        doubled(advance),
        shifted(advance),
        doubled(shifted(doubled(advance))),
        Negated(advance),
        doubled(functools.cache(advance)),
        Holder().method,
    ],
    ids=["result", "arguments", "stacked", "object", "cache", "method"],
)
def test_a_helpers_wrapper_is_inlined(helper):
    assert launched(helper) == (in_python(helper), [])


@pytest.mark.parametrize("helper", [guarded(advance), doubled(guarded(advance)), guarded(doubled(advance))])
def test_a_wrapper_that_cannot_be_inlined_is_refused(helper):
    with pytest.raises(KernelError, match="`assert` is not supported") as refusal:
        launched(helper)
    assert refusal.value.findings[0].locations[0].excerpt() == "assert result is not None"


def test_python_runs_such_a_wrapper_on_constants():
    helper = guarded(doubled(advance))

    @pl.jit
    def kernel(out: Cell):
        with pl.section_vector():
            out[0] = helper(4)

    kernel(out := np.zeros(1, np.int64))
    assert out[0] == 10


def test_a_fault_in_the_helper_is_not_blamed_on_its_wrapper():
    @doubled
    def wrong(n):
        return n.missing

    with pytest.raises(KernelError, match="no attribute `missing`"):
        launched(wrong)


def test_a_wrapper_in_the_value_style():
    entry = scoped("pl.store(helper(pl.load(x, [0, 0], [8, 8]), step=1.0), [0, 0], out)")
    entry.function.__globals__["helper"] = doubled(advance)
    x, out = uniform(8, 8), np.zeros((8, 8), np.float32)
    run_strictly(entry, x, x, out)
    np.testing.assert_allclose(out, 2 * (x + 1))


@pytest.mark.parametrize("decorator", [pl.jit, pl.vector_function, value.jit, value.jit.incore])
def test_a_wrapper_below_our_decorator_is_refused(decorator):
    def kernel(out: Cell):
        out[0] = 1

    decorator(staticmethod(kernel))
    with pytest.raises(KernelError, match=r"test_wrappers\.py:\d+: .*`doubled\.wrapper` would never run"):
        decorator(staticmethod(doubled(kernel)))
