"""The options of `jit(pipeline=)`, and the stages and signals that the translation records for it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

from xdsl.ir import Block, Operation

from pypto_ir.diagnostics.misuse import KernelTypeError, KernelValueError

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


def stage(function: _Function) -> _Function:
    """Mark a function as a pipeline stage. Without `jit(pipeline=)`, it is an ordinary inlined function."""
    if not inspect.isfunction(plain := inspect.unwrap(function)):
        raise KernelTypeError("pl.pipeline.stage takes a function; put it above a `def`")
    _STAGES.add(plain)
    return function


def is_stage(function: Callable[..., Any]) -> bool:
    return function in _STAGES


class SignalIds(NamedTuple):
    forward: tuple[int, ...]
    backward: tuple[int, ...]


@dataclass
class StageMarks:
    """The stages and shared groups that the translation found. Some may be in code that was rolled back."""

    config: PipelineConfig
    stages: dict[Block, str] = field(default_factory=dict)
    """The body of each section that calls a stage, and the stage's name."""
    shared: dict[Operation, SignalIds] = field(default_factory=dict)
    """The groups that have `fwd_ids` or `bwd_ids`."""
