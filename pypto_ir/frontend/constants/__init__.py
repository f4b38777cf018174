"""Lets Python compute a kernel's constants, within limits. Most kernels never need it, so import it late."""
