"""`@pl.jit` and its family."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial, update_wrapper
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from pypto_ir.diagnostics.misuse import KernelTypeError
from pypto_ir.frontend.source_text import keep_source
from pypto_ir.frontend.value.graphs import Translation
from pypto_ir.frontend.value.orchestration import Unit, substituted
from pypto_ir.frontend.value.outlining import Outlined
from pypto_ir.frontend.value.terms import Function, FunctionKind, Plane
from pypto_ir.frontend.values import Value
from pypto_ir.frontend.wrappers import refuse_wrappers
from pypto_ir.language.dependencies import Dependencies
from pypto_ir.language.enclosing import enclosing_names, refuse_hidden_kernel
from pypto_ir.language.kernel import compiling_for_launch, note_defined
from pypto_ir.language.value.arguments import bind, placeholders, returned, specialised
from pypto_ir.language.value.compiled import Callbacks, CompiledProgram, DistributedCompiledProgram, host_callbacks
from pypto_ir.language.value.config import ARCHITECTURES, Machine, RunConfig, machine_of
from pypto_ir.settings import current_settings
from pypto_ir.target import KernelKind

if TYPE_CHECKING:
    from pypto_ir.language.value.kernels import Kernel


_FUNCTION_KINDS: dict[KernelKind | None, FunctionKind] = {
    KernelKind.cube: FunctionKind.AIC,
    KernelKind.vector: FunctionKind.AIV,
    KernelKind.hybrid: FunctionKind.Group,
}


class LoweredFunction(NamedTuple):
    name: str
    func_type: FunctionKind


def _module(ops: Iterable[Operation]) -> ModuleOp:
    return ModuleOp([op.clone() for op in ops])


class JitFunction(Function):
    """A value-style function. It is translated on first use, once for each set of argument types."""

    __name__: str

    def __init__(self, function: FunctionType, plane: Plane, enclosing: Mapping[str, Any]) -> None:
        super().__init__(function, plane, enclosing)
        update_wrapper(self, function, updated=())
        self._outlined: dict[Hashable, Outlined] = {}
        self._kernels: dict[Outlined, Kernel] = {}
        self._translations: dict[Hashable, Translation] = {}
        self._compiled: dict[Hashable, CompiledProgram] = {}
        self._dependencies: Dependencies | None = None

    def __repr__(self) -> str:
        return f"<{self.plane.value} function {self.name} at {self.line_of()}>"

    def __call__(self, /, *args: Any, config: RunConfig | None = None, **kwargs: Any) -> Any:
        return self.run(self.named(args, kwargs), self.machine(config))

    def compile(self, /, *args: Any, config: RunConfig | None = None, **kwargs: Any) -> CompiledProgram:
        """Compile for arguments like these, or without any for the annotated shapes, and run nothing."""
        return self.compiled(self._like(args, kwargs), self.machine(config))

    def compiled(self, arguments: Mapping[str, Value] | None, machine: Machine) -> CompiledProgram:
        """Return the program for these arguments. Without any, it is compiled when it is called."""
        translation = None if arguments is None else self._translate(arguments, machine)
        kind = DistributedCompiledProgram if self.plane is Plane.host else CompiledProgram
        kernels = [] if translation is None else list(self._lowered(translation).values())
        return self._compiled.setdefault((machine, translation), kind(self, machine, translation, kernels))

    def lower(self, /, *args: Any, config: RunConfig | None = None, **kwargs: Any) -> ModuleOp:
        """Return the machine programs of the function's kernels. The module's `functions` lists them by name."""
        translation = self._translate(self._like(args, kwargs), self.machine(config), only_lowers=True)
        kernels, entry = self._lowered(translation), translation.entry.op.sym_name.data
        module = _module(kernel.lowered().program for kernel in kernels.values())
        vars(module)["functions"] = {entry: LoweredFunction(entry, FunctionKind.Orchestration)} | {
            name: LoweredFunction(name, _FUNCTION_KINDS[kernel.buffered.kind]) for name, kernel in kernels.items()
        }
        return module

    def launched_ir(self) -> list[ModuleOp]:
        """Return the kernels that calls of this function have needed so far, before any pass."""
        return [_module([outlined.kernel]) for outlined in self._kernels]

    def to_ir(self) -> ModuleOp:
        """Return the function's kernels before any pass, for its annotated shapes and the current `arch` option."""
        translation = Translation(Unit(current_settings().arch, 0, {}), self, *specialised(self, placeholders(self)))
        return _module(outlined.kernel for outlined in translation.kernels.values())

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of a call from Python, by the names of their parameters."""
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

    def _like(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Value]:
        return bind(self, self.named(args, kwargs)) if args or kwargs else placeholders(self)

    def machine(self, config: object) -> Machine:
        return machine_of(config, has_ranks=self.plane is Plane.host)

    def _translate(self, arguments: Mapping[str, Value], machine: Machine, *, only_lowers: bool = False) -> Translation:
        if self._dependencies is None or self._dependencies.have_changed():
            for cache in (self._outlined, self._kernels, self._translations):
                cache.clear()
            self._dependencies = Dependencies(self.function)
        template, kinds = specialised(self, arguments)
        if (key := (machine, only_lowers, repr(template), *kinds.values())) not in self._translations:
            unit = Unit(ARCHITECTURES[machine.platform], machine.rank_count, self._outlined, only_lowers)
            with compiling_for_launch(self.name, 1):
                self._translations[key] = Translation(unit, self, template, kinds)
        return self._translations[key]

    def _lowered(self, translation: Translation) -> dict[str, Kernel]:
        from pypto_ir.language.value.kernels import Kernel  # the passes load at the first call

        with compiling_for_launch(self.name, 1):
            for outlined in translation.kernels.values():
                if outlined not in self._kernels:
                    (kernel := Kernel(outlined)).lowered()
                    self._kernels[outlined] = kernel
        return {name: self._kernels[outlined] for name, outlined in translation.kernels.items()}

    def run(self, given: Mapping[str, Any], machine: Machine, callbacks: Callbacks | None = None) -> Any:
        from pypto_ir.language.value.devices import Device, Ranks
        from pypto_ir.language.value.execution import Session

        translation = self._translate(arguments := bind(self, given), machine)
        device = Ranks(self.name, machine.rank_count, translation.unit.arch) if self.plane is Plane.host else Device()
        session = Session(translation, self._lowered(translation), device, host_callbacks(translation, callbacks))
        results = session.run([arguments[name] for name in translation.entry.names])
        known = arguments | {str(place): value for place, value in enumerate(results)}
        return returned(substituted(translation.entry.result, known), given)


def decorate(plane: Plane, function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    # Scopes only bound the lives of tensors on a device, and nothing of an external function is used.
    for name in () if plane is Plane.extern else options.keys() - {"auto_scope"}:
        raise KernelTypeError(f"the option `{name}` of {plane.value} is not supported; remove it")
    if function is None:
        return partial(decorate, plane)
    if not isinstance(inner := inspect.unwrap(function), FunctionType):
        raise KernelTypeError(f"{plane.value} cannot compile {function!r}; decorate a function")
    refuse_hidden_kernel(inner, lambda _: True)
    refuse_wrappers(function, plane.value)
    keep_source(inner)
    made = JitFunction(inner, plane, enclosing_names(inner))
    if plane is Plane.incore or (plane is Plane.device and not {"at", "spmd"}.isdisjoint(inner.__code__.co_names)):
        note_defined(made)
    return made


class _Jit:
    """`@jit` marks a device's orchestration, `@jit.host` the host's, and `@jit.incore` a kernel."""

    __call__ = staticmethod(partial(decorate, Plane.device))
    host = staticmethod(partial(decorate, Plane.host))
    incore = staticmethod(partial(decorate, Plane.incore))
    inline = opaque = staticmethod(partial(decorate, Plane.inline))
    extern = staticmethod(partial(decorate, Plane.extern))


jit = _Jit()
