"""The hand-written built-ins. Any module of this package can add one; it takes precedence over a declared spelling."""

from functools import cache

from pypto_ir.discovery import import_submodules
from pypto_ir.frontend import pro
from pypto_ir.frontend.binding import spellings
from pypto_ir.frontend.builtin_table import BuiltinTable

builtin = BuiltinTable()


@cache
def builtins() -> BuiltinTable:
    import_submodules(pro.__name__)
    return builtin


def known_names() -> list[str]:
    return sorted({*builtins(), *spellings()})


def is_known(name: str) -> bool:
    return name in builtins() or name in spellings()
