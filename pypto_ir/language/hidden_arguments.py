"""Supplies the arguments that `lower-value` adds to a kernel, for a launch of IR."""

from __future__ import annotations

from typing import Any

import numpy as np

from pypto_ir.dialects.system.kernel import EntryOp
from pypto_ir.dialects.types import tensor_spec
from pypto_ir.dialects.value.base import ALL_BLOCKS, FIRST_BLOCK, SCRATCH
from pypto_ir.sim.numerics import numpy_dtype


def hidden_arguments(entry: EntryOp, block_dim: int) -> dict[str, Any]:
    """Return, by name, a scratch tensor for each block, and the numbers that describe a task of one wave."""
    values: dict[str, Any] = {}
    for name, argument in zip((it.data for it in entry.arg_names), entry.body.block.args, strict=True):
        if name.startswith(SCRATCH):
            shape, dtype, _ = tensor_spec(argument)
            values[name] = np.zeros([size or block_dim for size in shape], numpy_dtype(dtype))
        elif name in (FIRST_BLOCK, ALL_BLOCKS):
            values[name] = 0 if name == FIRST_BLOCK else block_dim
    return values
