"""Mutated IR and kernels. Whatever they hold, the outcome must be a result or an error that names a line.

The test suite runs a few seeds. For more, from the `tests` folder: `python -m support.fuzzing --seconds 600`.
"""
