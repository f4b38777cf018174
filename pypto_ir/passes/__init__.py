"""The passes from a kernel to its machine program."""
