"""Translates Python ASTs to IR. `pro`, `vector` and `value` add their languages to the shared translator."""
