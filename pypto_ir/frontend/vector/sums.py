"""Decides the dtype with which a call sees the result of a `vf.reduce_sum` of 16-bit integers.

The sum has 32 bits. The reference's versions disagree on whether its register has the source's dtype or the wider one,
so the rest of each call that uses it decides.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import OpResult

from pypto_ir.dialects.vf.conversions import converts
from pypto_ir.dialects.vf.reductions import WIDER_SUMS, ReduceSumOp
from pypto_ir.dialects.vf.registers import element_of
from pypto_ir.frontend.values import Value
from pypto_ir.target import DType


def wider_dtype(value: Value) -> DType | None:
    """Return the 32-bit dtype of the sum if `value` is such a sum, and otherwise None."""
    is_sum = isinstance(value, OpResult) and isinstance(value.op, ReduceSumOp)
    return WIDER_SUMS.get(element_of(value)) if is_sum else None


def is_seen_whole(name: str, wider: DType, others: Sequence[DType]) -> bool:
    """Tell whether a call sees all 32 bits. `others` are its named dtypes, then its tiles', registers' and masks'."""
    if not others:
        return False
    return converts(wider, others[0]) if name == "vf.astype" else others[0].width == wider.width
