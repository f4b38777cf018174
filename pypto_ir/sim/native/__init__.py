"""Native code, chiefly for vector functions. Importing any module of this package loads llvmlite.

`emitter` turns a `vf.func` into LLVM IR, with one module of `ops` for each family of register ops; `jit` compiles
that, and `function` runs it on a core's UB. `halves` uses the same `jit` to read the factors of matmuls.
"""
