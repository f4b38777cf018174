# RUN: pypto-opt %s -t pto-isa | filecheck %s

import pypto_ir.language as pl


# CHECK: void u6838_kernel(
# CHECK-NEXT: __gm__ int64_t* new_v,
# CHECK-NEXT: int64_t half_v,
# CHECK-NEXT: int64_t eof,
# CHECK-NEXT: int64_t eof_1)
@pl.jit
def 核(new: pl.Tensor[[4], pl.DT_INT64], half: pl.DT_INT64, EOF: pl.DT_INT64, eof: pl.DT_INT64):
    with pl.section_vector():
        # CHECK: # */ ends in \ //
        pl.setval(new, 0, half)  # */ ends in \
        # CHECK: # a trigraph ??/ //
        pl.setval(new, 1, EOF)  # a trigraph ??/
        # CHECK: KERNEL_PRINTF("\"\303\251\?\?/\\ %4lld\n", static_cast<long long>(eof_1));
        pl.printf('"é??/\\ %4d\n', eof)
