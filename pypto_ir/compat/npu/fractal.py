"""Tensors in the device's NZ format. torch's ops see the logical elements, and a kernel sees the fractals."""

from __future__ import annotations

from typing import Any

import torch

_ROWS, _ROW_BYTES = 16, 32


class FractalStorage:
    """The `device_storage` of a contiguous tensor: each matrix in strips 32 bytes wide, padded to whole fractals."""

    def __init__(self, tensor: Any) -> None:
        rows, width = _as_bytes(tensor).shape[1:]
        self._padded = (-(-rows // _ROWS) * _ROWS, -(-width // _ROW_BYTES) * _ROW_BYTES)
        shape = (len(_as_bytes(tensor)), self._padded[1] // _ROW_BYTES, self._padded[0], _ROW_BYTES)
        self._strips = torch.zeros(shape, dtype=torch.uint8, device="cpu")

    def pack(self, tensor: Any) -> Any:
        """Return the bytes that a launch works on."""
        matrices, padded = _as_bytes(tensor), self._matrices()
        padded[:, : matrices.shape[1], : matrices.shape[2]] = matrices
        return self._strips.copy_(padded.unflatten(2, (-1, _ROW_BYTES)).transpose(1, 2))

    def unpack(self, tensor: Any) -> None:
        """Copy what the launch wrote back into the tensor."""
        matrices = _as_bytes(tensor)
        matrices.copy_(self._matrices()[:, : matrices.shape[1], : matrices.shape[2]])

    def _matrices(self) -> Any:
        return self._strips.transpose(1, 2).clone(memory_format=torch.contiguous_format).view(-1, *self._padded)


def _as_bytes(tensor: Any) -> Any:
    with torch._C.DisableTorchFunctionSubclass():
        return tensor.detach().view(-1, *tensor.shape[-2:]).view(torch.uint8)
