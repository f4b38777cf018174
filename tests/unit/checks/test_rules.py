"""Each rule both ways, and the words of its finding."""

import tracemalloc
from itertools import permutations

import pytest
from support.checks import Bench

from pypto_ir.sim.memory import Region

TILE = Region(0, 256)
CUBE, VEC0, VEC1, VEC2 = range(4)


@pytest.fixture
def bench():
    return Bench()


@pytest.mark.parametrize("load_runs_first", [True, False])
def test_race_names_the_lines_in_program_order(bench, load_runs_first):
    steps = [
        lambda: bench.write(bench.agent(VEC0, "MTE2"), 14, bench.ub, TILE, order=1),
        lambda: bench.read(bench.agent(VEC0, "V"), 9, bench.ub, Region(192, 32, ((4, 48),)), order=2),
    ]
    for step in steps if load_runs_first else reversed(steps):
        step()
    assert bench.found() == [("race", 14, 9)]
    assert bench.findings[0].message == (
        "V of Vec 0 can read `x` before MTE2 has written it "
        "(48 bytes in 2 runs within [192, 256) of UB); add sync_src/sync_dst MTE2 -> V after line 14"
    )


@pytest.mark.parametrize(
    ("first", "second", "fix"),
    [
        ((CUBE, "MTE1"), (CUBE, "S"), "MTE1 -> MTE2 and then MTE2 -> S after line 1"),
        ((CUBE, "FIX"), (VEC1, "V"), "set_cross_core on FIX after line 1 and wait_cross_core on V before line 2"),
        ((VEC0, "MTE3"), (VEC1, "MTE3"), "INTER_SUBBLOCK"),
        ((VEC0, "MTE3"), (VEC2, "MTE3"), "a slice of its own, make both stores atomic adds, or put sync_all"),
        ((VEC0, "MTE3"), (VEC0, "MTE3"), "add bar_mte3 after line 1"),
    ],
)
def test_fix_is_legal_on_the_cores(bench, first, second, fix):
    bench.write(bench.agent(*first), 1, bench.gm, TILE, value=1)
    bench.write(bench.agent(*second), 2, bench.gm, TILE, value=2)
    (finding,) = bench.findings
    assert fix in finding.message


@pytest.mark.parametrize("between", ["nothing", "set", "barrier", "round trip", "hardware"])
def test_a_pipe_knows_its_own_work_only_after_a_barrier_or_a_round_trip(bench, between):
    mte2, v = bench.agent(VEC0, "MTE2"), bench.agent(VEC0, "V")
    bench.write(mte2, 1, bench.ub, TILE)
    if between in ("set", "round trip"):
        v.acquire(mte2.release())
    if between == "round trip":
        mte2.acquire(v.release())
    if between == "barrier":
        mte2.barrier()
    bench.write(mte2, 2, bench.ub, TILE, in_order=between == "hardware")
    assert bench.found() == ([("pipe-overlap", 1, 2)] if between in ("nothing", "set") else [])


def test_an_instruction_does_not_conflict_with_itself(bench):
    mte2 = bench.agent(VEC0, "MTE2")
    bench.begin(mte2, 1)
    mte2.writing(bench.ub, TILE, "x")
    mte2.writing(bench.ub, Region(32, 32), "x")
    mte2.end()
    assert bench.found() == []


@pytest.mark.parametrize("flag", [True, False])
def test_issue_order_is_weak_through_any_chain(bench, flag):
    scalar, mte3, reader = bench.agent(VEC0, "S"), bench.agent(VEC0, "MTE3"), bench.agent(VEC2, "MTE2")
    bench.write(scalar, 1, bench.gm, Region(8, 4))
    scalar.clean_cache(None, None)
    mte3.acquire(scalar.issued())
    if flag:
        mte3.acquire(scalar.release())
    reader.acquire(mte3.release())
    bench.read(reader, 2, bench.gm, TILE)
    assert bench.found() == ([] if flag else [("scalar-order", 1, 2)])


def test_a_mark_travels_only_with_later_releases(bench):
    scalar, v, mte2 = (bench.agent(VEC0, pipe) for pipe in ("S", "V", "MTE2"))
    early = v.release()
    stamp = v.mark()
    mte2.acquire(early)
    assert v.knows(stamp)
    assert not mte2.knows(stamp)
    mte2.acquire(v.release())
    assert mte2.knows(stamp)
    v.acquire(scalar.issued())
    stamp = scalar.mark()
    assert not v.knows(stamp)
    v.acquire(scalar.issued())
    assert v.knows(stamp)


@pytest.mark.parametrize(("clashing_byte", "expected"), [(None, []), (300, []), (255, [("race", 1, 2)])])
def test_two_cores_may_write_equal_bytes(bench, clashing_byte, expected):
    bench.write(bench.agent(VEC0, "MTE3"), 1, bench.gm, TILE, value=7)
    values = [8 if address == clashing_byte else 7 for address in range(128, 384)]
    bench.write(bench.agent(VEC2, "MTE3"), 2, bench.gm, Region(128, 256), value=values)
    assert bench.found() == expected


