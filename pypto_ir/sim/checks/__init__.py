"""Race detection by happens-before: what is found depends on the kernel's synchronisation, not on its timing."""

from pypto_ir.sim.checks.agent import Agent, Footprint
from pypto_ir.sim.checks.checker import Checker, NullChecker, checker_class
from pypto_ir.sim.checks.clocks import Clock, Stamp

__all__ = ["Agent", "Checker", "Clock", "Footprint", "NullChecker", "Stamp", "checker_class"]
