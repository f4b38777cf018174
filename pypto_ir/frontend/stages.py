"""The options of `jit(pipeline=)`, and the marks of its stages."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakSet

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation

from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError
from pypto_ir.dialects.locations import refuse
from pypto_ir.dialects.system.control import SectionOp

_Function = TypeVar("_Function", bound=Callable[..., Any])
_STAGES: WeakSet[Callable[..., Any]] = WeakSet()


@dataclass(frozen=True)
class PipelineConfig:
    preload: int | Sequence[int] = 2
    """How many trips a stage runs behind its core's previous one; 0 is serial. A list has one for each loop."""
    sync_only: bool = False
    """If true, the stages get their signals but stay serial, as with `preload=0`."""

    def __post_init__(self) -> None:
        for count in self.preload if isinstance(self.preload, list | tuple) else (self.preload,):
            if type(count) is not int:
                raise KernelTypeError(f"preload={self.preload!r} is not a count; pass an int, or one for each loop")
            if count < 0:
                raise KernelValueError(f"preload={count} is negative; pass 0 for a serial loop, or more")

    def settings(self) -> dict[str, int | tuple[int, ...]]:
        """Return the kernel's settings that stand for this."""
        if isinstance(self.preload, int):
            return {"preload": 0 if self.sync_only else self.preload}
        return {"preloads": tuple(0 if self.sync_only else count for count in self.preload)}


def stage(function: _Function) -> _Function:
    """Mark a function as a pipeline stage. Without `jit(pipeline=)`, it is an ordinary inlined function."""
    if not inspect.isfunction(plain := inspect.unwrap(function)):
        raise KernelTypeError("pl.pipeline.stage takes a function; put it above a `def`")
    _STAGES.add(plain)
    return function


def is_stage(function: Callable[..., Any]) -> bool:
    return function in _STAGES


def mark_stages(kernel: Operation, stages: Mapping[Block, str]) -> None:
    """Name the sections that call stages. `stages` may also have blocks of code that was rolled back."""
    for op in kernel.walk():
        for name in (stages[region.block] for region in op.regions if region.block in stages):
            if not isinstance(op, SectionOp):
                cause = f"the stage `{name}` is outside a `for` loop, or under a run-time condition"
                raise refuse(op, f"{cause}; call it in a section that is directly in the loop")
            op.stage = StringAttr(name)
