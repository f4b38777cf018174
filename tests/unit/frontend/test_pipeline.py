"""The stage transform: signals from `fwd_ids` and `bwd_ids`, delayed stages, and the drain."""

import numpy as np
import pytest
from support.sources import define

import pypto_ir
import pypto_ir.language as pl

N = 32
CHAIN = """
def ring(rows, space, addr, first, **signals):
    kind = pl.TileType(shape=[rows, N], dtype=pl.DT_FP32, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=addr, mutex_ids=[first, first + 1], **signals)

def multiply(cube, source, target):
    left, acc = cube.left.next(), cube.acc.next()
    pl.move(left, source)
    pl.matmul(acc, left, cube.right.current())
    pl.move(target, acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)

@pl.pipeline.stage
def project(job, x, cube, products):
    pl.load(cube.staged.next(), x, [job.row, 0])
    multiply(cube, cube.staged.current(), products.next())

@pl.pipeline.stage
def scale(job, products, boxed, middle):
    product = products.next()
    pl.mul(product, product, job.factor)
    pl.move(boxed.next(), product)
    pl.insert(middle.next(), boxed.current(), [pl.get_subblock_idx() * N // 2, 0])

@pl.pipeline.stage
def project_again(cube, middle, results):
    multiply(cube, middle.next(), results.next())

@pl.pipeline.stage
def finish(row, out, results):
    result = results.next()
    pl.add(result, result, 1.0)
    pl.store(out, result, [row + pl.get_subblock_idx() * N // 2, 0])

@pl.jit(pipeline=config)
def kernel(x: Matrix, w: Matrix, out: Matrix, trips: pl.DT_INT64, skipped: pl.DT_INT64):
    S = pl.MemorySpace
    products = ring(N // 2, S.Vec, 0, 10, fwd_ids=[0, 1], bwd_ids=[2, 3])
    middle = ring(N, S.Mat, 0, 12, fwd_ids=[4, 5], bwd_ids=[6, 7])
    results = ring(N // 2, S.Vec, results_at, 14 if results_at else 10, fwd_ids=[8], bwd_ids=[9])
    with pl.section_cube():
        cube = pl.make_tuple(
            staged=ring(N, S.Mat, 0x8000, 0), left=ring(N, S.Left, 0, 2), right=ring(N, S.Right, 0, 4),
            acc=ring(N, S.Acc, 0, 6),
        )
        pl.load(cube.staged.next(), w, [0, 0])
        pl.move(cube.right.current(), cube.staged.current())
    with pl.section_vector():
        kind = pl.TileType(shape=[N // 2, N], dtype=pl.DT_FP32, layout=pl.NZ)
        boxed = pl.make_tile_group(type=kind, addrs=0x8000, mutex_ids=[0, 1])
    job = pl.struct("Job", row=0, factor=0.0)
    for batch in pl.range(2):
        for i in pl.range(batch * trips, (batch + 1) * trips):
            if i == skipped:
                continue
            job.row = i * N
            job.factor = i + 1
            with pl.section_cube():
                project(job, x, cube, products)
            with pl.section_vector():
                scale(job, products, boxed, middle)
            with pl.section_cube():
                project_again(cube, middle, results)
            with pl.section_vector():
                finish(i * N, out, results)
"""


def chain(results_at=0x4000, **config):
    matrix = pl.Tensor[[pl.DYNAMIC, N], pl.DT_FP32]
    config = pl.pipeline.PipelineConfig(**config)
    return define(CHAIN, N=N, Matrix=matrix, config=config, results_at=results_at)["kernel"]


def run_chain(kernel, trips, skipped=-1):
    rng = np.random.default_rng(trips)
    x, w = (rng.integers(-3, 4, shape).astype(np.float32) for shape in ((12, N, N), (N, N)))
    out = np.zeros_like(x)
    report = kernel(x.reshape(-1, N), w, out.reshape(-1, N), trips, skipped)
    expected = np.zeros_like(x)
    for i in set(range(2 * trips)) - {skipped}:
        expected[i] = (x[i] @ w * (i + 1)) @ w + 1
    np.testing.assert_array_equal(out, expected)
    assert not report.findings
    return report.cycles


@pytest.mark.parametrize("config", [{"sync_only": True}, {"preload": 1}, {"preload": [2]}, {"preload": 3}])
def test_every_trip_count_gives_the_serial_result(config):
    kernel = chain(**config)
    for trips, skipped in ((0, -1), (1, -1), (2, -1), (6, -1), (5, 2)):
        run_chain(kernel, trips, skipped)


def test_preloading_overlaps_the_cores():
    assert run_chain(chain(preload=2), 6) < run_chain(chain(preload=0), 6)


def test_the_signals_survive_replacing_the_sync():
    with pypto_ir.options(sync="replace"):
        run_chain(chain(preload=2), 5)


def test_groups_at_one_address_take_turns(capsys):
    run_chain(chain(results_at=0, preload=2), 3)
    assert "run in series, because a shared group's addresses" in capsys.readouterr().err


def printing(*lines, preload=2):
    source = "".join(f"@pl.pipeline.stage\ndef {name}(i):\n    pl.printf('{name}%d ', i)\n" for name in "abcd")
    source += "@pl.pipeline.stage\ndef nested(i):\n    a(i)\n"
    source += "@pl.jit(pipeline=config)\ndef kernel(n: pl.DT_INT64):\n" + "".join(f"    {it}\n" for it in lines)
    names = {"C": pl.section_cube, "V": pl.section_vector, "ROW": pl.TileType([1, 8], pl.DT_FP32)}
    return define(source, config=pl.pipeline.PipelineConfig(preload), **names)["kernel"]


