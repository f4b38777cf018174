"""The module `torch.npu`. A launch finishes before it returns, so there is never anything to wait for."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from pypto_ir.compat.missing import missing
from pypto_ir.compat.platform import get_platform_info
from pypto_ir.diagnostics.misuse import KernelValueError, UnsupportedError
from pypto_ir.frontend.signature import is_integer
from pypto_ir.language.core_limits import NO_LIMIT, CoreLimit, take_limits_from


def is_available() -> bool:
    return True


def device_count() -> int:
    """Count devices up to the current one. All indices name one device, so any TILE_FWK_DEVICE_ID works."""
    return _current.index + 1


def current_device() -> int:
    return _current.index


def set_device(device: Any) -> None:
    _current.index = device_index(device)


def device_index(device: Any) -> int:
    """Return the index in 0, "npu:0" or torch.device("npu", 0). None and "npu" mean the current device."""
    if device is None:
        return _current.index
    try:
        named = torch.device("npu", device) if isinstance(device, int) else torch.device(device)
    except (RuntimeError, TypeError):
        named = None
    if named is None or named.type != "npu":
        raise KernelValueError(f'{device!r} is not an NPU; give an index, or a name such as "npu:0"')
    return _current.index if named.index is None else int(named.index)


@contextmanager
def device(device: Any) -> Iterator[None]:
    previous = current_device()
    set_device(device)
    try:
        yield
    finally:
        set_device(previous)


@dataclass(frozen=True)
class DeviceProperties:
    name: str
    cube_core_num: int
    vector_core_num: int
    multi_processor_count: int


def get_device_properties(device: Any = None) -> DeviceProperties:
    chip = get_platform_info()
    return DeviceProperties(chip.device_name, chip.cube_core_num, chip.vector_core_num, chip.vector_core_num)


def get_device_name(device: Any = None) -> str:
    return get_platform_info().device_name


class Event:
    """A timing event. `elapsed_time` is the host's time; a launch's report has the modelled cycles."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        self._seconds: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        if self._seconds is None or end_event._seconds is None:
            raise KernelValueError("an event has no time until it is recorded; call record() on both events first")
        return (end_event._seconds - self._seconds) * 1000

    def query(self) -> bool:
        return True

    def wait(self, stream: Stream | None = None) -> None:
        pass

    def synchronize(self) -> None:
        pass


class Stream:
    npu_stream = 0
    """The raw handle."""
    core_limit = NO_LIMIT

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.device, self.priority = torch.device("npu", device_index(device)), priority

    def __enter__(self) -> Stream:
        _streams.set((*_streams.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _streams.set(_streams.get()[:-1])

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return True

    def wait_event(self, event: Event) -> None:
        pass

    def wait_stream(self, stream: Stream) -> None:
        pass

    def synchronize(self) -> None:
        pass


@dataclass
class _Current:
    index: int = 0
    default_stream: Stream | None = None
    core_limit: CoreLimit = NO_LIMIT


_current = _Current()
_streams: ContextVar[tuple[Stream, ...]] = ContextVar("streams", default=())
"""The streams that this thread or task has entered. The last is the current one."""


def default_stream(device: Any = None) -> Stream:
    _current.default_stream = _current.default_stream or Stream(device)
    return _current.default_stream


def current_stream(device: Any = None) -> Stream:
    return _streams.get()[-1] if _streams.get() else default_stream(device)


def set_stream(stream: Stream) -> None:
    _streams.set((*_streams.get()[:-1], stream))


def stream(stream: Stream | None) -> Stream:
    return stream or current_stream()


def _limit(cube_num: Any, vector_num: Any) -> CoreLimit:
    for name, count in ("cube_num", cube_num), ("vector_num", vector_num):
        if not is_integer(count) or (int(count) < 1 and count != -1):
            raise KernelValueError(f"{name}={count!r} is not a number of cores; give a positive int, or -1 to keep it")
    return CoreLimit(*(None if count == -1 else int(count) for count in (cube_num, vector_num)))


def _given_stream(stream: Any) -> Stream:
    if not isinstance(stream, Stream | None):
        raise KernelValueError(f"{stream!r} is not a stream; pass a torch.npu.Stream")
    return stream or current_stream()


def _cores_within(limit: CoreLimit) -> dict[str, int]:
    chip = get_platform_info()
    cube, vector = chip.cube_core_num, chip.vector_core_num
    return {"cube_core_num": min(limit.cube or cube, cube), "vector_core_num": min(limit.vector or vector, vector)}


def _launch_limit(stream: object) -> CoreLimit:
    """Return the core limit of a launch on this stream. A raw handle stands for the current stream."""
    return (stream if isinstance(stream, Stream) else current_stream()).core_limit.over(_current.core_limit)


def set_device_limit(device: Any, cube_num: int = -1, vector_num: int = -1) -> None:
    device_index(device)
    _current.core_limit = _limit(cube_num, vector_num).over(_current.core_limit)


def get_device_limit(device: Any) -> dict[str, int]:
    device_index(device)
    return _cores_within(_current.core_limit)


def set_stream_limit(stream: Stream, cube_num: int = -1, vector_num: int = -1) -> None:
    stream = _given_stream(stream)
    stream.core_limit = _limit(cube_num, vector_num).over(stream.core_limit)


def get_stream_limit(stream: Stream) -> dict[str, int]:
    return _cores_within(_launch_limit(_given_stream(stream)))


def reset_stream_limit(stream: Stream) -> None:
    _given_stream(stream).core_limit = NO_LIMIT


@contextmanager
def _limit_core_num(cube_num: int, vector_num: int, /, stream: Stream | None = None) -> Iterator[None]:
    stream = _given_stream(stream)
    previous = stream.core_limit
    set_stream_limit(stream, cube_num, vector_num)
    try:
        yield
    finally:
        stream.core_limit = previous


npugraph_ex = SimpleNamespace(scope=SimpleNamespace(limit_core_num=_limit_core_num))
take_limits_from(_launch_limit)


def manual_seed(seed: int) -> None:
    """Seed the host's generator, from which the device draws too."""
    torch.default_generator.manual_seed(int(seed))


def get_rng_state(device: Any = None) -> Any:
    return torch.get_rng_state()


def set_rng_state(state: Any, device: Any = None) -> None:
    torch.set_rng_state(state)


def get_amp_supported_dtype() -> NoReturn:
    """Refuse `torch.autocast("npu")`, which calls this on entry."""
    raise UnsupportedError("autocast on the NPU is not supported; convert the tensors with .half() or .bfloat16()")


def _is_in_bad_fork() -> bool:
    """Answer the check that torch makes before it seeds a device."""
    return False


def _nothing_to_do(*_: Any, **__: Any) -> None:
    pass


class config:
    """Holds options for the device's own operators. They have no effect, as torch's CPU operators run instead."""

    allow_internal_format = False


manual_seed_all = manual_seed
is_initialized = is_bf16_supported = is_available
synchronize = init = empty_cache = set_compile_mode = set_option = _nothing_to_do


def __getattr__(name: str) -> NoReturn:
    raise missing("torch.npu", name, "leave it out when the script runs on the simulator")
