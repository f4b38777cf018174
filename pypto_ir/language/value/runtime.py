"""The configuration of a run, which scripts import from `pypto.runtime` and `pypto.ir`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

from pypto_ir.diagnostics import remark
from pypto_ir.diagnostics.misuse import (
    KernelTypeError,
    KernelValueError,
    MissingNameError,
    script_line,
)

ARCHITECTURES = {"a2a3sim": "a2a3", "a5sim": "ascend950"}
_HARDWARE = ("a2a3", "a5")
MAX_RANKS = 64


def _remark_unused(title: str, options: dict[str, Any]) -> None:
    if stated := [name for name, value in options.items() if value]:
        cause = f"{title}({', '.join(stated)}) steers the device's tools, and does nothing here"
        remark(f"{cause}; see the options of pypto-run", script_line())


class DistributedConfig:
    """The devices of a distributed run, one for each rank. Only their number matters, as all are alike here."""

    def __init__(self, device_ids: Sequence[int] = (0,), num_sub_workers: int = 0, **unused: Any) -> None:
        ids = list(device_ids) if isinstance(device_ids, Sequence) else []
        if not ids or not all(type(it) is int and it >= 0 for it in ids) or len(set(ids)) < len(ids):
            raise KernelValueError(f"device_ids={device_ids!r} is not valid; list distinct ids from 0, as in [0, 1]")
        if len(ids) > MAX_RANKS:
            raise KernelValueError(f"{len(ids)} devices are too many to model; list at most {MAX_RANKS}")
        self.device_ids, self.num_sub_workers = ids, num_sub_workers
        _remark_unused("DistributedConfig", {"num_sub_workers": num_sub_workers, **unused})


class RunConfig:
    def __init__(
        self,
        platform: str = "a2a3sim",
        device_id: int = 0,
        *,
        distributed_config: DistributedConfig | None = None,
        rtol: float = 1e-5,
        atol: float = 1e-5,
        **unused: Any,
    ) -> None:
        if platform not in (*ARCHITECTURES, *_HARDWARE):
            raise KernelValueError(f"platform={platform!r} is not valid; use {' or '.join(map(repr, ARCHITECTURES))}")
        if not isinstance(distributed_config, DistributedConfig | None):
            raise KernelTypeError(f"distributed_config={distributed_config!r} is not valid; pass a DistributedConfig")
        self.platform, self.device_id, self.distributed_config = platform, device_id, distributed_config
        self.rtol, self.atol = rtol, atol
        _remark_unused("RunConfig", unused)


def __getattr__(name: str) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(name)
    raise MissingNameError(f"`{name}` of the device's runtime is not supported; call the function with config=")
