"""What scripts import from `pypto.runtime` and `pypto.ir`, to configure, compile and run a program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, NoReturn

from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError, MissingNameError
from pypto_ir.language.value.arguments import as_torch as _tensor_from_continuous
from pypto_ir.language.value.compiled import BY_FOLDER, CompiledProgram, DistributedCompiledProgram, ParamDirection
from pypto_ir.language.value.config import DistributedConfig, RunConfig, remark_unused
from pypto_ir.language.value.functions import JitFunction
from pypto_ir.language.value.programs import FunctionType, Program
from pypto_ir.language.value.workers import DeviceTensor, StackedDeviceTensor

__all__ = [
    "CompiledProgram",
    "DeviceTensor",
    "DistributedCompiledProgram",
    "DistributedConfig",
    "FunctionType",
    "ParamDirection",
    "Program",
    "RunConfig",
    "StackedDeviceTensor",
    "_tensor_from_continuous",
]

BackendType = Enum("BackendType", "Ascend910B Ascend950")
OptimizationStrategy = Enum("OptimizationStrategy", "Default")
_DfxOpts = dict


class PartialCodegenError(RuntimeError):
    """The device compiler's error for a program of which some kernels failed. Scripts catch it; nothing raises it."""


def _compiled(program: object, config: RunConfig | None) -> CompiledProgram:
    if not isinstance(program, Program | JitFunction):
        raise KernelTypeError(f"{program!r} is not a program; pass a @pl.program class or a @pl.jit function")
    return program.compile(config=config)


def compile(
    program: object,
    *,
    platform: str | None = None,
    backend_type: object = None,
    distributed_config: DistributedConfig | None = None,
    strategy: object = None,
    **unused: Any,
) -> CompiledProgram:
    remark_unused("ir.compile", unused)
    platform = platform or ("a5sim" if backend_type is BackendType.Ascend950 else "a2a3sim")
    return _compiled(program, RunConfig(platform, distributed_config=distributed_config))


def run(program: object, *tensors: Any, config: RunConfig | None = None) -> CompiledProgram:
    """Compile a program, and run it if there are tensors."""
    compiled = (
        program.compile(*tensors, config=config) if isinstance(program, JitFunction) else _compiled(program, config)
    )
    if tensors:
        compiled(*tensors, config=config)
    return compiled


def execute_compiled(
    work_dir: str | Path, args: Sequence[Any], *, platform: str | None = None, device_id: int = 0, **unused: Any
) -> None:
    """Run the program whose `output_dir` this is."""
    if (compiled := BY_FOLDER.get(Path(work_dir).resolve())) is None:
        raise KernelValueError(f"no program of this process was compiled to {work_dir}; compile it here first")
    remark_unused("execute_compiled", unused)
    compiled(*args, config=RunConfig(platform or compiled.platform, device_id))


def configure_log(level: object) -> None:
    remark_unused("configure_log", {"level": level})


@dataclass
class TensorSpec:
    """Describes an argument. `init_value` is a number, a tensor, a function that gives one, or `torch.randn`."""

    name: str
    shape: Sequence[int]
    dtype: Any
    init_value: Any = None
    is_output: bool = False

    def create_tensor(self) -> Any:
        import torch

        value: Any = 0 if self.init_value is None else self.init_value
        shape = tuple(self.shape)
        if any(value is it for it in (torch.randn, torch.rand, torch.zeros, torch.ones)):
            return value(shape, dtype=self.dtype)
        if isinstance(value, int | float):
            return torch.full(shape, value, dtype=self.dtype)
        return torch.as_tensor(value() if callable(value) else value, dtype=self.dtype)


def __getattr__(name: str) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(name)
    raise MissingNameError(f"`{name}` of the device's runtime is not supported; call the function with config=")
