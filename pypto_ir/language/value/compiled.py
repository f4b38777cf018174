"""The programs that compiling an entry gives."""

from __future__ import annotations

import ast
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp

from pypto_ir.diagnostics.misuse import KernelValueError
from pypto_ir.frontend.source import definition_of
from pypto_ir.frontend.value.graphs import Translation
from pypto_ir.frontend.value.terms import Function, Tensor
from pypto_ir.language.value.arguments import as_torch, new_outputs
from pypto_ir.language.value.config import Machine, RunConfig
from pypto_ir.language.value.workers import Worker

Callbacks = Mapping[str, Callable[[list[Any]], object]]
ParamDirection = Enum("ParamDirection", "In Out InOut")
BY_FOLDER: dict[Path, CompiledProgram] = {}
"""The programs whose `output_dir` has been read, which `execute_compiled` finds by that."""


class ParameterInfo(NamedTuple):
    name: str
    direction: ParamDirection


def is_abstract(function: Function) -> bool:
    """Tell whether a function's body is only `...`, so that a callback has to stand for it."""
    body = definition_of(function.function).node.body
    return all(isinstance(it, ast.Expr) and isinstance(it.value, ast.Constant) for it in body)


def _call_with_tensors(function: Function, arguments: list[Any]) -> None:
    tensors = [as_torch(it) if hasattr(it, "shape") else it for it in arguments]
    function.function(**function.with_self(dict(zip(function.signature.parameters, tensors, strict=True))))


def host_callbacks(translation: Translation, given: Callbacks | None) -> Callbacks:
    """Return what to call for each SubWorker of a program."""
    functions, given = translation.unit.callbacks, given or {}
    for name in (name for name, it in functions.items() if name not in given and is_abstract(it)):
        raise KernelValueError(
            f"the SubWorker `{name}` has no body; bind one with prepare(callbacks={{{name!r}: ...}})"
        )
    return {name: given.get(name) or partial(_call_with_tensors, it) for name, it in functions.items()}


class CompiledProgram:
    """An entry that is bound to a platform and a number of ranks."""

    def __init__(self, entry: Any, machine: Machine, translation: Translation | None, kernels: Sequence[Any]) -> None:
        self._entry, self._machine, self._translation, self._kernels = entry, machine, translation, kernels
        self.platform, self.param_names = machine.platform, list(entry.signature.parameters)

    def __call__(self, /, *args: Any, config: RunConfig | None = None, **kwargs: Any) -> Any:
        return self._run(None, *args, config=config, **kwargs)

    def _run(self, callbacks: Callbacks | None, /, *args: Any, config: RunConfig | None = None, **kwargs: Any) -> Any:
        asked = self._machine if config is None else self._entry.machine(config)
        if asked.platform != self.platform or (config and config.distributed_config and asked != self._machine):
            built = f"{self._machine.rank_count} rank(s) of {self.platform}"
            raise KernelValueError(f"this program was compiled for {built}; compile it with the config that runs it")
        inputs = [it.name for it in self._get_metadata()[0] if it.direction is not ParamDirection.Out]
        if kwargs or not len(args) == len(inputs) < len(self.param_names):
            return self._entry.run(self._entry.named(args, kwargs), self._machine, callbacks)
        given = dict(zip(inputs, args, strict=True))
        outputs = new_outputs(self._entry, given)
        self._entry.run(self._entry.named((), given | outputs), self._machine, callbacks)
        return tuple(outputs.values()) if len(outputs) > 1 else next(iter(outputs.values()))

    def _get_metadata(self) -> tuple[list[ParameterInfo], list[int], list[object]]:
        """Return the parameters, the positions of the `Out` ones, and no other results. Harnesses call this."""
        infos = []
        for name, note in self._entry.annotations.items():
            writes = isinstance(note, Tensor) and note.is_output
            infos.append(
                ParameterInfo(name, ParamDirection["In" if not writes else "InOut" if note.is_input else "Out"])
            )
        return infos, [at for at, it in enumerate(infos) if it.direction is ParamDirection.Out], []

    @property
    def program(self) -> ModuleOp:
        """Return the program's kernels after `lower-value`."""
        return ModuleOp([kernel.buffered.clone() for kernel in self._kernels])

    @property
    def graph(self) -> ModuleOp:
        """Return the program in the `value` dialect: its kernels before any pass, and the graphs that start them."""
        graphs = self._translation.graphs.values() if self._translation else ()
        ops = (*(kernel.outlined.kernel for kernel in self._kernels), *(graph.op for graph in graphs))
        return ModuleOp([op.clone() for op in ops])

    @cached_property
    def output_dir(self) -> Path:
        """Return a folder with `kernels.mlir` and `graph.mlir`. The first use creates it."""
        base = Path(os.environ.get("PYPTO_PROG_BUILD_DIR") or "build_output")
        try:
            base.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=f"{self._entry.name}_", dir=base))
            for name, module in (("kernels", self.program), ("graph", self.graph)):
                (folder / f"{name}.mlir").write_text(f"{module}\n", encoding="utf-8")
        except OSError as error:
            cause = f"{base} cannot be written ({error.strerror})"
            raise KernelValueError(f"{cause}; name another folder in PYPTO_PROG_BUILD_DIR") from None
        BY_FOLDER[folder.resolve()] = self
        return folder


class DistributedCompiledProgram(CompiledProgram):
    """The compiled program of a host function."""

    def prepare(self, config: RunConfig | None = None, *, callbacks: Callbacks | None = None, **_: Any) -> Worker:
        """Return a worker that runs the program many times. `callbacks` stand for its SubWorkers."""
        if self._translation is not None:
            host_callbacks(self._translation, callbacks)
        return Worker(partial(self._run, callbacks))
