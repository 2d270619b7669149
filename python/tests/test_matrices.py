"""Products in the formats of matrix cores. Small integers make every result exact."""

import numpy as np
import pytest
import triton
import triton.language as tl

from offlane_triton import array

SIZE, DEPTH = 32, 128
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@triton.jit
def convert(source, target, n: tl.constexpr):
    i = tl.arange(0, n)
    tl.store(target + i, tl.load(source + i).to(target.dtype.element_ty))


@triton.jit
def multiply(a, b, c, SIZE: tl.constexpr, DEPTH: tl.constexpr):
    i, k = tl.arange(0, SIZE), tl.arange(0, DEPTH)
    product = tl.dot(
        tl.load(a + i[:, None] * DEPTH + k[None, :]), tl.load(b + k[:, None] * SIZE + i[None, :])
    )
    tl.store(c + i[:, None] * SIZE + i[None, :], product.to(tl.float32))


@triton.jit
def multiply_scaled(a, a_scales, b, b_scales, c, SIZE: tl.constexpr, DEPTH: tl.constexpr):
    i, k, pairs, blocks = (
        tl.arange(0, SIZE),
        tl.arange(0, DEPTH),
        tl.arange(0, DEPTH // 2),
        tl.arange(0, DEPTH // 32),
    )
    x, y = (
        tl.load(a + i[:, None] * (DEPTH // 2) + pairs[None, :]),
        tl.load(b + k[:, None] * SIZE + i[None, :]),
    )
    at = i[:, None] * (DEPTH // 32) + blocks[None, :]
    product = tl.dot_scaled(x, tl.load(a_scales + at), "e2m1", y, tl.load(b_scales + at), "e5m2")
    tl.store(c + i[:, None] * SIZE + i[None, :], product)


def architecture():
    return triton.runtime.driver.active.get_current_target().arch


def in_format(values, dtype):
    converted = triton.reinterpret(
        array(np.zeros(values.size * dtype.primitive_bitwidth // 8, "B")), dtype
    )
    convert[(1,)](array(values.astype("f")), converted, values.size)
    return converted


@pytest.mark.parametrize("name", ["fp16", "bf16", "int8", "fp8"])
def test_a_product_is_exact(name):
    dtype = tl.dtype(
        {"fp8": "fp8e4b8" if architecture() == "gfx942" else "fp8e4nv"}.get(name, name)
    )
    random = np.random.default_rng(0)
    a, b = random.integers(-7, 8, (SIZE, DEPTH)), random.integers(-7, 8, (DEPTH, SIZE))
    c = array(np.zeros((SIZE, SIZE), "f"))
    multiply[(1,)](in_format(a, dtype), in_format(b, dtype), c, SIZE, DEPTH)
    assert np.array_equal(c, a @ b)


def test_a_scaled_product_of_two_formats_is_exact():
    random = np.random.default_rng(0)
    a, b = random.integers(0, 16, (SIZE, DEPTH), "B"), random.integers(-4, 5, (DEPTH, SIZE))
    a_scales, b_scales = random.integers(126, 129, (2, SIZE, DEPTH // 32), "B")
    # E5M2 is the upper byte of a half.
    b_bytes = (b.astype("e").view("H") >> 8).astype("B")
    c = array(np.zeros((SIZE, SIZE), "f"))
    operands = a[:, ::2] | a[:, 1::2] << 4, a_scales, b_bytes, b_scales
    multiply_scaled[(1,)](*map(array, operands), c, SIZE, DEPTH)
    a_factors, b_factors = (np.repeat(2.0 ** (it - 127.0), 32, 1) for it in (a_scales, b_scales))
    assert np.array_equal(c, (E2M1[a] * a_factors) @ (b * b_factors.T))
