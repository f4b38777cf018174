"""The worker that `prepare()` gives, and tensors that stay on its devices. Here those are in the host's memory."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, Self

from pypto_ir.diagnostics.misuse import KernelValueError


class DeviceTensor:
    def __init__(self, tensor: Any) -> None:
        self.tensor, self.shape, self.dtype = tensor, tuple(tensor.shape), tensor.dtype

    @property
    def data_ptr(self) -> int:
        return int(self.tensor.data_ptr())

    @property
    def nbytes(self) -> int:
        return int(self.tensor.nbytes)


class StackedDeviceTensor(DeviceTensor):
    """A tensor whose first axis runs over devices. Its shards become views of it."""

    def __init__(self, shards: Sequence[DeviceTensor], full_shape: Sequence[int], worker_ids: Sequence[int]) -> None:
        import torch

        super().__init__(torch.stack([shard.tensor for shard in shards]).reshape(tuple(full_shape)))
        self.shards, self.full_shape, self.worker_ids = tuple(shards), self.shape, tuple(worker_ids)
        for shard, part in zip(shards, self.tensor, strict=True):
            shard.tensor = part


class Worker:
    def __init__(self, run: Callable[..., Any]) -> None:
        self._run = run
        self._tensors: list[DeviceTensor] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._tensors.clear()

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._run(*(it.tensor if isinstance(it, DeviceTensor) else it for it in args), **keywords)

    def alloc_tensor(self, shape: Sequence[int], dtype: Any, *, init: Any = None, worker_id: int = 0) -> DeviceTensor:
        import torch

        tensor = torch.zeros(tuple(shape), dtype=dtype)
        self._tensors.append(DeviceTensor(tensor if init is None else tensor.copy_(init)))
        return self._tensors[-1]

    def alloc_stacked_tensor(self, host: Any, worker_ids: Sequence[int] | None = None) -> StackedDeviceTensor:
        shards = [self.alloc_tensor(part.shape, part.dtype, init=part) for part in host]
        return StackedDeviceTensor(shards, host.shape, worker_ids or range(len(shards)))

    def copy_from(self, host_address: int, device_address: int, nbytes: int, *, worker_id: int = 0) -> None:
        if not any(it.data_ptr <= device_address <= it.data_ptr + it.nbytes - nbytes for it in self._tensors):
            raise KernelValueError("these bytes are in no tensor of this worker; pass a data_ptr from alloc_tensor")
        ctypes.memmove(host_address, device_address, nbytes)

    def copy_stacked_from(self, stacked: StackedDeviceTensor, host: Any) -> None:
        host.copy_(stacked.tensor)

    def free_tensor(self, tensor: DeviceTensor, *, worker_id: int = 0) -> None:
        self._tensors = [it for it in self._tensors if it is not tensor]

    def free_stacked_tensor(self, stacked: StackedDeviceTensor) -> None:
        for shard in stacked.shards:
            self.free_tensor(shard)
