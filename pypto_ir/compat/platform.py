"""The module `pypto_pro.runtime.platform`: the modelled chip, under the current options."""

from dataclasses import dataclass

from pypto_ir.settings import current_settings
from pypto_ir.target import TARGETS


@dataclass(frozen=True)
class PlatformInfo:
    arch: str
    soc_version: str
    device_name: str
    core_num: int
    cube_core_num: int
    vector_core_num: int


def get_platform_info() -> PlatformInfo:
    settings = current_settings()
    target = TARGETS[settings.arch]
    blocks = settings.blocks_of(target)
    return PlatformInfo(*target.chipset, blocks, blocks, blocks * target.vector_cores_per_block)
