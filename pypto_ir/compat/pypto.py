"""The module `pypto`, which PyPTO Pro scripts import for one decorator."""

from contextlib import AbstractContextManager
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

from pypto_ir.compat.missing import missing

_Decorated = TypeVar("_Decorated")


class options(AbstractContextManager[None]):
    """Accepts and ignores the settings of the device's tensor-graph compiler, as a decorator or a `with`."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __call__(self, function: _Decorated) -> _Decorated:
        return function

    def __exit__(self, *_: object) -> None:
        pass


def __getattr__(name: str) -> ModuleType:
    if name in ("backend", "ir", "language", "runtime"):
        return import_module(f"pypto.{name}")
    raise missing("pypto", name, "write the kernel with pypto_pro.language")
