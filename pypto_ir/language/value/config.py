"""The configuration of a run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pypto_ir.diagnostics import remark
from pypto_ir.diagnostics.misuse import (
    KernelTypeError,
    KernelValueError,
    UnsupportedError,
    script_line,
)

ARCHITECTURES = {"a2a3sim": "a2a3", "a5sim": "ascend950"}
_HARDWARE = ("a2a3", "a5")
MAX_RANKS = 64


def remark_unused(title: str, options: dict[str, Any]) -> None:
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
        remark_unused("DistributedConfig", unused)


@dataclass(init=False)
class RunConfig:
    platform: str
    device_id: int
    distributed_config: DistributedConfig | None
    rtol: float
    atol: float
    backend_type: object
    """The device compiler's back end. Here the platform alone decides the target."""

    def __init__(
        self,
        platform: str = "a2a3sim",
        device_id: int = 0,
        *,
        distributed_config: DistributedConfig | None = None,
        rtol: float = 1e-5,
        atol: float = 1e-5,
        backend_type: object = None,
        strategy: object = None,
        **unused: Any,
    ) -> None:
        if platform not in (*ARCHITECTURES, *_HARDWARE):
            raise KernelValueError(f"platform={platform!r} is not valid; use {' or '.join(map(repr, ARCHITECTURES))}")
        if not isinstance(distributed_config, DistributedConfig | None):
            raise KernelTypeError(f"distributed_config={distributed_config!r} is not valid; pass a DistributedConfig")
        self.platform, self.device_id, self.distributed_config = platform, device_id, distributed_config
        self.rtol, self.atol, self.backend_type = rtol, atol, backend_type
        remark_unused("RunConfig", unused)


class Machine(NamedTuple):
    """What a program is compiled for."""

    platform: str
    rank_count: int


def machine_of(config: object, *, has_ranks: bool) -> Machine:
    if not isinstance(config, RunConfig | None):
        raise KernelTypeError(f"config={config!r} is not valid; pass a RunConfig")
    config = config or RunConfig()
    if config.platform not in ARCHITECTURES:
        cause = f"platform={config.platform!r} is real hardware, and pypto-ir only simulates"
        raise UnsupportedError(f"{cause}; use platform='{config.platform}sim'")
    devices = config.distributed_config if has_ranks else None
    return Machine(config.platform, len(devices.device_ids) if devices else 1)
