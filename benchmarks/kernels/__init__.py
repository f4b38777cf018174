"""The kernels of `plain_loops.py`. Each module defines a `CASE`."""
