"""The native subset must mean what Python means, and its machine code must survive a bad cache."""

import ctypes
import random
from itertools import product
from typing import cast

import pytest

from pypto_ir.sim.arena import Arena
from pypto_ir.sim.engine.heap import Heap
from pypto_ir.sim.llvm import cache, jit
from pypto_ir.sim.llvm.library import PYTHON_API, bind
from pypto_ir.sim.llvm.subset import Array, PythonObject, address_of
from pypto_ir.sim.llvm.translator import translate


def compiled(function):
    text = translate({"run": function})
    jit.link_python_api(PYTHON_API)
    return bind(function, ctypes.PYFUNCTYPE, jit.machine_code(text, lambda: text).address())


def mixture(a: int, b: int) -> float:
    total = 0.5
    for step in range(1, 6):
        if step == b or (a < 0 and not step & 1):
            continue
        if -3 < a <= step and b > 4:
            break
        a, b = b + a // step, a % step - (~b >> 1)
        total += max(a, b) / step if a != b else min(total, -a)
    while (b := b - 1) > 0:
        total *= 0.5
    return total


def test_arithmetic_and_control_flow_are_those_of_python():
    native = compiled(mixture)
    for a, b in product(range(-9, 10), repeat=2):
        assert native(a, b) == mixture(a, b)


class Counter(PythonObject):
    calls = 0

    def count(self, number: int, weight: float) -> int:
        self.calls += 1
        if number == 3:
            raise KeyError(weight)
        return number


def _ask(counter: Counter, number: int) -> int:
    return counter.count(number, 0.25)


def ask_often(counter: Counter, times: int) -> int:
    total = 0
    for number in range(times):
        total += _ask(counter, number)
    return total


def test_an_exception_unwinds_native_code():
    native, counter = compiled(ask_often), Counter()
    assert native(counter, 3) == 3
    with pytest.raises(KeyError, match=r"0\.25"):
        native(counter, 10)
    assert counter.calls == 3 + 4


def test_what_is_outside_the_subset_is_refused_at_its_line():
    def listing(a: int) -> int:
        return [a][0]

    with pytest.raises(SyntaxError, match="no such List") as raised:
        translate({"run": listing})
    assert raised.value.lineno == listing.__code__.co_firstlineno + 1


def play(heap: Heap, script: int, count: int) -> None:
    """Each item is a key, then a value to put, or 0 to remove the key. That becomes the value which the key had."""
    table, items = heap.table(), cast(Array[int], script)
    for index in range(count):
        key, value = items[2 * index], items[2 * index + 1]
        items[2 * index + 1] = table.get(key, 1, -key) if value else table.remove(key, 1, -key)
        if value:
            table.put(key, 1, -key, value)


def test_a_table_is_a_dict():
    rng, arena, model = random.Random(0), Arena(), {}
    script = [(rng.randrange(300), rng.choice([0, step + 1])) for step in range(5000)]
    words = arena.array([word for item in script for word in item])
    compiled(play)(arena.heap, address_of(words), len(script))
    for index, (key, value) in enumerate(script):
        assert words[2 * index + 1] == model.get(key, 0)
        model[key] = value


def test_damaged_code_is_not_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("PYPTO_IR_CACHE", str(tmp_path))
    cache.store("key", b"machine code")
    assert (cache.load("key"), cache.load("other")) == (b"machine code", None)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert cache.load("key") is None


def test_code_runs_where_nothing_can_be_cached(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PYPTO_IR_CACHE", str(tmp_path / "file" / "cache"))

    def double(a: int) -> int:
        return 2 * a

    assert compiled(double)(21) == 42
