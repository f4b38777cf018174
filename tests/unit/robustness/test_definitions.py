"""Kernels wherever people define them, in files as people save them."""

import ast
import copy
import functools
import importlib
import inspect
import linecache
import os
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest

import pypto_ir.language as pl
import pypto_ir.language.value as value
from pypto_ir import KernelError, embed
from pypto_ir.language.specialisation import TilingKeyField

Cell = pl.Tensor[[1], pl.DT_INT64]
MODULE = """\
# 中文注释
import pypto_ir.language as pl

def 加一(值):
    return 值 + 1  # 注释

@pl.jit
def 核(输出: pl.Tensor[[1], pl.DT_INT64], 值: pl.DT_INT64):
    with pl.section_vector():
        pl.printf("你好 %d\\n", 值)
        输出[值 - 6] = 加一(值)
"""
LAUNCH = "import numpy\nout = numpy.zeros(1, 'int64')\n核(out, 6)\nprint(out[0])\n"


def launched(kernel, *arguments):
    out = np.zeros(1, np.int64)
    kernel(out, *arguments)
    return out[0]


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Write a module into a folder with a space and Chinese in its name, or overwrite it."""
    (folder := tmp_path / "我的 文件").mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    times = iter(range(1, 100))

    def save(data, name="saved_kernel"):
        (path := folder / f"{name}.py").write_bytes(data.encode() if isinstance(data, str) else data)
        os.utime(path, (time.time() + next(times),) * 2)
        importlib.invalidate_caches()
        return path

    yield save
    for name in ("saved_kernel", "saved_helper"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "data",
    [
        MODULE.replace("\n", "\r\n").encode(),
        MODULE.replace("\n", "\r").encode(),
        MODULE.encode("utf-8-sig"),
        MODULE.replace("    ", "\t").encode(),
        MODULE.replace("注释", "\f\u2028").rstrip().encode(),
        MODULE.replace("# 中文注释", "# coding: gbk").encode("gbk"),
    ],
    ids=["crlf", "cr", "bom", "tabs", "odd-breaks", "gbk"],
)
def test_how_a_file_is_saved_changes_nothing(saved, data, capsys):
    saved(data)
    kernel = importlib.import_module("saved_kernel").核
    assert launched(kernel, 6) == 7
    assert "你好 6" in capsys.readouterr().out
    with pytest.raises(KernelError, match=r"(?s)我的 文件.saved_kernel\.py:11: .*输出\[值 - 6\] = 加一"):
        launched(kernel, 9)


def test_an_edit_takes_effect_at_a_reload_and_not_before(saved):
    saved(MODULE)
    module = importlib.import_module("saved_kernel")
    first, _ = module.核, saved(MODULE.replace("+ 1", "* 2"))
    second = importlib.reload(module).核
    saved("\n\nnot Python (").unlink()
    assert launched(second, 6) == 12
    assert launched(first, 6) == 7


def test_a_kernel_is_the_one_that_was_imported(saved):
    saved(MODULE)
    kernel = importlib.import_module("saved_kernel").核
    saved(MODULE.replace("+ 1", "- 1").replace("= 加一(值)", "= 0"))
    assert launched(kernel, 6) == 7


def test_a_helper_whose_text_is_lost_is_refused(saved):
    saved("def 加一(n):\n    return n + 1\n", "saved_helper")
    saved(MODULE.replace("def 加一(值):", "from saved_helper import 加一\ndef unused(值):"))
    kernel = importlib.import_module("saved_kernel").核
    saved("def 加一(n):\n    return n - 1\n", "saved_helper")
    with pytest.raises(KernelError, match=r"saved_helper\.py has changed since `加一` was imported"):
        launched(kernel, 6)


def test_a_notebook_cell_exists_only_in_linecache():
    names, file = {}, "<ipython-input-1-0a1b>"
    linecache.cache[file] = (len(MODULE), None, MODULE.splitlines(keepends=True), file)
    exec(compile(MODULE, file, "exec"), names)
    assert launched(names["核"], 6) == 7


def test_without_source_the_error_says_so():
    names = {}
    exec(compile(MODULE, "<stdin>", "exec"), names)
    with pytest.raises(KernelError, match="source of `核` cannot be read from <stdin>"):
        launched(names["核"], 6)


def test_streams_that_cannot_spell_chinese(saved):
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    done = subprocess.run([sys.executable, saved(MODULE + LAUNCH)], capture_output=True, env=environment)
    assert done.stdout.splitlines()[-2:] == [rb"\u4f60\u597d 6", b"7"], done.stderr


def test_two_kernels_of_one_name():
    @pl.jit
    def kernel(out: Cell):
        out[0] = 1

    first = kernel

    @pl.jit
    def kernel(out: Cell):
        out[0] = 2

    assert (launched(first), launched(kernel)) == (1, 2)


def test_a_method_is_told_to_drop_self():
    class Operator:
        @pl.jit
        def kernel(self, out: Cell):
            out[0] = 1

    with pytest.raises(KernelError, match=r"`self`: .* static method"):
        launched(Operator().kernel)


@pytest.mark.parametrize("jit", [pl.jit, value.jit])
def test_a_decorator_that_hides_the_kernel_is_named(jit):
    def logged(function):
        def wrapper(*args):
            return function(*args)

        return wrapper

    def kernel(out: Cell):
        out[0] = 1

    with pytest.raises(KernelError, match=r"hides `kernel` behind `wrapper`; .*nearest to the `def`"):
        jit(logged(kernel))
    assert jit(staticmethod(kernel)).__name__ == "kernel"


def test_an_async_kernel_is_refused():
    @pl.jit
    async def kernel(out: Cell):
        out[0] = 1

    with pytest.raises(KernelError, match="`kernel` is async"):
        launched(kernel)


def test_chinese_names_reach_findings_and_survive_printing():
    @pl.jit
    def 核(输出: pl.Tensor[[8, 8], pl.DT_FP32]):
        with pl.section_vector():
            a块_1 = pl.make_tile(pl.TileType(shape=[8, 8], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec), addr=0)
            pl.load(a块_1, 输出, [0, 0])
            pl.store(输出, a块_1, [0, 0])

    module = embed.parse(embed.to_text(核.to_ir()))
    embed.run_passes(module)
    with pytest.raises(KernelError, match=r"race: .* `a块1`"):
        embed.simulate(embed.parse(embed.to_text(module)), np.zeros((8, 8), np.float32))


class Base:
    def step(self, n):
        return n + 1


class Layer(Base):
    __SCALE = 10

    def __init__(self):
        self.__bias = 5

    def step(self, n):
        return super().step(n) * self.__SCALE

    def __call__(self, n):
        return self.step(n) + self.__bias

    def run(self, n):
        @pl.jit
        def kernel(__out: Cell, n: pl.DT_INT64):
            with pl.section_vector():
                __out[0] = self(n) + self.__bias

        return launched(kernel, n)

    @staticmethod
    @pl.jit
    def fill(out: Cell):
        out[0] = 4


def test_private_names_super_and_callable_objects():
    assert Layer().run(3) == Layer()(3) + 5 == 50


def test_what_holds_a_kernel_can_be_copied_and_pickled():
    model = {"kernel": Layer.fill}
    assert launched(copy.deepcopy(model)["kernel"]) == launched(pickle.loads(pickle.dumps(model))["kernel"]) == 4


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: pl.jit(auto_sync="False"), "not a switch"),
        (lambda: pl.jit(functools.partial(launched)), "nearest to a `def`"),
        (lambda: pl.Tensor[[np.array([8, 8])], pl.DT_FP32], "not a dimension"),
        (lambda: pl.Tensor[[int], pl.DT_FP32], "not a dimension"),
        (lambda: value.Tensor[[np.array([8, 8])], value.FP32], "not a dimension"),
        (lambda: value.Tensor[[int], value.FP32], "not a dimension"),
        (lambda: value.Scalar[value.dynamic(3)], "3 is not a scalar's type"),
        (lambda: pl.TileType([8], pl.DT_FP32), "a tile has two"),
        (lambda: pl.pipeline.PipelineConfig(preload=-1), "negative"),
        (lambda: TilingKeyField(bits=1, values=2), "not a list"),
        (lambda: Layer.fill.to_ir(shapes={"out": 1}), "map names to lists"),
    ],
)
def test_a_wrong_declaration_is_located(declare, words):
    with pytest.raises(KernelError, match=rf"test_definitions\.py:\d+: error: .*{words}"):
        declare()


def test_an_array_is_no_size_of_a_tile():
    with pytest.raises(KernelError, match="not a list of integers"):
        pl.TileType([np.array([8, 8]), 8], pl.DT_FP32)


def test_a_block_that_a_prompt_compiled_statement_by_statement(monkeypatch):
    names = {}
    for statement in ast.parse(MODULE).body:
        exec(compile(ast.Module([statement], []), "<python-input-0>", "exec"), names)
    # From Python 3.13, this is where a prompt's text is found.
    monkeypatch.setattr(inspect, "findsource", lambda _: (MODULE.splitlines(keepends=True), 0))
    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    assert launched(names["核"], 6) == 7
