# RUN: pypto-opt %s | filecheck %s

import pypto_ir.language as pl


@pl.jit
def counters(out: pl.Tensor[[64], pl.DT_INT64]):
    place = 0
    for _ in pl.range(4):
        with pl.section_vector():
            place += 8
    out[place] = 1


# `place` differs by core, so the store outside the sections is translated once for each kind.
@pl.jit
def hybrid(out: pl.Tensor[[64], pl.DT_INT64]):
    with pl.section_cube():
        place = 0
    with pl.section_vector():
        place = 8 + 8 * pl.get_subblock_idx()
    out[place] = 1


# CHECK:      system.kernel @counters({{.*}}) kind = vector
# CHECK:        %[[TOTAL:.*]] = system.for %_ = %c0 to %c4 step %c1 carry(%{{.*}} = %c0) {
# CHECK-NEXT:     %[[NEXT:.*]] = system.section vector -> (index) {
# CHECK:          system.yield %[[NEXT]]
# CHECK-NEXT:   }
# CHECK-NEXT:   tile.setval %out, %[[TOTAL]], %c1

# CHECK:      system.kernel @hybrid({{.*}}) kind = hybrid
# CHECK:        %[[PLACE:.*]] = system.section vector -> (index) {
# CHECK:        system.section cube {
# CHECK-NEXT:     tile.setval %out, 0, %c1
# CHECK-NEXT:   }
# CHECK-NEXT:   system.section vector {
# CHECK-NEXT:     tile.setval %out, %[[PLACE]], %c1
