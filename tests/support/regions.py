"""The bytes of strided regions, listed the slow way, as a model for the simulator's geometry."""

import numpy as np

from pypto_ir.sim.memory import Region


def addresses(region):
    found = region.start + np.arange(region.run)
    for count, stride in region.steps:
        found = np.add.outer(np.arange(count) * stride, found)
    return set(found.ravel().tolist())


def random_region(rng, size):
    while True:
        steps = [(rng.randint(1, 5), rng.choice([3, 8, 16, 16, 24, 64, -16])) for _ in range(rng.choice([0, 1, 1, 2]))]
        region = Region.of(rng.randrange(size), rng.choice([1, 2, 4, 4, 7, 12, 32]), steps)
        if region.start >= 0 and region.stop <= size:
            return region
