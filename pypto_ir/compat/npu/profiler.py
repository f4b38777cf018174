"""The module `torch_npu.profiler`. The profiled code runs as usual, and nothing is measured or written."""

from contextlib import AbstractContextManager
from enum import Enum
from functools import cache
from typing import Any, NoReturn, Self

from pypto_ir.compat.missing import missing
from pypto_ir.diagnostics import remark
from pypto_ir.diagnostics.misuse import script_line

ProfilerActivity = Enum("ProfilerActivity", "CPU NPU")
ProfilerLevel = Enum("ProfilerLevel", "Level_none Level0 Level1 Level2")
ExportType = Enum("ExportType", "Text Db")
AiCMetrics = Enum(
    "AiCMetrics",
    "AiCoreNone PipeUtilization ArithmeticUtilization Memory MemoryL0 MemoryUB MemoryAccess "
    "ResourceConflictRatio L2Cache",
)


@cache
def _say_once() -> None:
    remark("`torch_npu.profiler` records nothing here; use pypto-run --profile or --trace", script_line())


def _ignore(*_: Any, **__: Any) -> None:
    pass


class profile(AbstractContextManager["profile"]):
    def __init__(self, *_: Any, **__: Any) -> None:
        _say_once()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    start = stop = step = export_chrome_trace = add_metadata = add_metadata_json = _ignore


schedule = tensorboard_trace_handler = _ExperimentalConfig = _ignore


def __getattr__(name: str) -> NoReturn:
    raise missing("torch_npu.profiler", name, "read the modelled cycles from the launch's report")
