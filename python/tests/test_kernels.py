"""Correct kernels against NumPy, and the ways in which tensors can be passed to them."""

import numpy as np
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from offlane_triton import array


def random(*shape, dtype="f"):
    return array(np.random.default_rng(shape).normal(size=shape).astype(dtype))


@triton.jit
def add_one(pair, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(pair[1] + i, tl.load(pair[0] + i, mask=i < n) + 1, mask=i < n)


def test_views_of_one_array_share_its_memory():
    values = random(2000)
    expected = np.concatenate([values[:1000], values[:1000] + 1])
    add_one[(4,)]((values[:1000], values[1000:]), 1000, BLOCK=256)
    assert np.array_equal(values, expected)


def test_arrays_over_one_buffer_share_it_though_it_is_not_aligned():
    buffer = memoryview(bytearray(8016))
    first = array(np.frombuffer(buffer[4:], "f", 1003))
    second = array(np.frombuffer(buffer[16:], "f", 2000))
    add_one[(4,)]((second, first[3:]), 1000, BLOCK=256)
    assert np.array_equal(second, [1] * 1000 + [0] * 1000)


def test_an_array_may_be_read_only_or_empty():
    constant, result = array(np.frombuffer(bytes(4000), "f")), random(1000)
    add_one[(4,)]((constant, result), 1000, BLOCK=256)
    assert (result == 1).all()
    add_one[(0,)]((random(0), random(0)), 1000, BLOCK=256)


@triton.jit
def softmax(x, y, stride, n, BLOCK: tl.constexpr):
    i, row = tl.arange(0, BLOCK), tl.program_id(0) * stride
    values = tl.load(x + row + i, mask=i < n, other=-float("inf"))
    powers = tl.exp(values - tl.max(values))
    tl.store(y + row + i, powers / tl.sum(powers), mask=i < n)


def test_softmax():
    x, y = random(8, 200), array(np.zeros((8, 200), "f"))
    softmax[(8,)](x, y, x.stride(0), 200, BLOCK=256)
    assert np.allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True))


@triton.jit
def matmul(a, b, c, n, BLOCK: tl.constexpr):
    row, column = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for k in range(0, n, BLOCK):
        total += tl.dot(a.load([row, k]), b.load([k, column]))
    c.store([row, column], total)


def test_matmul_through_tensor_descriptors():
    a, b, c = random(48, 80, dtype="e"), random(80, 56, dtype="e"), random(48, 56)
    descriptors = [TensorDescriptor.from_tensor(it, [32, 32]) for it in (a, b, c)]
    matmul[(2, 2)](*descriptors, 80, BLOCK=32)
    assert np.allclose(c, a.astype("f") @ b.astype("f"), atol=1e-3)


@triton.autotune(
    [triton.Config({"BLOCK": size}) for size in (128, 256)],
    key=["n"],
    reset_to_zero=["total"],
    restore_value=["x"],
)
@triton.jit
def sum_and_double(x, total, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i, mask=i < n, other=0)
    tl.atomic_add(total, tl.sum(values))
    tl.store(x + i, 2 * values, mask=i < n)


def test_the_autotuners_trials_leave_no_trace():
    x, total = array(np.arange(1000, dtype="i")), array(np.zeros(1, "i"))
    sum_and_double[lambda meta: (triton.cdiv(1000, meta["BLOCK"]),)](x, total, 1000)
    assert total[0] == 499500
    assert np.array_equal(x, 2 * np.arange(1000))
