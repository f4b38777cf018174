"""The import hook. It serves upstream's module names, and extends torch if and when the script imports it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_HOST_MODULES = (
    "backend",
    "backend.pto_backend",
    "ir",
    "ir.compiled_program",
    "ir.distributed_compiled_program",
    "ir.pass_manager",
    "runtime",
    "runtime.distributed_runner",
    "runtime.log_config",
    "runtime.runner",
)
ALIASES = {
    "pypto": "pypto_ir.compat.pypto",
    "pypto.language": "pypto_ir.language.value",
    "pypto.language.distributed": "pypto_ir.language.value.distributed",
    **dict.fromkeys((f"pypto.{name}" for name in _HOST_MODULES), "pypto_ir.language.value.runtime"),
    "pypto_pro._errors": "pypto_ir.compat.errors",
    "pypto_pro.language": "pypto_ir.language",
    "pypto_pro.language.parser.diagnostics": "pypto_ir.compat.errors",
    "pypto_pro.language.parser.diagnostics._exceptions": "pypto_ir.compat.errors",
    "pypto_pro.language.pipeline": "pypto_ir.language.pipeline",
    "pypto_pro.language.system": "pypto_ir.language.system",
    "pypto_pro.runtime.opc.pypto_compile": "pypto_ir.compat.offline",
    "pypto_pro.runtime.platform": "pypto_ir.compat.platform",
    "pypto_pro.runtime.tilingkey": "pypto_ir.language.specialisation",
    "torch_npu": "pypto_ir.compat.torch_npu",
    "torch_npu.npu": "pypto_ir.compat.npu.runtime",
    "torch_npu.profiler": "pypto_ir.compat.npu.profiler",
}
"""Each upstream name, and the module of ours that it stands for."""

_ROOTS = frozenset(name.partition(".")[0] for name in ALIASES)
_PACKAGES = frozenset(name[:end] for name in ALIASES for end, letter in enumerate(name) if letter == ".")
_AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"


def install() -> None:
    """Make this process run scripts that were written for the device. Calling it again does nothing."""
    if _FINDER in sys.meta_path:
        return
    if loaded := sorted(_ROOTS & sys.modules.keys()):
        from pypto_ir.diagnostics.misuse import UnsupportedError

        raise UnsupportedError(f"another `{loaded[0]}` is already imported; call pypto_ir.compat.install() before that")
    sys.meta_path.insert(0, _FINDER)
    if sys.modules.get("torch") is not None:
        _extend_torch()


def _extend_torch() -> None:
    from pypto_ir.compat.npu.patches import extend_torch

    extend_torch()


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == "torch":
            return self._find_torch(path)
        if name in ALIASES or name in _PACKAGES:
            return ModuleSpec(name, self, is_package=name in _PACKAGES)  # type: ignore[arg-type]
        if name.partition(".")[0] in _ROOTS:
            # Left to the other finders, the name could load one of our modules a second time.
            raise ModuleNotFoundError(f"pypto-ir does not provide the module {name!r}", name=name)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name in ALIASES:
            # The import system hands out whatever is in sys.modules afterwards.
            module = sys.modules[name] = import_module(ALIASES[name])
        else:
            vars(module)["__getattr__"] = partial(_submodule, name)
        if name in _PACKAGES:
            vars(module).setdefault("__path__", [])

    def _find_torch(self, path: Sequence[str] | None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec("torch", path) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _TorchLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _TorchLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        # torch would otherwise start a real torch_npu, if one is installed.
        previous = os.environ.get(_AUTOLOAD)
        os.environ[_AUTOLOAD] = "0"
        try:
            self._loader.exec_module(module)
        finally:
            if previous is None:
                del os.environ[_AUTOLOAD]
            else:
                os.environ[_AUTOLOAD] = previous
        _extend_torch()


def _submodule(package: str, attribute: str) -> ModuleType:
    name = f"{package}.{attribute}"
    if name not in ALIASES and name not in _PACKAGES:
        raise AttributeError(f"pypto-ir does not provide {name}")
    return import_module(name)


_FINDER = _Finder()
