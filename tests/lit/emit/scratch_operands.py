# RUN: pypto-opt %s -t pto-isa --arch a2a3 | filecheck %s

import pypto_ir.language as pl

Matrix = pl.Tensor[[16, 16], pl.DT_FP32]


def tile(dtype=pl.DT_FP32):
    return pl.make_tile(pl.TileType(shape=[16, 16], dtype=dtype))


# The transpose needs its scratch tile. A gather of 32-bit data leaves it alone, so the indices stand in.
# CHECK: TTRANS(flipped, source, spare);
# CHECK: TGATHER(chosen, flipped, places, places);
@pl.jit(auto_sync=True)
def flip(x: Matrix, at: pl.Tensor[[16, 16], pl.DT_INT32]):
    with pl.section_vector():
        source = tile()
        flipped = tile()
        spare = tile()
        chosen = tile()
        places = tile(pl.DT_INT32)
        pl.load(source, x, [0, 0])
        pl.load(places, at, [0, 0])
        pl.transpose(flipped, source, spare)
        pl.gather(chosen, flipped, places)
        pl.store(x, chosen, [0, 0])
