"""Diagnostics for users: findings, the error that carries them, warnings and remarks."""

from pypto_ir.diagnostics.findings import Finding, KernelError, SourceLocation, Topic, invalid
from pypto_ir.diagnostics.remarks import collect_remarks, remark
from pypto_ir.diagnostics.warnings import collect_warnings, warn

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
