"""`@pl.jit` and its family, and the compiled programs that they give."""

from __future__ import annotations

import inspect
import os
import tempfile
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, partial, update_wrapper
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError, UnsupportedError
from pypto_ir.frontend.source_text import keep_source
from pypto_ir.frontend.value.orchestration import Orchestrator
from pypto_ir.frontend.value.outlining import Outlined
from pypto_ir.frontend.value.plan import Plan, Task
from pypto_ir.frontend.value.terms import Function, Plane
from pypto_ir.frontend.wrappers import refuse_wrappers
from pypto_ir.language.dependencies import Dependencies
from pypto_ir.language.enclosing import enclosing_names, refuse_hidden_kernel
from pypto_ir.language.kernel import compiling_for_launch, note_defined
from pypto_ir.language.value.arguments import bind, placeholders, returned
from pypto_ir.language.value.runtime import ARCHITECTURES, RunConfig
from pypto_ir.settings import current_settings

if TYPE_CHECKING:
    from pypto_ir.language.value.execution import Lowered


def _configuration(config: object) -> RunConfig:
    if not isinstance(config, RunConfig | None):
        raise KernelTypeError(f"config={config!r} is not valid; pass a RunConfig")
    config = config or RunConfig()
    if config.platform not in ARCHITECTURES:
        cause = f"platform={config.platform!r} is real hardware, and pypto-ir only simulates"
        raise UnsupportedError(f"{cause}; use platform='{config.platform}sim'")
    return config


def _kernels_of(plan: Plan) -> list[Outlined]:
    return list(dict.fromkeys(step.kernel for step in plan.steps if isinstance(step, Task)))


def _joined(modules: list[ModuleOp]) -> ModuleOp:
    from pypto_ir.passes.support.modules import combine

    return ModuleOp(combine(module.clone() for module in modules))


class JitFunction(Function):
    """A value-style function. Its kernels are translated on first use, once for each set of argument types."""

    __name__: str

    def __init__(self, function: FunctionType, plane: Plane, enclosing: Mapping[str, Any]) -> None:
        super().__init__(function, plane, enclosing)
        update_wrapper(self, function, updated=())
        self._kernels: dict[Hashable, Outlined] = {}
        self._programs: dict[Outlined, Lowered] = {}
        self._compiled: dict[Hashable, CompiledProgram] = {}
        self._dependencies: Dependencies | None = None

    def __repr__(self) -> str:
        return f"<{self.plane.value} function {self.name} at {self.line_of()}>"

    def __call__(self, /, *args: Any, config: RunConfig | None = None, **kwargs: Any) -> Any:
        return self._run(self._bind(args, kwargs), *self._machine(config))

    def compile(self, /, *args: Any, config: RunConfig | None = None, **kwargs: Any) -> CompiledProgram:
        """Compile for arguments like these, and run nothing."""
        platform, ranks = self._machine(config)
        kernels = _kernels_of(self._compile(self._bind(args, kwargs), platform, ranks))
        return self._compiled.setdefault((platform, ranks, *kernels), CompiledProgram(self, platform, ranks, kernels))

    def lower(self, /, *args: Any, config: RunConfig | None = None, **kwargs: Any) -> ModuleOp:
        """Return the machine programs of the function's kernels, for arguments like these."""
        plan = self._compile(self._bind(args, kwargs), *self._machine(config), only_lowers=True)
        return _joined([ModuleOp([self._programs[kernel].program.clone()]) for kernel in _kernels_of(plan)])

    def launched_ir(self) -> list[ModuleOp]:
        """Return the kernels that calls of this function have needed so far, before any pass."""
        return [kernel.module.clone() for kernel in self._kernels.values()]

    def to_ir(self) -> ModuleOp:
        """Return the function's kernels before any pass, for its annotated shapes and the current `arch` option."""
        plan = Plan(current_settings().arch, 0, {})
        Orchestrator(plan).run(self, placeholders(self))
        return _joined([kernel.module for kernel in _kernels_of(plan)])

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if self.plane not in (Plane.host, Plane.device):
            raise KernelTypeError(f"`{self.name}` is {self.description}; call it from a @pl.jit function")
        for name in kwargs.keys() - self.signature.parameters.keys():
            cause = f"`{self.name}` got an unexpected keyword argument {name!r}"
            raise KernelTypeError(f"{cause}; pass options as config=RunConfig(...)")
        try:
            given = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            names = ", ".join(self.signature.parameters)
            raise KernelTypeError(f"wrong arguments for `{self.name}`: {error}; it takes ({names})") from None
        given.apply_defaults()
        return dict(given.arguments)

    def _machine(self, config: Any) -> tuple[str, int]:
        chosen = _configuration(config)
        devices = chosen.distributed_config if self.plane is Plane.host else None
        return chosen.platform, len(devices.device_ids) if devices else 1

    def _compile(self, given: Mapping[str, Any], platform: str, ranks: int, *, only_lowers: bool = False) -> Plan:
        from pypto_ir.language.value.execution import lowered  # the passes and the simulator load at the first call

        if self._dependencies is None or self._dependencies.have_changed():
            self._kernels.clear()
            self._programs.clear()
            self._dependencies = Dependencies(self.function)
        plan, arguments = Plan(ARCHITECTURES[platform], ranks, self._kernels), bind(self, given)
        with compiling_for_launch(self.name, 1):
            Orchestrator(plan, only_lowers=only_lowers).run(self, arguments)
            self._programs |= {it: lowered(it) for it in _kernels_of(plan) if it not in self._programs}
        return plan

    def _run(self, given: Mapping[str, Any], platform: str, ranks: int) -> Any:
        from pypto_ir.language.value.execution import run_on_device, run_on_ranks

        plan = self._compile(given, platform, ranks)
        if self.plane is Plane.host:
            run_on_ranks(self.name, plan, self._programs)
        else:
            run_on_device(plan, self._programs)
        return returned(plan.result, given)


