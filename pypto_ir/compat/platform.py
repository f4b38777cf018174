"""The module `pypto_pro.runtime.platform`: the modelled chip, under the current options."""

from dataclasses import dataclass

from pypto_ir.settings import current_settings
from pypto_ir.target import TARGETS

# For each target: upstream's name for the architecture, its SoC version, and the device's name.
_NAMES = {"ascend950": ("a5", "DAV_3510", "Ascend950 (simulated)")}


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
    vector_cores = settings.cores * TARGETS[settings.arch].vector_cores_per_block
    return PlatformInfo(*_NAMES[settings.arch], settings.cores, settings.cores, vector_cores)
