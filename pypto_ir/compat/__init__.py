"""Upstream's module names, resolved to ours, and `torch.npu` on the CPU."""

from pypto_ir.compat.imports import install

__all__ = ["install"]
