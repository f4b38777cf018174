"""The K greatest values of each row, and where they are.

Each chunk of a row is sorted in runs of 32, the runs are merged, and the result is merged into the best so far.
"""

import numpy as np
import pypto_pro.language as pl

K, CHUNK = 16, 512
RECORD = 2  # the fp32 columns that a value and its index take


def row_tiles(cols, dtype, address, mutex_ids):
    kind = pl.TileType(shape=[1, cols], dtype=dtype, target_memory=pl.MemorySpace.Vec, valid_shape=[-1, -1])
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=mutex_ids)


@pl.jit(auto_mutex=True)
def top_k(
    x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32],
    columns: pl.Tensor[[1, pl.DYNAMIC], pl.DT_UINT32],
    values: pl.Tensor[[pl.DYNAMIC, K], pl.DT_FP32],
    places: pl.Tensor[[pl.DYNAMIC, K], pl.DT_UINT32],
):
    chunks = row_tiles(CHUNK, pl.DT_FP32, 0x0000, [0, 1])
    numbers = row_tiles(CHUNK, pl.DT_UINT32, 0x1000, [2, 3])
    records = row_tiles(CHUNK * RECORD, pl.DT_FP32, 0x2000, [4, 5])
    leaders = row_tiles(K * RECORD, pl.DT_FP32, 0x4000, [6, 7])
    scratch = row_tiles((CHUNK + K) * RECORD, pl.DT_FP32, 0x5000, [8])
    best_values = row_tiles(K, pl.DT_FP32, 0x7000, [9, 10])
    best_places = row_tiles(K, pl.DT_UINT32, 0x7100, [11, 12])
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            for start in pl.range(0, x.shape[1], CHUNK):
                count = pl.min(CHUNK, x.shape[1] - start)
                chunk, number = chunks.next(), numbers.next()
                pl.set_validshape(chunk, [1, count])
                pl.set_validshape(number, [1, count])
                pl.load(chunk, x, [row, start])
                pl.load(number, columns, [0, start])
                runs, merged = records[0], records[1]
                if count < CHUNK:
                    pl.expands(runs, -np.inf)  # the runs that a short chunk leaves out lose every comparison
                pl.sort32(runs, chunk, number, scratch.current())
                pl.mrgsort(merged, runs, block_len=32 * RECORD)
                pl.mrgsort(runs, merged, block_len=128 * RECORD)
                so_far = leaders.current()
                if start == 0:
                    pl.expands(so_far, -np.inf)
                pl.mrgsort2(so_far, runs, leaders.next(), scratch.current())
            pl.gathermask(best_values.next(), leaders.current(), pattern_mode=1)
            pl.gathermask(best_places.next(), leaders.current(), pattern_mode=2)
            pl.store(values, best_values.current(), [row, 0])
            pl.store(places, best_places.current(), [row, 0])


rng = np.random.default_rng(0)
for rows, cols, blocks in ((1, K, 1), (5, 512, 2), (7, 1301, 3)):
    x = rng.integers(-300, 300, (rows, cols)).astype(np.float32)  # with ties, which the lower column wins
    values, places = np.zeros((rows, K), np.float32), np.zeros((rows, K), np.uint32)
    top_k[None, blocks](x, np.arange(cols, dtype=np.uint32)[None], values, places)
    expected = np.argsort(-x, axis=1, kind="stable")[:, :K]
    np.testing.assert_array_equal(places, expected)
    np.testing.assert_array_equal(values, np.take_along_axis(x, expected, axis=1))
print("OK")
