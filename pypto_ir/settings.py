"""The options that `pypto-run` takes on its command line and `pypto_ir.options` takes in a script."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from pypto_ir.scoped import Scoped
from pypto_ir.target import TARGETS, Target

MAX_CORES = 1024
CHOICES = {
    "sync": ("keep", "complete", "replace"),
    "checks": ("default", "warn", "strict", "off"),
    "arch": tuple(TARGETS),
    "fill": ("zero", "poison"),
}


@dataclass(frozen=True)
class Settings:
    sync: str = "keep"
    checks: str = "default"
    arch: str = "ascend950"
    cores: int | None = None
    """The number of cube cores, or None for as many as the target has."""
    fill: str = "poison"
    budget: int = 10_000_000
    """How many loop trips the cores of one launch may make in all, before it counts as never ending."""
    threads: int | None = None
    """How many host threads move data. None for one on each processor, up to eight."""
    profile: bool = False

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name}={getattr(self, name)!r} is not valid; use one of {', '.join(choices)}")
        for name in ("budget", *(name for name in ("cores", "threads") if getattr(self, name) is not None)):
            if type(getattr(self, name)) is not int or getattr(self, name) < 1:
                raise ValueError(f"{name}={getattr(self, name)!r} is not valid; use a positive integer")
        if (self.cores or 0) > MAX_CORES:
            raise ValueError(f"cores={self.cores!r} is over the limit; use at most {MAX_CORES}")
        if type(self.profile) is not bool:
            raise ValueError(f"profile={self.profile!r} is not valid; use True or False")

    def blocks_of(self, target: Target) -> int:
        return self.cores or target.blocks


_settings = Scoped("settings", Settings())


def current_settings() -> Settings:
    return _settings.get()


def changed_settings(**changes: Any) -> AbstractContextManager[Settings]:
    return _settings.set(replace(current_settings(), **changes))
