import numpy as np
import pytest


@pytest.fixture
def rng():
    with np.errstate(all="ignore"):
        yield np.random.default_rng(0)
