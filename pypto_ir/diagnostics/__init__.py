"""Diagnostics for users: findings, the error that carries them, warnings and remarks."""

from pypto_ir.diagnostics.findings import Finding, KernelError, SourceLocation, Topic, invalid
from pypto_ir.diagnostics.reporting import collect_remarks, collect_warnings, remark, warn

__all__ = [
    "Finding",
    "KernelError",
    "SourceLocation",
    "Topic",
    "collect_remarks",
    "collect_warnings",
    "invalid",
    "remark",
    "warn",
]
