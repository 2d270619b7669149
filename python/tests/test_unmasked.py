"""A kernel with a bug that no test of its results can find. `offlane check` must name the line."""

import numpy as np
import triton
import triton.language as tl

from offlane_triton import array


@triton.jit
def add_one(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i)  # It has no mask.
    tl.store(y + i, values + 1, mask=i < n)


def test_add_one():
    x, y = array(np.arange(1000, dtype="f")), array(np.zeros(1000, "f"))
    add_one[(4,)](x, y, 1000, BLOCK=256)
    assert np.array_equal(y, x + 1)
