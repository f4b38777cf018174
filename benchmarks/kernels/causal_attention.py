"""Flash attention in which each query sees only the keys up to its own."""

from kernels.flash_attention import case

CASE = case(causal=True)
