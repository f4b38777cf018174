"""GELU in its tanh form, as `x / (1 + exp(x * (LINEAR + CUBIC * x * x)))`."""

import math

import numpy as np

import pypto_ir.language as pl
from kernels.common import F32, LANES, Case, Singles, pair, streaming_floors, tile
from pypto_ir.language import Vf as vf

ROWS, COLS, TRIPS = 8, 1024, 16
LINEAR = -2 * math.sqrt(2 / math.pi)
CUBIC = 0.044715 * LINEAR


def plain(x: Singles, out: Singles):
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            values, power, result = tile(ROWS, COLS), tile(ROWS, COLS), tile(ROWS, COLS)
            pl.load(values, x, [row, 0])
            pl.mul(power, values, values)
            pl.mul(power, power, CUBIC)
            pl.add(power, power, LINEAR)
            pl.mul(power, power, values)
            pl.exp(power, power)
            pl.add(power, power, 1.0)
            pl.div(result, values, power)
            pl.store(out, result, [row, 0])


@pl.vector_function
def gelu_of(src, dst):
    every = vf.create_mask(dtype=F32)
    for at in pl.range(0, ROWS * COLS, LANES):
        x = vf.load_align(src, at)
        slope = vf.adds(vf.muls(vf.mul(x, x, every), CUBIC, every), LINEAR, every)
        vf.store_align(dst + at, vf.div(x, vf.adds(vf.exp(vf.mul(slope, x, every), every), 1.0, every), every), every)


@pl.jit
def by_hand(x: Singles, out: Singles):
    sources, results = pair(ROWS, COLS, F32, 0), pair(ROWS, COLS, F32, 1)
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx() * ROWS, x.shape[0], pl.get_block_num() * ROWS):
            src, dst = sources.next(), results.next()
            pl.load(src, x, [row, 0])
            gelu_of(src, dst)
            pl.store(out, dst, [row, 0])


CASE = Case(
    plain,
    lambda: [by_hand],
    lambda rng, blocks: [rng.standard_normal((blocks * TRIPS * ROWS, COLS), np.float32)],
    lambda x: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))),
    streaming_floors(5 + 4 + 4),  # three products and two sums, exp, div
)
