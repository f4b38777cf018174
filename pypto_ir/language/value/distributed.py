"""Windows, signals, remote access and collectives: what scripts import as `pypto.language.distributed`."""

from typing import Any

from pypto_ir.dialects.system.ranks import NotifyMode as NotifyOp
from pypto_ir.dialects.system.ranks import Reduction as ReduceOp
from pypto_ir.dialects.system.ranks import WaitCmp
from pypto_ir.frontend.value.terms import AtomicType, DistributedTensor
from pypto_ir.language.value.names import Namespace

system, tensor, tile, _OPS = (Namespace(title, "pld.") for title in ("pld.system", "pld.tensor", "pld.tile", "pld"))

__all__ = ["AtomicType", "DistributedTensor", "NotifyOp", "ReduceOp", "WaitCmp", "system", "tensor", "tile"]


def __getattr__(name: str) -> Any:
    return getattr(_OPS, name)


def __dir__() -> list[str]:
    return sorted({*__all__, *dir(_OPS)})
