"""Options and recordings belong to the thread or the task that opened them."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.settings import current_settings

SCRIPT = """
import threading, numpy as np, pypto_pro.language as pl

@pl.jit
def count(out: pl.Tensor[[1], pl.DT_INT64]):
    with pl.section_cube():
        if pl.get_block_idx() == 0:
            out[0] = pl.get_block_num()

(thread := threading.Thread(target=count[8], args=[np.zeros(1, np.int64)])).start()
thread.join()
"""


@pl.jit
def mark(out: pl.Tensor[[1], pl.DT_INT64]):
    with pl.section_vector():
        out[0] = 1


def test_tasks_that_interleave_keep_their_options():
    async def task(cores):
        with pypto_ir.options(cores=cores):
            await asyncio.sleep(0)
            return current_settings().cores

    async def both():
        return await asyncio.gather(task(2), task(3))

    assert asyncio.run(both()) == [2, 3] and current_settings().cores is None


def test_another_thread_is_covered_only_when_it_is_given_the_context(tmp_path):
    out, report = np.zeros(1, np.int64), tmp_path / "r.json"
    with ThreadPoolExecutor(1) as pool, pypto_ir.options(cores=2, report=report):
        assert pool.submit(current_settings).result().cores is None
        assert pool.submit(copy_context().run, current_settings).result().cores == 2
        pool.submit(mark, out).result()
        pool.submit(copy_context().run, mark, out).result()
    assert len(json.loads(report.read_text())["launches"]) == 1


def test_the_command_line_reaches_a_scripts_threads(tmp_path):
    (tmp_path / "s.py").write_text(SCRIPT)
    words = ["--cores", "3", "--report", "r.json", "s.py"]
    subprocess.run([sys.executable, "-m", "pypto_ir.tools.run", *words], cwd=tmp_path, check=True)
    assert [it["block_num"] for it in json.loads((tmp_path / "r.json").read_text())["launches"]] == [3]
