"""dump_data, pto_assert and trap."""

import re

import numpy as np
import pytest
from support.findings import Launch
from support.kernels import sample

import pypto_ir
import pypto_ir.language as pl


def numbers(text):
    """Of the first dump."""
    return [float(number) for number in re.findall(r"-?[\d.]+", text.split("]:\n")[1].split("=>")[0])]


each_sync = pytest.mark.parametrize("sync", ["keep", "replace"])


@each_sync
def test_a_dump_waits_for_the_pipes_and_keeps_to_the_valid_region(capsys, sync):
    body = """
    pl.set_validshape(a, [5, 64])
    pl.load(a, x, [0, 0])
    pl.dump_data(a, [3, 2], [8, 4], flag="50% {done}")
    pl.load(a, x, [64, 0])
    """
    launch = Launch(vector=body, sync=sync, checks="strict")
    text = capsys.readouterr().out
    assert not launch.found and "[flag] 50% {done}\n" in text
    assert numbers(text) == launch.x[3:5, 2:6].ravel().tolist()


@each_sync
@pytest.mark.parametrize("dumped", ["l1", "acc, workspace=out"])
def test_dumps_on_the_cube(capsys, sync, dumped):
    body = f"""
    pl.load(l1, x, [0, 0])
    flag(MTE2, MTE1)
    pl.move(left, l1)
    pl.move(right, l1)
    flag(MTE1, M)
    pl.matmul(acc, left, right)
    pl.dump_data({dumped}, offsets=[14, 15], shapes=[4, 3])
    pl.matmul(acc, left, right)
    pl.load(l1, x, [64, 0]) if {dumped == "l1"} else None
    """
    launch = Launch(cube=body, sync=sync, checks="strict")
    assert not launch.found
    expected = launch.x[:64] if dumped == "l1" else launch.x[:64] @ launch.x[:64]
    assert numbers(capsys.readouterr().out) == expected[14:18, 15:18].ravel().tolist()


@pytest.mark.parametrize(("shape", "dtype"), [((9,), pl.DT_INT32), ((3, 4, 5), pl.DT_BF16)])
def test_a_dump_of_a_tensor_at_run_time_offsets(capsys, shape, dtype):
    rest, sizes = [1] * (len(shape) - 1), [2] * len(shape)
    x = sample(shape, dtype)

    @pl.jit
    def kernel(x: pl.Tensor[shape, dtype], start: pl.DT_INT64):
        with pl.section_vector():
            pl.dump_data(x, [start, *rest], sizes)

    kernel(x, 1)
    assert np.array(numbers(capsys.readouterr().out)).astype(x.dtype).tolist() == (
        x[(slice(1, 3),) * len(shape)].ravel().tolist()
    )


def test_a_dump_of_what_another_core_writes_is_no_race():
    body = "pl.load(a, x, [0, 0])\nflag(MTE2, MTE3)\npl.store(out, a, [pl.get_block_idx() * 64, 0])\npl.dump_data(out)"
    assert not Launch(vector=body, blocks=2, checks="strict").found


def test_a_failed_assertion_prints_warns_and_goes_on(capsys):
    body = """
    for i in pl.range(3):
        pl.pto_assert(i != 1, "i=%d", i) # @one
        pl.pto_assert(condition=i % 4 < 2, loc=True) # @two
        words[0, i] = 1
    """
    launch = Launch(vector=body)
    assert (launch.words.sum(), launch.error, launch.found) == (3, None, ["assertion one", "assertion two"])
    assert "`i != 1` is false (i=1)" in launch.findings[0].message
    expected = r"=> Vec 0\nAssertion failed: i != 1\ni=1\n\[.*:\d+\] Assertion failed: i % 4 < 2\n"
    assert re.fullmatch(expected, capsys.readouterr().out)


def test_an_assertion_that_holds_is_silent(capsys):
    assert not Launch(vector="pl.pto_assert(True)\npl.pto_assert(pl.get_block_idx() == 0, 'no')").found
    assert not capsys.readouterr().out


@each_sync
def test_a_trap_stops_the_launch_even_from_a_function(sync):
    def stop_at(i, last):
        if i == last:
            pl.trap()

    @pl.jit
    def kernel(out: pl.Tensor[[1, 64], pl.DT_INT64], last: pl.DT_INT64):
        with pl.section_vector():
            for i in pl.range(5):
                stop_at(i, last)
                out[0, i] = 1

    stopped, whole = np.zeros((2, 1, 64), np.int64)
    with pypto_ir.options(sync=sync):
        assert not kernel(whole, 5).findings
        with pytest.raises(pypto_ir.KernelError, match="error: assertion: the kernel reached a trap"):
            kernel(stopped, 2)
    assert (stopped.sum(), whole.sum()) == (2, 5)


@pytest.mark.parametrize(
    ("statement", "match"),
    [
        ("dump_data(left)", "cannot be printed"),
        ("dump_data(3)", "pass a tile or a tensor"),
        ("dump_data(x, offsets=[0, 0])", "an entry for each"),
        ("dump_data(x, [0, 0], [1, 0])", "positive sizes"),
        ("dump_data(x, workspace=out)", "only an Acc tile"),
        ("dump_data(acc, workspace=words)", "use the tile's dtype"),
        ("pto_assert(pl.get_block_idx())", "not a bool"),
        ("pto_assert(True, '%d')", "one value for each"),
    ],
)
def test_refusals(statement, match):
    launch = Launch(cube=f"pl.{statement}  # @here")
    assert launch.found == ["invalid here"] and match in launch.findings[0].message