FOUR = ["for i in pl.range(n):", "  with C(): a(i)", "  with V(): b(i)", "  with C(): c(i)", "  with V(): d(i)"]


def order(capsys):
    return " ".join(word for word in capsys.readouterr().out.split() if word[0] in "abcd")


def test_each_loop_has_its_own_delays(capsys):
    printing(*FOUR, *FOUR, preload=[2, 0])(3)
    vector = "b0 b1 b2 d0 d1 d2 b0 d0 b1 d1 b2 d2"
    assert order(capsys) == f"a0 a1 a2 c0 c1 c2 a0 c0 a1 c1 a2 c2 {vector} {vector}"


@pytest.mark.parametrize("header", ["if m > 0:", "for _ in pl.range(m - n + 1):", "while m > 0:"])
def test_each_core_may_compute_the_bounds_for_itself(header, capsys):
    own = ["with C(): m = n", "with V(): m = pl.max(n, 1)", header, "  for i in pl.range(m):"]
    printing(*own, *(f"  {line}" for line in FOUR[1:]), "  m = 0")(3)
    assert order(capsys) == "a0 a1 a2 c0 c1 c2" + " b0 b1 b2 d0 d1 d2" * 2


def test_a_break_drains_and_an_array_field_keeps_its_trips_values(capsys):
    head = ["s = pl.struct('S', v=[0, 0])", FOUR[0], "  if i == 3: break", "  s.v[i % 2] = i + 5"]
    printing(*head, FOUR[1], "  with V(): b(s.v[i % 2])", "  with C(): c(s.v[i % 2])", preload=2)(9)
    assert order(capsys) == "a0 a1 a2 c5 c6 c7 b5 b6 b7 b5 b6 b7"


def test_a_return_keeps_the_loop_serial(capsys):
    printing(*FOUR, "  if i == 1: return")(9)
    assert order(capsys).startswith("a0 c0 a1 c1 b0 d0 b1 d1")


@pytest.mark.parametrize(
    ("lines", "preload", "cause"),
    [
        (FOUR, [1, 2], "2 counts for 1 loop"),
        ([FOUR[0], FOUR[1], FOUR[3]], 2, "two stages in a row"),
        ([FOUR[0], "  with C(): a(i); c(i)"], 2, "shares its section"),
        ([FOUR[0], "  with C(): nested(i)"], 2, "called by another stage"),
        ([FOUR[0], "  a(i)"], 2, "on no core"),
        ([FOUR[0], "  if i:", "    with C(): a(i)"], 2, "run-time condition"),
        (["pl.make_tile_group(type=ROW, addrs=0, depth=3, fwd_ids=[0, 1])"], 2, "2 ids for 3 tiles"),
        (["pl.make_tile_group(type=ROW, addrs=0, depth=1, bwd_ids=[16])"], 2, "use 0 to 15"),
        (FOUR, -1, "negative"),
    ],
)
def test_refusals(lines, preload, cause):
    with pytest.raises(pypto_ir.KernelError, match=cause):
        printing(*lines, preload=preload)(1)


def test_a_late_stage_gets_its_trips_tiles_and_tensors():
    kernel = define(
        """
        @pl.vector_function
        def double(t):
            every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
            r = vf.load_align(t, 0)
            r = vf.add(r, r, every)
            vf.store_align(t, r, every)

        @pl.pipeline.stage
        def idle():
            pass

        @pl.pipeline.stage
        def fetch(t, row):
            pl.load(t, row, [0, 0])

        @pl.pipeline.stage
        def finish(t, row):
            double(t)
            pl.store(row, t, [0, 0])

        @pl.jit(pipeline=pl.pipeline.PipelineConfig(preload=2))
        def kernel(x: pl.Ptr[pl.DT_FP32]):
            g = pl.make_tile_group(type=pl.TileType([1, 64], pl.DT_FP32), addrs=0, mutex_ids=[0, 1, 2])
            for i in pl.range(5):
                t, row = g.next(), pl.make_tensor(x + (i * 2 + pl.get_subblock_idx()) * 64, [1, 64])
                with pl.section_vector():
                    fetch(t, row)
                with pl.section_cube():
                    idle()
                with pl.section_vector():
                    finish(t, row)
        """
    )["kernel"]
    x = np.arange(640, dtype=np.float32)
    assert not kernel(x).findings
    np.testing.assert_array_equal(x, np.arange(640) * 2)


@pytest.mark.parametrize("preload", [0, 2])
def test_the_signals_draw_no_finding_under_strict_checks(preload):
    with pypto_ir.options(checks="strict", sync="complete"):
        run_chain(chain(preload=preload), 5)


@pytest.mark.parametrize(("reader", "expected"), [(pl.section_vector, [1, 2, 3]), (pl.section_cube, [0, 0, 0])])
def test_a_field_that_a_delayed_stage_assigns_reaches_its_own_core_in_order(reader, expected, capsys):
    source = """
        @pl.pipeline.stage
        def idle():
            pass

        @pl.pipeline.stage
        def count(s):
            s.v = s.v + 1

        @pl.jit(pipeline=pl.pipeline.PipelineConfig(2))
        def kernel(out: pl.Tensor[[3], pl.DT_INT32]):
            s = pl.struct("S", v=0)
            for i in pl.range(3):
                with pl.section_cube(): idle()
                with pl.section_vector(): count(s)
                with READER():
                    if pl.get_subblock_idx() == 0:
                        out[i] = s.v
    """
    out = np.zeros(3, np.int32)
    define(source, READER=reader)["kernel"](out)
    assert out.tolist() == expected
    assert ("assigns a struct field" in capsys.readouterr().err) == any(expected)
