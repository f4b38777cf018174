"""Run one call on Vec tiles that are loaded from arrays and stored back to them."""

import re
from typing import NamedTuple

import numpy as np
from support import kernels
from support.sources import define

import pypto_ir
import pypto_ir.language as pl
from pypto_ir.sim.numerics import numpy_dtype
from pypto_ir.sim.report import record_launches

_DTYPES = {numpy_dtype(dtype): dtype for dtype in (*pl.DataType, pl.DT_UINT8, pl.DT_INT8) if dtype.width >= 8}


class Held(NamedTuple):
    """An array in the top left of a larger tile."""

    array: np.ndarray
    shape: tuple[int, int]


def call(statement, *, arch="a5", checks="strict", **operands):
    """Each operand is an array or a `Held`. The strict checks show that automatic sync knows the op's effects."""
    held = {name: it if isinstance(it, Held) else Held(it, it.shape) for name, it in operands.items()}
    dtypes = {name: f"pl.DT_{_DTYPES[it.array.dtype].name}" for name, it in held.items()}
    lines = [
        f"@pl.jit(auto_sync=True, arch={arch!r})",
        f"def kernel({', '.join(f'{name}_gm: matrix({dtypes[name]})' for name in held)}):",
        "  with pl.section_vector():",
        *(
            f"    {name} = fetch(tile({it.shape}, {dtypes[name]}, {slot}), {name}_gm)"
            for slot, (name, it) in enumerate(held.items())
        ),
        f"    {statement}",
        *(f"    pl.store({name}_gm, {name}, [0, 0])" for name in held),
    ]
    kernel = define("\n".join(lines) + "\n", matrix=kernels.matrix, fetch=kernels.fetch, tile=kernels.tile)["kernel"]
    with pypto_ir.options(checks=checks), record_launches() as reports:
        try:
            kernel(*(it.array for it in held.values()))
        except pypto_ir.KernelError as error:
            if not all(map(_is_stored_scratch, error.findings)):
                raise
    reports[0].findings = [finding for finding in reports[0].findings if not _is_stored_scratch(finding)]
    return reports[0]


def _is_stored_scratch(finding):
    """`call` stores scratch tiles too, so that tests can see which bytes an op has used."""
    return finding.kind == "uninitialised" and "left in its scratch" in finding.message


def warned_call(statement, match, kind="unsettled", **operands):
    """Assert that the call runs to its end under the default checks, with one warning."""
    (finding,) = call(statement, checks="default", **operands).findings
    assert (finding.kind, finding.severity) == (kind, "warning")
    assert re.search(match, finding.message)


def refused_call(statement, match, kind="invalid", **operands):
    kernels.refused(lambda: call(statement, **operands), match=match, kind=kind)
