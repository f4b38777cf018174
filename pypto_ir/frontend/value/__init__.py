"""The value-style language, `pypto.language`: tiles are values, and nobody writes addresses or sync."""
