"""Race detection by happens-before: what is found depends on the kernel's synchronisation, not on its timing.

`sim.engine.history` finds the accesses that nothing orders. This package classifies them and words the findings.
"""
