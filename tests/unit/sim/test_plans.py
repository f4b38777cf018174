"""Plans, and data that moves later than its turn, change nothing that a user can see."""

import signal
from collections import Counter
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import wraps
from io import StringIO
from threading import Thread, Timer

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.kernels import Space, matrix
from support.launches import report_of
from support.loop_kernels import LoopKernel
from support.sources import define
from support.worlds import Run

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.sim.chip import cores
from pypto_ir.sim.chip.pool import fresh_memories
from pypto_ir.sim.memory import SLACK_BYTES
from pypto_ir.sim.numerics import numpy_dtype
from pypto_ir.sim.plans import planner, traces
from pypto_ir.sim.report import listening_to_launches
from pypto_ir.sim.running import moving
from pypto_ir.sim.running.simulation import Simulation

Matrix, Pipe = matrix(pl.DT_FP32), pl.PipeType
ROWS, COLS, TRIPS = 16, 16, 12


@pytest.fixture
def planned(monkeypatch):
    """Counts the instructions of finished launches that ran by a plan, without Python."""
    counts, drive, execute = Counter(), Simulation.drive, Simulation.execute

    def driving(simulation, *arguments):
        outcome = drive(simulation, *arguments)
        counts["all"] += simulation.chip.engine.executed
        return outcome

    def executing(*arguments):
        counts["in Python"] += 1
        execute(*arguments)

    monkeypatch.setattr(Simulation, "drive", driving)
    monkeypatch.setattr(Simulation, "execute", wraps(execute)(executing))
    return lambda: counts["all"] - counts["in Python"]


@pytest.fixture(autouse=True)
def eagerly(monkeypatch):
    """Even a short loop runs by plans."""
    monkeypatch.setattr(cores, "ISSUES_BEFORE_PLANNING", 1)


