"""The simulator's bookkeeping: scalar programs, queues, sync, clocks, access histories, time and data steps.

Every module here is written in the subset of `sim.llvm.subset` and runs as machine code. It knows no ops: it executes
the plans that `sim.plans` derives, and calls Python for an instruction without a plan and to word a finding.
"""

from pypto_ir.sim.llvm.library import Library

library = Library(__name__)
export, export_without_gil = library.export, library.export_without_gil
