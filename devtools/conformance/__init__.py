"""Checks the examples in a checkout of the language's documentation: `python -m devtools.conformance`."""
