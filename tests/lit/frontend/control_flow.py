# RUN: pypto-opt %s | filecheck %s
# RUN: pypto-opt %s --print-debuginfo | filecheck %s --check-prefix=WHERE

import pypto_ir.language as pl

CHECKED = False


def first_above(values, limit):
    for i in pl.range(values.shape[0]):
        if values[i] > limit:
            return i
    return -1


@pl.jit
def search(values: pl.Tensor[[pl.DYNAMIC], pl.DT_INT32], limit: pl.DT_INT32):
    with pl.section_vector():
        if CHECKED:
            this_is_never_translated()
        steps = 0
        while first_above(values, limit) >= 0:
            scratch = limit + 2
            limit = pl.astype(scratch, pl.DT_INT64)
            steps += 1
        values[0] = steps if steps > 0 else limit


# A loop carries only what is read again; an early return leaves a scope.
# CHECK:      system.kernel @search({{.*}}) kind = vector
# CHECK:        system.section vector {
# CHECK-NEXT:     %{{.*}}, %{{.*}} = system.loop carry(%{{limit.*}} = %limit, %{{steps.*}} = %c0) {
# CHECK-NEXT:       = system.scope -> (index) {
# CHECK-NEXT:         system.for %i = %c0 to %{{.*}} step %c1 {
# CHECK-NEXT:           tile.getval %values, %i
# CHECK:                  system.leave %i
# CHECK:              system.yield %c-1
# CHECK:              system.break
# CHECK:          arith.select
# CHECK-NEXT:     tile.setval %values, 0,

# WHERE: tile.getval {{.*}} loc(callsite("{{.*}}control_flow.py":11:9 at "{{.*}}control_flow.py":22:15))