class CompiledProgram:
    """An entry that is bound to a platform and a number of ranks."""

    def __init__(self, entry: JitFunction, platform: str, rank_count: int, kernels: list[Outlined]) -> None:
        self._entry, self._rank_count, self._kernels = entry, rank_count, kernels
        self.platform, self.param_names = platform, list(entry.signature.parameters)

    def __call__(self, /, *args: Any, config: RunConfig | None = None, **kwargs: Any) -> Any:
        platform, ranks = (self.platform, 0) if config is None else self._entry._machine(config)
        if platform != self.platform or (config and config.distributed_config and ranks != self._rank_count):
            built = f"{self._rank_count} rank(s) of {self.platform}"
            raise KernelValueError(f"this program was compiled for {built}; compile it with the config that runs it")
        return self._entry._run(self._entry._bind(args, kwargs), self.platform, self._rank_count)

    @property
    def program(self) -> ModuleOp:
        """Return the program's kernels, before any pass."""
        return _joined([kernel.module for kernel in self._kernels])

    @cached_property
    def output_dir(self) -> Path:
        """Return a folder with `kernels.mlir`. The first use creates it."""
        base = Path(os.environ.get("PYPTO_PROG_BUILD_DIR") or "build_output")
        try:
            base.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=f"{self._entry.name}_", dir=base))
            (folder / "kernels.mlir").write_text(f"{self.program}\n", encoding="utf-8")
        except OSError as error:
            cause = f"{base} cannot be written ({error.strerror})"
            raise KernelValueError(f"{cause}; name another folder in PYPTO_PROG_BUILD_DIR") from None
        return folder


def _decorate(plane: Plane, function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    for name in options:
        raise KernelTypeError(f"the option `{name}` of {plane.value} is not supported; remove it")
    if function is None:
        return partial(_decorate, plane)
    if not isinstance(inner := inspect.unwrap(function), FunctionType):
        raise KernelTypeError(f"{plane.value} cannot compile {function!r}; decorate a function")
    refuse_hidden_kernel(inner, lambda _: True)
    refuse_wrappers(function, plane.value)
    keep_source(inner)
    made = JitFunction(inner, plane, enclosing_names(inner))
    if plane is Plane.incore or (plane is Plane.device and "at" in inner.__code__.co_names):
        note_defined(made)
    return made


class _Jit:
    """`@jit` marks a device's orchestration, `@jit.host` the host's, and `@jit.incore` a kernel."""

    __call__ = staticmethod(partial(_decorate, Plane.device))
    host = staticmethod(partial(_decorate, Plane.host))
    incore = staticmethod(partial(_decorate, Plane.incore))
    inline = opaque = staticmethod(partial(_decorate, Plane.inline))


jit = _Jit()
