"""Every op and built-in of the kernel language, called with arguments of the right number and of any kind."""

import inspect
import random
from functools import cache

import pypto_ir.language as pl
from pypto_ir.frontend.binding import spellings
from pypto_ir.frontend.pro.registry import builtins

_KERNEL = """\
@pl.jit
def kernel(x: pl.Tensor[[64, 64], pl.DT_FP32], p: pl.Ptr[pl.DT_FP16], n: pl.DT_INT64, f: pl.DT_FP32):
    kind = pl.TileType(shape=[16, 16], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)
    a, b, c = pl.make_tile(kind), pl.make_tile(kind), pl.make_tile(kind)
    other = pl.make_tile(pl.TileType(shape=[{rows}, 16], dtype=pl.DT_{dtype}, target_memory=pl.MemorySpace.{space}))
    g = pl.make_tile_group(kind, depth=2, mutex_ids=[0, 1])
    with pl.section_{core}():
        result = pl.{name}({arguments})
"""
_TILES = ["a", "b", "c", "a", "b", "other", "other", "g.next()", "a[0:8, 8:16]", "a[n:, :]"]
_ANYTHING = [
    *("a", "other", "g", "x", "p", "n", "f", "kind", "None", "True", "0", "1", "-1", "8", "2**40", "2**64", "0.5"),
    *("1e400", "'%d'", "[]", "[0]", "[0, 0]", "[n, n]", "[16, 16]", "[-1, 2**40]", "[f, a]", "[[1]]", "pl.DT_FP16"),
    *(
        "pl.DT_BOOL",
        "pl.PipeType.V",
        "pl.NZ",
        "n > 0",
        "pl.struct('S', a=0)",
        "{}",
        "pl.range(n)",
        "pl.const(1, pl.DT_INT8)",
    ),
]
_LIKELY = {"tile": _TILES, "out": _TILES, "dst": _TILES, "src": _TILES, "hs": _TILES, "tmp": _TILES}
_LIKELY |= {"tensor": ["x"], "offset": ["[0, 0]", "[n, 8]"], "shape": ["[16, 16]"], "dtype": ["pl.DT_FP16"]}


@cache
def _signatures():
    """For each name, its parameters' names and whether each is required."""
    found = {name: [(it.name, it.required) for it in ops[0][0].PARAMS] for name, ops in spellings().items()}
    for name, builtin in builtins().items():
        parameters = list(builtin.signature.parameters.values())[1:]
        found[name] = [(it.name, it.default is inspect.Parameter.empty) for it in parameters]
    return sorted(item for item in found.items() if hasattr(pl, item[0].partition(".")[0]) and item[0][:3] != "vf.")


def calling_kernel(seed):
    rng = random.Random(seed)
    name, parameters = rng.choice(_signatures())
    arguments = []
    for parameter, required in parameters:
        likely = next((values for word, values in _LIKELY.items() if word in parameter), _ANYTHING)
        value = rng.choice(likely if rng.random() < 0.85 else _ANYTHING)
        if required or rng.random() < 0.25:
            is_positional = required and not any("=" in it.partition("(")[0] for it in arguments)
            arguments.append(value if is_positional else f"{parameter}={value}")
    space = rng.choice(["Vec", "Vec", "Vec", "Mat", "Acc", "Left"])
    dtype, rows = rng.choice(["FP32", "FP16", "INT32", "UINT8"]), 16 if space != "Vec" else rng.choice([1, 16])
    core = "vector" if space == "Vec" else "cube"
    return _KERNEL.format(name=name, arguments=", ".join(arguments), space=space, dtype=dtype, rows=rows, core=core)
