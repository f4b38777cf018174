"""The hand-synchronised examples need each of their sync ops, and what is found does not depend on timing."""

import contextlib
import re

import pytest
from support.costs import scramble_costs
from support.repository import example_source
from support.sources import define

import pypto_ir
from pypto_ir.sim.report import record_launches

SOURCES = {name: example_source(f"manual_{name}.py") for name in ("vector", "cube", "hybrid")}
SYNC = re.compile(r"pl\.system\..*|, phase=[\w.]+")
# What the ops of one hand-over have in common: a pair of pipes, a locking pipe, a signal's name, or having a phase.
HAND_OVER = re.compile(r"set_pipe=\S+ wait_pipe=[\w.]+|pipe=\S+ mutex_id|event_id=[A-Z]+|phase")


def without(source, doomed):
    return SYNC.sub(lambda op: op[0] if op.start() not in doomed else "" if "phase" in op[0] else "pass", source)


def single_deletions():
    for name, source in SOURCES.items():
        for op in SYNC.finditer(source):
            yield pytest.param(without(source, {op.start()}), id=f"{name}:{source.count(chr(10), 0, op.start()) + 1}")


def whole_deletions():
    for name, source in SOURCES.items():
        groups = {}
        for op in SYNC.finditer(source):
            groups.setdefault(HAND_OVER.search(op[0])[0], set()).add(op.start())
        for key, doomed in groups.items():
            yield pytest.param(without(source, doomed), id=f"{name}:{key}")


def findings(source):
    # A faulty kernel's numbers may be wrong too.
    with record_launches() as reports, contextlib.suppress(pypto_ir.KernelError, AssertionError):
        define(source)["main"]()
    (report,) = reports
    return {(it.kind, frozenset(place.line for place in it.locations)) for it in report.findings}, report.cycles


@contextlib.contextmanager
def scrambled_timing(seed):
    with pytest.MonkeyPatch.context() as monkeypatch:
        scramble_costs(monkeypatch, seed)
        yield


@pytest.mark.parametrize("name", SOURCES)
def test_the_examples_are_right_under_any_timing(name):
    cycles = set()
    for seed in range(3):
        with scrambled_timing(seed), pypto_ir.options(checks="strict"), record_launches() as reports:
            define(SOURCES[name])["main"]()
        cycles.add(reports[0].cycles)
    assert len(cycles) == 3


@pytest.mark.parametrize("source", list(single_deletions()))
def test_each_op_is_missed(source):
    found, _ = findings(source)
    assert found
    with scrambled_timing(len(source)):
        assert findings(source)[0] == found


@pytest.mark.parametrize("source", list(whole_deletions()))
def test_each_hand_over_prevents_a_race(source):
    """With both sides gone nothing is out of balance, so only the memory checks can tell."""
    found, cycles = findings(source)
    assert "race" in {kind for kind, _ in found}
    for seed in range(2):
        with scrambled_timing(seed):
            again, other_cycles = findings(source)
        assert again == found and other_cycles != cycles
