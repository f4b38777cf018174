"""Finds the names of `pl` that follow from the ops' declarations, so that a new op or enum needs no edit here."""

from collections.abc import Iterator
from enum import Enum
from functools import cache

from pypto_ir.dialects import pipe, system, tile, types, vf
from pypto_ir.discovery import import_submodules
from pypto_ir.frontend.binding import spellings
from pypto_ir.frontend.pro.registry import known_names
from pypto_ir.frontend.values import Intrinsic

_INTERNAL_MODULES = ("system.kernel", "system.ranks", "vf.registers")
"""The modules whose enums describe the IR, and so are not exported by `pl`."""


@cache
def declared_names(prefix: str) -> dict[str, object]:
    """Return the ops whose spelling is `prefix` and one more word. With no prefix, add the dialects' enums."""
    words = [name.removeprefix(prefix) for name in known_names() if name.startswith(prefix)]
    found: dict[str, object] = {word: Intrinsic(prefix + word) for word in words if "." not in word}
    if not prefix:
        ops = [overload.op for overloads in spellings().values() for overload in overloads]
        candidates: list[object] = [getattr(param, "kind", None) for op in ops for param in op.PARAMS]
        candidates += _definitions_of_dialects()
        found |= {kind.__name__: kind for kind in candidates if isinstance(kind, type) and issubclass(kind, Enum)}
    return found


def _definitions_of_dialects() -> Iterator[object]:
    families = [module for package in (system, tile, vf) for module in import_submodules(package.__name__)]
    for module in (types, pipe, *families):
        if not module.__name__.endswith(_INTERNAL_MODULES):
            yield from (it for it in vars(module).values() if getattr(it, "__module__", None) == module.__name__)


def declared_name(module: str, prefix: str, name: str) -> object:
    if name.startswith("_") or name not in declared_names(prefix):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return declared_names(prefix)[name]