@contextmanager
def slowly():
    """Every instruction runs through its semantics, at its turn."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cores, "ISSUES_BEFORE_PLANNING", 1 << 62)
        yield


def observe(launch, arguments):
    with redirect_stdout(StringIO()) as text, redirect_stderr(text):
        report = report_of(lambda: launch(*arguments))
    return report.findings, report.cycles, text.getvalue(), [np.asarray(given).tobytes() for given in arguments]


def same_both_ways(launch, make_arguments, message=""):
    """Returns the kinds of finding."""
    fast = observe(launch, make_arguments())
    with slowly():
        assert fast == observe(launch, make_arguments()), message
    return [finding.kind for finding in fast[0]]


def numbers(rows, cols=COLS, seed=0):
    return np.random.default_rng(seed).integers(-9, 10, (rows, cols)).astype(np.float32)


def ring(space, address, mutex):
    kind = pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP32, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[mutex, mutex + 1])


@pl.jit(auto_mutex=True)
def scale(x: Matrix, out: Matrix, factor: pl.DT_INT32):
    tiles = ring(Space.Vec, 0, 0)
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            t = tiles.next()
            pl.load(t, x, [row, 0])
            pl.mul(t, t, factor)
            pl.store(out, t, [row, 0])


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_loops(first, planned):
    kinds = Counter()
    for seed in range(first, first + 20):
        loop = LoopKernel(seed)
        with pypto_ir.options(checks="off" if seed % 7 == 0 else "warn", fill="poison", profile=seed % 4 == 0):
            kinds.update(same_both_ways(loop.kernel[None, loop.blocks], loop.inputs, loop.source) or ["none"])
    assert {"none", "race", "out-of-bounds"} <= set(kinds)
    assert planned() > 500


@pytest.mark.parametrize("checks", ["default", "off"])
@pytest.mark.parametrize("blocks", [1, 3])
def test_each_launch_plans_for_its_own_arguments(blocks, checks, planned):
    for factor in (2, 3):
        x = numbers(90 * ROWS, seed=factor)
        out = np.zeros_like(x)
        with pypto_ir.options(checks=checks):
            assert not scale[None, blocks](x, out, factor).findings
        assert_array_equal(out, x * factor)
    assert planned() > 500


@pytest.mark.parametrize("room", [traces.MOST_BYTES, 20_000])
def test_traces_on_chip_outlast_their_launch_while_there_is_room(room, monkeypatch):
    traced, trace = [], planner._trace
    monkeypatch.setattr(planner, "_trace", lambda core, site, *rest: traced.append(site.op) or trace(core, site, *rest))
    monkeypatch.setattr(traces, "MOST_BYTES", room)
    monkeypatch.setattr(traces, "_idle", [])
    x = numbers(TRIPS * ROWS)
    for blocks, factor in enumerate((71, 72, 71), 1):
        traced.clear()
        scale[None, blocks](x, out := np.zeros_like(x), factor)
        assert_array_equal(out, x * factor)
    assert ("tile.mul" in {op.name for op in traced}) == (room == 20_000)
    with traces.borrowed_traces() as kept:
        assert 0 < kept.nbytes <= room


def test_a_kept_trace_warns_only_of_the_data_of_its_launch():
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix):
        half = pl.make_tile(pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP16, target_memory=Space.Vec), addr=0x4000)
        t = ring(Space.Vec, 0, 0).current()
        with pl.section_vector():
            for i in pl.range(TRIPS):
                pl.load(t, x, [i * ROWS, 0])
                pl.cast(half, t)

    x = numbers(TRIPS * ROWS)
    for last in (np.nan, 1, np.nan):
        x[-1, -1] = last
        assert [it.kind for it in report_of(lambda: kernel(x)).findings] == ["unsettled"] * (last != 1)


def test_more_distinct_operands_than_the_engine_keeps():
    @pl.jit(auto_mutex=True)
    def kernel(x: Matrix, out: Matrix):
        t, total = ring(Space.Vec, 0, 0).current(), ring(Space.Vec, 0x1000, 2).current()
        with pl.section_vector():
            pl.load(total, x, [0, 0])
            for i in pl.range(8300):
                pl.expands(t, i)
                pl.maximum(total, total, t)
            pl.store(out, total, [0, 0])

    out = numbers(ROWS)
    kernel(numbers(ROWS), out)
    assert_array_equal(out, 8299)


@pytest.mark.parametrize("checks", ["warn", "off"])
@pytest.mark.parametrize("shift", [ROWS, 20 * ROWS])
def test_arguments_that_overlap(shift, checks):
    def arguments():
        whole = numbers(60 * ROWS)
        return whole[: 36 * ROWS], whole[shift:][: 36 * ROWS], 2

    with pypto_ir.options(checks=checks):
        assert set(same_both_ways(scale[None, 3], arguments)) == ({"race"} if checks == "warn" else set())


def test_a_store_that_leaves_the_writable_part_of_an_array():
    def arguments():
        whole = numbers(TRIPS * ROWS)
        locked = whole.view()
        locked.flags.writeable = False
        return numbers(TRIPS * ROWS), locked, whole[: 8 * ROWS]

    @pl.jit(auto_mutex=True)
    def kernel(x: Matrix, out: Matrix, alias: Matrix):
        t = ring(Space.Vec, 0, 0).current()
        with pl.section_vector():
            for i in pl.range(TRIPS):
                pl.load(t, x, [i * ROWS, 0])
                pl.store(out, t, [i * ROWS, 0])

    assert same_both_ways(kernel, arguments) == ["invalid"]


@pl.jit(auto_mutex=True)
def stray(x: Matrix, out: Matrix, row: pl.DT_INT32, col: pl.DT_INT32):
    t = ring(Space.Vec, 0, 0).current()
    with pl.section_vector():
        for i in pl.range(TRIPS):
            own, late = (pl.get_block_idx() * TRIPS + i) * ROWS, i // (TRIPS - 1)
            pl.load(t, x, [(1 - late) * own + late * row, late * col])
            pl.store(out, t, [own, 0])


@pytest.mark.parametrize(
    ("row", "col", "fits"),
    [(0, 0, True), (0, -1, False), (0, COLS + 1, False), (23 * ROWS, 0, True), (23 * ROWS, 1, False)],
)
def test_a_plan_at_the_edge_of_its_tensor(row, col, fits, planned):
    x = numbers(2 * TRIPS * ROWS)
    out = np.zeros_like(x)
    findings = report_of(lambda: stray[None, 2](x, out, row, col)).findings
    assert [finding.kind for finding in findings] == ([] if fits else ["out-of-bounds"])
    assert planned() > 20
    got, given = (array.reshape(2, TRIPS, -1) for array in (out, x))
    assert_array_equal(got[:, :-2], given[:, :-2])
    around = np.pad(x, ((0, 0), (1, 2 * COLS)), constant_values=np.nan)
    assert_array_equal(got[0, -1], around[row : row + ROWS, col + 1 : col + 1 + COLS].ravel())


@pytest.mark.parametrize("spare", [0, -1])
def test_a_plan_one_byte_past_the_end(spare, planned):
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(pl.DT_INT8)):
        t = pl.make_tile(pl.TileType(shape=[1, 32], dtype=pl.DT_INT8, target_memory=Space.Vec), addr=0)
        with pl.section_vector():
            for i in pl.range(TRIPS + 1):
                pl.load(t, x, [0, i])

    findings = report_of(lambda: kernel(np.zeros((1, 32 + TRIPS + spare), np.int8))).findings
    assert [finding.kind for finding in findings] == ["out-of-bounds"] * -spare
    assert planned()


@pytest.mark.parametrize("stride", [-COLS, -7, 0, 7, COLS])
def test_a_store_whose_rows_may_overlap_each_other(stride):
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, out: Matrix, stride: pl.DT_INT64):
        t = ring(Space.Vec, 0, 0).current()
        with pl.section_vector():
            pl.load(t, x, [0, 0])
            pl.set_stride(out, [stride, 1])
            for i in pl.range(3):
                pl.store(out, t, [ROWS + i, 0])

    assert not same_both_ways(kernel, lambda: (numbers(ROWS), numbers(3 * ROWS), stride))


def test_rows_of_any_length_are_copied_to_their_last_byte_and_no_further():
    @pl.jit(auto_sync=True)
    def kernel(x: matrix(pl.DT_INT8), out: matrix(pl.DT_INT8), cols: pl.DT_INT32):
        kind = pl.TileType(shape=[6, 2080], dtype=pl.DT_INT8, target_memory=Space.Vec, valid_shape=[-1, -1])
        t = pl.make_tile(kind, addr=0)
        with pl.section_vector():
            pl.set_validshape(t, [6, cols])
            pl.load(t, x, [0, 1])
            pl.store(out, t, [0, 1])

    x = numbers(6, 2100).astype(np.int8)
    for cols in (1, 33, 63, 64, 65, 127, 128, 129, 2047, 2048, 2049):
        out, expected = np.full((2, *x.shape), 99, np.int8)
        expected[:, 1 : 1 + cols] = x[:, 1 : 1 + cols]
        kernel(x, out, cols)
        assert_array_equal(out, expected)


def test_a_window_of_four_bit_elements_that_recurs_at_odd_offsets():
    @pl.jit(auto_sync=True)
    def kernel(x: pl.Ptr[pl.DT_FP4E2M1], out: matrix(pl.DT_UINT8)):
        t = pl.make_tile(pl.TileType(shape=[1, 64], dtype=pl.DT_FP4E2M1, target_memory=Space.Vec), addr=0)
        packed = pl.make_tile(pl.TileType(shape=[1, 32], dtype=pl.DT_UINT8, target_memory=Space.Vec), addr=0)
        with pl.section_vector():
            for i in pl.range(3):
                pl.load(t, pl.make_tensor(x, [1, 128]), [0, 2 * i + 1])
            pl.store(out, packed, [0, 0])

    x, out = np.arange(0, 256, 4, dtype=np.uint8), np.zeros((1, 32), np.uint8)
    kernel(x, out)
    assert_array_equal(out[0], x[2:34] >> 4 | x[3:35] << 4)


def test_a_core_that_joins_a_plan_with_an_unwritten_tile():
    @pl.jit(auto_mutex=True)
    def kernel(x: Matrix):
        t, result = ring(Space.Vec, 0, 0).current(), ring(Space.Vec, 0x1000, 2).current()
        with pl.section_vector():
            if pl.get_block_idx() == 0:
                pl.expands(t, 1.0)
            else:
                for _ in pl.range(TRIPS):
                    pl.load(result, x, [ROWS, 0])
                    pl.system.bar_all()
            for _ in pl.range(TRIPS):
                pl.abs(result, t)
            pl.store(x, result, [pl.get_block_idx() * ROWS, 0])

    assert same_both_ways(kernel[None, 2], lambda: [numbers(2 * ROWS)]) == ["uninitialised"]


def test_slots_at_one_address_keep_their_own_mutexes():
    @pl.jit(auto_mutex=True)
    def kernel(x: Matrix, out: Matrix):
        kind = pl.TileType(shape=[ROWS, COLS], dtype=pl.DT_FP32, target_memory=Space.Vec)
        tiles = pl.make_tile_group(type=kind, addrs=[0, 0], mutex_ids=[0, 1])
        with pl.section_vector():
            for i in pl.range(TRIPS):
                t = tiles.next()
                pl.load(t, x, [i * ROWS, 0])
                pl.store(out, t, [i * ROWS, 0])

    assert "race" in same_both_ways(kernel, lambda: [numbers(TRIPS * ROWS), numbers(TRIPS * ROWS)])


def test_scalars_that_vary_and_atomic_stores():
    @pl.jit(auto_mutex=True)
    def kernel(x: Matrix, out: Matrix):
        t = ring(Space.Vec, 0, 0).current()
        with pl.section_vector():
            for i in pl.range(TRIPS):
                pl.load(t, x, [0, 0])
                pl.add(t, t, i)
                pl.mul(t, t, pl.get_block_idx())
                pl.store(out, t, [i * ROWS, 0], atomic=pl.AtomicType.AtomicAdd)

    x, out = numbers(ROWS), np.ones((TRIPS * ROWS, COLS), np.float32)
    kernel[None, 3](x, out)
    assert_array_equal(out, np.concatenate([1 + 3 * (x + i) for i in range(TRIPS)]))


@pytest.mark.parametrize("writes", [False, True])
def test_a_late_access_meets_the_planned_ones_of_another_core(writes, planned):
    @pl.jit(auto_mutex=True)
    def kernel(x: Matrix, out: Matrix):
        t = ring(Space.Vec, 0, 0).current()
        with pl.section_vector():
            for i in pl.range(TRIPS):
                row = (pl.get_block_idx() * TRIPS + i) * ROWS
                pl.load(t, x, [row, 0])
                pl.store(out, t, [row, 0])
            if pl.get_block_idx() == 0:
                if writes:
                    pl.store(x, t, [(TRIPS + 7) * ROWS, 0])
                else:
                    pl.load(t, out, [(TRIPS + 7) * ROWS, 0])
                    pl.store(out, t, [0, 0])

    found = same_both_ways(kernel[None, 2], lambda: [numbers(2 * TRIPS * ROWS, seed=seed) for seed in (0, 1)])
    assert found == ["race"]
    assert planned() > 20


def test_a_flag_that_is_skipped_on_a_late_trip(planned):
    @pl.jit(auto_mutex=False)
    def kernel(x: Matrix, skipped: pl.DT_INT32):
        t = ring(Space.Vec, 0, 0).current()
        with pl.section_vector():
            for i in pl.range(TRIPS):
                pl.load(t, x, [i * ROWS, 0])
                if i != skipped:
                    pl.system.sync_src(set_pipe=Pipe.MTE2, wait_pipe=Pipe.V, event_id=0)
                    pl.system.sync_dst(set_pipe=Pipe.MTE2, wait_pipe=Pipe.V, event_id=0)
                pl.abs(t, t)
                pl.system.bar_all()

    assert same_both_ways(kernel[None, 2], lambda: (numbers(TRIPS * ROWS), -1)) == []
    assert same_both_ways(kernel[None, 2], lambda: (numbers(TRIPS * ROWS), 8)) == ["race"]
    assert planned() > 20


@pytest.mark.parametrize("half", [0, 1])
def test_a_cube_core_fills_the_ub_of_either_vector_core(half, planned):
    mode = pl.AccToVecMode.SingleModeVec1 if half else pl.AccToVecMode.SingleModeVec0

    @pl.jit(auto_mutex=True)
    def kernel(x: Matrix, out: Matrix):
        product = ring(Space.Vec, 0, 0).current()
        with pl.section_cube():
            staged, acc = ring(Space.Mat, 0, 2).current(), ring(Space.Acc, 0, 4).current()
            left, right = ring(Space.Left, 0, 6).current(), ring(Space.Right, 0, 8).current()
            pl.load(staged, x, [pl.get_block_idx() * ROWS, 0])
            pl.move(left, staged)
            pl.move(right, staged)
            pl.matmul(acc, left, right)
            for _ in pl.range(TRIPS):
                pl.system.bar_m()
                pl.matmul_acc(acc, acc, left, right)
                pl.move(product, acc, acc_to_vec_mode=mode)
            pl.system.set_cross_core(pipe=Pipe.FIX, event_id=0)
        with pl.section_vector():
            pl.system.wait_cross_core(pipe=Pipe.MTE3, event_id=0)
            if pl.get_subblock_idx() == half:
                pl.store(out, product, [pl.get_block_idx() // 2 * ROWS, 0])

    x = numbers(2 * ROWS)
    out = np.zeros_like(x)
    assert not kernel[None, 2](x, out).findings
    assert_array_equal(out, np.concatenate([(TRIPS + 1) * (part @ part) for part in np.split(x, 2)]))
    assert planned() > 2 * TRIPS


def test_moves_at_varying_offsets_and_quantising_stores():
    @pl.jit(auto_sync=True)
    def kernel(x: Matrix, out: matrix(pl.DT_INT8)):
        with pl.section_cube():
            staged = pl.make_tile(pl.TileType(shape=[32, COLS], dtype=pl.DT_FP32, target_memory=Space.Mat), addr=0)
            left, right = ring(Space.Left, 0, 0).current(), ring(Space.Right, 0, 2).current()
            acc = ring(Space.Acc, 0, 4).current()
            pl.load(staged, x, [0, 0])
            pl.move(right, staged, [0, 0])
            for i in pl.range(TRIPS):
                pl.move(left, staged, [i % 2 * ROWS, 0])
                pl.matmul(acc, left, right)
                pl.store(out, acc, [i * ROWS, 0], scale=2.0)

    x, out = np.sign(numbers(2 * ROWS)), np.zeros((TRIPS * ROWS, COLS), np.int8)
    kernel(x, out)
    assert_array_equal(out, np.tile(2 * x @ x[:ROWS], (TRIPS // 2, 1)))


def test_a_remote_load_in_a_loop_follows_its_peer():
    body = """%rows = arith.constant 6 : index
    scf.for %i = %zero to %rows step %one {
      tile.load %t, %x, [%i, 0]
      tile.store %data, %t, [%i, 0]
    }
    system.rank_barrier %signal
    scf.for %i = %zero to %rows step %one {
      %peer = arith.remsi %i, %n : index
      system.remote_load %t, %data, %peer, [%i, 0]
      tile.store %y, %t, [%i, 0]
    }"""
    run = Run([body] * 3, rows=6)
    assert not run.found
    assert_array_equal(run.y, [[run.x[row % 3, row] for row in range(6)]] * 3)


def test_a_null_operand_stops_the_scalar_unit_where_it_is_issued(capsys):
    @pl.jit(auto_mutex=True)
    def kernel(pointer: pl.Ptr[pl.DT_FP32]):
        with pl.section_vector():
            pl.load(ring(Space.Vec, 0, 0).current(), pl.make_tensor(pointer, [ROWS, COLS]), [0, 0])
            pl.printf("went on")

    (finding,) = report_of(lambda: kernel(None)).findings
    assert "null pointer" in finding.message
    assert finding.locations[0].note == "on S of Vec 0"
    assert "went on" not in capsys.readouterr().out


@pytest.mark.parametrize("blocks", [1, 2])
def test_a_fault_in_the_last_instruction_counts_as_a_stop(blocks, capsys):
    @pl.jit(auto_mutex=False)
    def kernel(x: Matrix):
        with pl.section_vector():
            pl.store(x, ring(Space.Vec, 0, 0).current(), [ROWS, 0])

    with pypto_ir.options(profile=True), pytest.raises(pypto_ir.KernelError):
        kernel[None, blocks](numbers(ROWS))
    assert "stopped after" in capsys.readouterr().err


def test_pooled_memories_are_filled_and_have_slack_between_them():
    memories = fresh_memories(3, 1000, "poison")
    assert_array_equal(memories, np.full((3, 1000), 0xFF))
    assert min(np.diff([memory.ctypes.data for memory in memories])) >= 1000 + SLACK_BYTES


STATEMENTS = [
    *(f"pl.{name}(t, a, b)" for name in ("add", "sub", "mul", "div", "maximum", "minimum")),
    *(f"pl.{name}(t, a)" for name in ("exp", "log", "sqrt", "rsqrt", "abs", "relu")),
    "pl.mul(a, a, 0.3)",
    "pl.expands(t, 2.5)",
    "pl.transpose(t, a)",
    "pl.mul_add_dst(t, a, b)",
    *(f"pl.{name}(line, a, b, dim=1); pl.expand_sub(t, a, line, dim=1)" for name in ("sum", "maximum")),
    *(f"pl.{name}(column, a, b, dim=0); pl.expand_mul(t, a, column, dim=0)" for name in ("sum", "minimum")),
    "pl.cast(other, a); pl.cast(t, other)",
    "pl.setval(t, i * 3, pl.getval(x, i + 200) + pl.getval(a, i))",
]


@pytest.mark.parametrize("dtype", [pl.DT_FP32, pl.DT_FP16])
def test_a_plan_gives_the_very_bits_of_the_semantics(dtype, planned):
    """The later trips hold NaN and infinity, so they leave the plans at their guards."""
    side, trips, other = 32, 4, pl.DT_FP16 if dtype is pl.DT_FP32 else pl.DT_FP32
    shapes = {
        **dict.fromkeys("abt", f"[{side}, {side}]"),
        "line": f"[1, {side}]",
        "column": f"[{side}, 1], layout=pl.DN",
    }
    types = {name: f"shape={shape}, dtype=DTYPE" for name, shape in shapes.items()}
    types["other"] = f"shape=[{side}, {side}], dtype=OTHER"
    lines = [
        "@pl.jit(auto_sync=True)",
        "def kernel(x: matrix(DTYPE), out: matrix(DTYPE)):",
        "  with pl.section_vector():",
        *(
            f"    {name} = pl.make_tile(pl.TileType({kind}, target_memory=pl.MemorySpace.Vec), addr={at * 0x2000})"
            for at, (name, kind) in enumerate(types.items())
        ),
        f"    for i in pl.range({trips}):",
    ]
    for number, statement in enumerate(STATEMENTS):
        loads = f"pl.load(a, x, [i * {side}, 0]); pl.load(b, x, [i * {side}, {side}])"
        lines.append(f"      {loads}; {statement}; pl.store(out, t, [i * {side}, {number * side}])")
    kernel = define("\n".join(lines) + "\n", matrix=matrix, DTYPE=dtype, OTHER=other)["kernel"]

    def arguments():
        x = np.random.default_rng(0).standard_normal((trips * side, 2 * side)).astype(numpy_dtype(dtype))
        x[2 * side + 1, 3], x[2 * side + 2, 5] = np.nan, np.inf
        x[3 * side + 4, :2] = np.nan
        return x, np.zeros((trips * side, len(STATEMENTS) * side), x.dtype)

    with pypto_ir.options(checks="warn"):
        assert set(same_both_ways(kernel, arguments)) == {"unsettled"}  # the cast of a NaN
    assert planned() >= 4 * len(STATEMENTS) * (trips - 1)


@pytest.mark.parametrize("checks", ["warn", "off"])
def test_the_number_of_threads_changes_nothing(checks, monkeypatch):
    """Each block adds to one place, and reads what its neighbour stores with nothing to order the two."""

    @pl.jit(auto_mutex=True)
    def kernel(x: Matrix, total: Matrix):
        kind = pl.TileType(shape=[128, 128], dtype=pl.DT_FP32, target_memory=Space.Vec)
        t = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0]).current()
        with pl.section_vector():
            for _ in pl.range(2):
                pl.load(t, x, [(pl.get_block_idx() + 1) % 8 * 128, 0])
                for _ in pl.range(40):
                    pl.mul(t, t, 1.01)
                pl.store(x, t, [pl.get_block_idx() * 128, 0])
                pl.store(total, t, [0, 0], atomic=pl.AtomicType.AtomicAdd)

    helpers = []
    monkeypatch.setattr(moving, "Thread", lambda **how: helpers.append(Thread(**how)) or helpers[-1])
    for threads in (1, 3):
        with pypto_ir.options(checks=checks, threads=threads):
            same_both_ways(kernel[None, 8], lambda: (numbers(8 * 128, 128), numbers(128, 128)))
        assert bool(helpers) == (threads > 1)


@pytest.mark.parametrize("body", ["pl.system.bar_all()", "pl.exp(t, t)"])
def test_a_signal_stops_a_launch_that_would_not_end(body):
    source = f"""
@pl.jit(auto_mutex=True)
def kernel(trips: pl.DT_INT64):
    t = ring(pl.MemorySpace.Vec, 0, 0).current()
    with pl.section_vector():
        pl.expands(t, 0.0)
        for _ in pl.range(trips):
            {body}
"""
    kernel = define(source, ring=ring)["kernel"]

    timer = Timer(0.2, signal.raise_signal, [signal.SIGINT])

    def time_it(report, ended):
        (timer.cancel if ended else timer.start)()

    with pypto_ir.options(budget=1 << 62), listening_to_launches(time_it), pytest.raises(KeyboardInterrupt):
        kernel[None, 4](1 << 60)
