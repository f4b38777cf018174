"""The sync between ranks, which is rare enough to stay in Python. `sim.engine` has that within one device."""
