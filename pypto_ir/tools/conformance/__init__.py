"""Checks the examples in a checkout of the language's documentation: `python -m pypto_ir.tools.conformance`."""
