"""Derives the plan of an instruction by tracing its semantics on arrays whose elements are not known yet."""
