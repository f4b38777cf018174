"""Imports all modules of a package, so that a new family of ops needs no entry in a list."""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType


def import_submodules(package: str) -> list[ModuleType]:
    """Import each module of a package, in the order of their names."""
    return [import_module(f"{package}.{found.name}") for found in iter_modules(import_module(package).__path__)]
