"""The modelled machine, which executes `interp` programs."""
