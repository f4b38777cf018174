"""The module `torch_npu.profiler`, which imports but measures nothing."""

from typing import NoReturn

from pypto_ir.compat.missing import missing


def __getattr__(name: str) -> NoReturn:
    raise missing("torch_npu.profiler", name, "read the modelled cycles from the launch's report")
