"""`pl.system`: flags, barriers, mutexes and signals between cores."""

from typing import Any

from pypto_ir.language.names import declared_name, declared_names

OP_PREFIX = "system."
"""Tells the front end that this module's attributes are ops, spelled with this prefix."""


def __getattr__(name: str) -> Any:
    return declared_name(__name__, OP_PREFIX, name)


def __dir__() -> list[str]:
    return sorted(declared_names(OP_PREFIX))
