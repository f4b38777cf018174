"""The scalar unit: it runs a core's program, compiled to Python, and issues instructions to the lanes."""
