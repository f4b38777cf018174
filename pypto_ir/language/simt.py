"""`pl.simt`, which is refused by name. A script that defines SIMT functions can still run its other kernels."""

from collections.abc import Callable
from typing import Any

from pypto_ir.frontend.pro.translator import SimtFunction
from pypto_ir.frontend.values import Intrinsic

OP_PREFIX = "simt."


def function(body: Callable[..., Any] | None = None, *, max_threads: int | None = None) -> Any:
    return function if body is None else SimtFunction()


def __getattr__(name: str) -> Intrinsic:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return Intrinsic(OP_PREFIX + name)