def test_two_pipes_of_one_core_may_not(bench):
    bench.write(bench.agent(VEC0, "MTE2"), 1, bench.ub, TILE, value=7)
    bench.write(bench.agent(VEC0, "V"), 2, bench.ub, TILE, value=7)
    assert bench.found() == [("race", 1, 2)]


def run_cores(schedule, program):
    """Each turn of `schedule` runs one core's next step. A core's steps are ordered."""
    bench, steps = Bench(), {core: iter(enumerate(program, 1)) for core in schedule}
    for core in schedule:
        line, step = next(steps[core])
        load, store = bench.agent(core, "MTE2"), bench.agent(core, "MTE3")
        load.acquire(store.release())
        store.acquire(load.release())
        if step == "load":
            bench.read(load, line, bench.gm, TILE)
        else:
            bench.write(store, line, bench.gm, TILE, value=7)
    return {(kind, *sorted(lines)) for kind, *lines in bench.found()}


@pytest.mark.parametrize(
    ("program", "expected"), [(("store", "load"), set()), (("load", "store"), {("race", 1, 2)})], ids=str
)
def test_a_read_is_safe_from_equal_writes_only_after_one_of_them(program, expected):
    for schedule in set(permutations([VEC0, VEC1, VEC2] * 2)):
        assert run_cores(schedule, program) == expected, schedule


def test_a_producer_that_repeats_its_bytes_still_needs_the_consumers_signal(bench):
    producer, consumer = bench.agent(CUBE, "FIX"), bench.agent(VEC0, "V")
    bench.write(producer, 1, bench.ub, TILE, value=7)
    consumer.acquire(producer.release())
    producer.barrier()
    bench.read(consumer, 2, bench.ub, TILE)
    bench.write(producer, 1, bench.ub, TILE, value=7)
    assert bench.found() == [("race", 2, 1)]


@pytest.mark.parametrize(
    ("second", "cleaned", "signalled", "warns"),
    [
        (64, "no", False, False),
        (60, "no", False, True),
        (60, "no", True, True),
        (60, "all", False, True),
        (60, "another line", True, True),
        (60, "the line", True, False),
        (60, "all", True, False),
    ],
)
def test_scalar_writes_to_one_cache_line(bench, second, cleaned, signalled, warns):
    one, other = bench.agent(VEC0, "S"), bench.agent(VEC2, "S")
    bench.write(one, 1, bench.gm, Region(0, 4))
    if cleaned != "no":
        one.clean_cache(bench.gm, {"all": None, "the line": Region(32, 4), "another line": Region(64, 4)}[cleaned])
    if signalled:
        other.acquire(one.release())
    bench.write(other, 2, bench.gm, Region(second, 4))
    assert bench.found() == ([("scalar-order", 1, 2)] if warns else [])


def test_memory_does_not_grow_with_the_accesses(bench):
    def iterate(times):
        for step in range(times):
            for line, (pipe, previous) in enumerate((("MTE2", "V"), ("V", "MTE2"))):
                agent = bench.agent(VEC0, pipe)
                agent.acquire(bench.agent(VEC0, previous).release())
                bench.begin(agent, line)
                agent.reading(bench.gm, Region(step % 8 * 64, 64), "x")
                agent.writing(bench.ub, Region(0, 16 + step % 20), "y")
                agent.end()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        settled, later = iterate(200), iterate(2000)
    finally:
        tracemalloc.stop()
    assert later - settled < 8000
    assert bench.found() == []


def test_with_the_checks_off_nothing_is_found():
    bench = Bench(judges=False)
    mte2, v = bench.agent(VEC0, "MTE2"), bench.agent(VEC0, "V")
    bench.write(mte2, 1, bench.ub, TILE)
    bench.read(v, 2, bench.ub, TILE)
    assert v.knows(mte2.mark())
    assert bench.found() == []


def test_a_vector_function_announces_its_writes_late(bench):
    v = bench.agent(VEC0, "V")
    bench.write(bench.agent(CUBE, "FIX"), 1, bench.ub, TILE, value=7)
    bench.begin(v, 2)
    bench.ub.data[:256] = 8
    v.writing(bench.ub, TILE, "x")
    v.end()
    assert bench.found() == [("race", 1, 2)]


def test_equal_writes_of_an_earlier_phase_excuse_nothing(bench):
    one, other, reader = bench.agent(VEC0, "MTE3"), bench.agent(VEC1, "MTE3"), bench.agent(VEC2, "MTE2")
    for value in (1, 2):
        for clock in (one.release(), other.release()):
            for agent in (one, other, reader):
                agent.acquire(clock)
        bench.write(one, 1, bench.gm, TILE, value)
        bench.write(other, 1, bench.gm, TILE, value)
    bench.read(reader, 2, bench.gm, TILE)
    assert bench.found() == [("race", 1, 2)]
