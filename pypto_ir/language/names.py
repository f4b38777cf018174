"""Finds the names of `pl` that follow from the ops' declarations, so that a new op or enum needs no edit here."""

import sys
from enum import Enum
from functools import cache

from pypto_ir.frontend.binding import spellings
from pypto_ir.frontend.pro.registry import known_names
from pypto_ir.frontend.values import Intrinsic


@cache
def declared_names(prefix: str) -> dict[str, object]:
    """The ops whose spelling is `prefix` and one more word; without a prefix, also the dialects' enums."""
    words = [name.removeprefix(prefix) for name in known_names() if name.startswith(prefix)]
    found: dict[str, object] = {word: Intrinsic(prefix + word) for word in words if "." not in word}
    if not prefix:
        ops = [overload.op for overloads in spellings().values() for overload in overloads]
        candidates = [getattr(param, "kind", None) for op in ops for param in op.PARAMS]
        for name, module in list(sys.modules.items()):
            if name.startswith("pypto_ir.dialects.") and not name.endswith(_INTERNAL_MODULES):
                candidates += [value for value in vars(module).values() if getattr(value, "__module__", None) == name]
        found |= {kind.__name__: kind for kind in candidates if isinstance(kind, type) and issubclass(kind, Enum)}
    return found


_INTERNAL_MODULES = (".parameters", ".structure", ".kernel", ".registers")
"""Their enums describe the IR, and are no part of the language."""


def declared_name(module: str, prefix: str, name: str) -> object:
    if name.startswith("_") or name not in declared_names(prefix):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return declared_names(prefix)[name]
