"""`pl.simt`, which is refused by name. A script that defines SIMT functions can still run its other kernels."""

from collections.abc import Callable
from typing import Any, NoReturn

from pypto_ir.frontend.pro.translator import SIMT_REFUSAL
from pypto_ir.frontend.values import Intrinsic, Refusal

OP_PREFIX = "simt."


class _SimtFunction:
    def translate_call(self, *_: object) -> NoReturn:
        raise Refusal(SIMT_REFUSAL)


def function(body: Callable[..., Any] | None = None, *, max_threads: int | None = None) -> Any:
    return function if body is None else _SimtFunction()


def __getattr__(name: str) -> Intrinsic:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return Intrinsic(OP_PREFIX + name)
