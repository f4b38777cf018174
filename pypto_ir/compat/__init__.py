"""Lets scripts written for the device run here: it provides upstream's modules, and `torch.npu` on the CPU."""

from pypto_ir.compat.imports import install

__all__ = ["install"]
