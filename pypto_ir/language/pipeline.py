"""`pl.pipeline`. These let a file that uses the stage transform load; launching such a kernel is refused."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PipelineConfig:
    preload: int | Sequence[int] = 2
    sync_only: bool = False


def stage(function: Callable[..., Any]) -> Callable[..., Any]:
    """Without `jit(pipeline=)`, a stage is an ordinary inlined function."""
    return function
