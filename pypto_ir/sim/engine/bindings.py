"""Finds the plan for an instruction's arguments, and asks Python for one when they recur."""

from __future__ import annotations

from typing import cast

from pypto_ir.sim.engine.backlog import settle
from pypto_ir.sim.engine.heap import mixed
from pypto_ir.sim.engine.plans import ANY_REGISTERS, Binding, IssueSite, Plan
from pypto_ir.sim.engine.state import Core, Engine, Entry, Queue
from pypto_ir.sim.llvm.subset import Array, address_of

_MOST_BINDINGS = 8192
_MOST_TRIES, _FAILED_TRY = 16, 8
NO_FIT = -1 << 63


def find_binding(core: Core, site: IssueSite, words: Array[int]) -> Binding:
    engine, key = core.engine, 0
    for index in range(site.count):
        key += mixed(index, words[index] & site.masks[index]) * (2 * index + 1)
    first = binding = cast(Binding | None, engine.bindings.get(address_of(site), address_of(core.job), key))
    while binding is not None:
        differences = 0
        for index in range(site.count):
            differences |= (words[index] ^ binding.words[index]) & site.masks[index]
        if not differences:
            return binding
        binding = binding.next
    if len(engine.all_bindings) == _MOST_BINDINGS:
        _forget_bindings(engine)
        first = None
    binding = engine.heap.new(Binding)
    binding.next, binding.site, binding.words = first, site, engine.heap.array(int, site.count)
    for index in range(site.count):
        binding.words[index] = words[index]
    engine.bindings.put(address_of(site), address_of(core.job), key, address_of(binding))
    engine.all_bindings.append(binding)
    return binding


def _forget_bindings(engine: Engine) -> None:
    settle(engine)
    engine.host.forget_plans()
    engine.bindings.clear()
    engine.clearings += 1
    while len(engine.all_bindings):
        binding = engine.all_bindings.pop()
        engine.heap.give_back(binding.words, binding.site.count)
        engine.heap.delete(Binding, binding)


def shift_of(plan: Plan, words: Array[int]) -> int:
    """Return how many bytes these arguments move the plan's window, or NO_FIT if it does not hold for them."""
    shift = 0
    for index in range(plan.slide_count):
        slide = plan.slides[index]
        value = words[slide.word]
        if not slide.low <= value <= slide.high:
            return NO_FIT
        units = value - slide.planned
        if slide.unit > 1:
            if units % slide.unit:
                return NO_FIT
            units //= slide.unit
        shift += units * slide.step
    return shift if plan.least_shift <= shift <= plan.most_shift else NO_FIT


def _fits(plan: Plan, core: Core, entry: Entry) -> bool:
    if plan.registers != ANY_REGISTERS and plan.registers != core.special_registers:
        return False
    for index in range(plan.expected_count):
        expected = plan.expected[index]
        if core.memory(expected.base, entry.op).packings.at(expected.address) is not expected.packed:
            return False
    return shift_of(plan, entry.words) != NO_FIT


def find_plan(queue: Queue, entry: Entry) -> Plan | None:
    engine = queue.engine
    binding = entry.binding if entry.second == engine.clearings else find_binding(queue.core, entry.site, entry.words)
    plan = binding.plans
    while plan is not None and not _fits(plan, queue.core, entry):
        plan = plan.next
    if plan is None and binding.issues >= engine.limits.issues_before_planning and binding.tries < _MOST_TRIES:
        found = engine.host.plan(queue.number, address_of(entry.site), address_of(entry.words), entry.first)
        binding.tries += 1 if found else _FAILED_TRY
        if (plan := cast(Plan | None, found)) is not None:
            plan.next, binding.plans = binding.plans, plan
    return plan
