"""Kernels whose timelines are easy to reason about, and reading a trace back."""

import json
import re

import numpy as np
from support.sources import define

LOAD, SET, WAIT, ADD, STORE = 8, 10, 11, 12, 14
SOURCE = """\
Block = pl.Tensor[[64, 64], pl.DT_FP32]
Pipe = pl.PipeType
@pl.jit(name=name)
def double(x: Block, out: Block, trips: pl.DT_INT32, sets: pl.DT_INT32):
    t = pl.make_tile(pl.TileType(shape=[64, 64], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec), addr=0x400)
    with pl.section_vector():
        for _ in pl.range(trips):
            pl.load(t, x, [0, 0])  # </script><img id="injected" src=x> $script <!--
            if sets > 0:
                pl.system.sync_src(set_pipe=Pipe.MTE2, wait_pipe=Pipe.V, event_id=0)
            pl.system.sync_dst(set_pipe=Pipe.MTE2, wait_pipe=Pipe.V, event_id=0)
            pl.add(t, t, t)
            hand_over(Pipe.V, Pipe.MTE3)
            pl.store(out, t, [0, 0])
            hand_over(Pipe.MTE3, Pipe.MTE2)
def hand_over(source, target):
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=0)
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=0)
"""


def serial_kernel(name="double"):
    """Each instruction waits for the one before. Without `sets` it deadlocks at line `WAIT`."""
    kernel = define(SOURCE, name=name)["double"]

    def launch(trips=1, blocks=1, sets=True):
        return kernel[None, blocks](np.ones((64, 64), np.float32), np.zeros((64, 64), np.float32), trips, int(sets))

    return launch


def launches_of(page):
    return json.loads(re.search(r'id="launches">(.*?)</script>', page.read_text("utf-8"))[1])
