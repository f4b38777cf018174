"""Helpers that launch IR directly, without the Python front end."""

import numpy as np

from pypto_ir.diagnostics import KernelError
from pypto_ir.sim.arguments import HostArray
from pypto_ir.sim.report import record_launches


def host_array(array):
    return HostArray(array.reshape(-1).view(np.uint8), array.shape)


def report_of(launch):
    """Return the report of the one launch that `launch` makes, which must fail exactly when a finding is an error."""
    failed = False
    with record_launches() as reports:
        try:
            launch()
        except KernelError:
            failed = True
    (report,) = reports
    assert failed == any(finding.severity == "error" for finding in report.findings)
    return report
