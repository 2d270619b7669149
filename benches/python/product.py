"""A partner that multiplies 1,024-square matrices, with Triton in half precision or with SGEMM.

For each eight bytes that it reads, it echoes them, multiplies once, checks the result, and writes
the nanoseconds that passed and those of CPU time.
"""

import os
import struct
import sys
import time

import numpy as np
import triton
import triton.language as tl

import offlane_triton

SIZE, TILE, DEPTH = 1024, 128, 32


@triton.jit
def multiply(a, b, c, n, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    k = tl.arange(0, DEPTH)
    left, right = a + rows[:, None] * n + k[None, :], b + k[:, None] * n + columns[None, :]
    sums = tl.zeros((TILE, TILE), tl.float32)
    for _ in range(0, n, DEPTH):
        sums = tl.dot(tl.load(left), tl.load(right), sums)
        left += DEPTH
        right += DEPTH * n
    tl.store(c + rows[:, None] * n + columns[None, :], sums.to(tl.float16))


def with_triton(a, b, c):
    multiply[SIZE // TILE, SIZE // TILE](*map(offlane_triton.array, (a, b, c)), SIZE, TILE, DEPTH)


def main(contestant):
    # Small integers make every sum exact in either precision.
    a, b = np.random.default_rng(0).integers(-2, 3, (2, SIZE, SIZE)).astype("d")
    expected = a @ b
    if contestant == "triton":
        offlane_triton.activate()
        product, precision = with_triton, "e"
    else:
        blas = np.show_config("dicts")["Build Dependencies"]["blas"]["name"]
        assert "openblas" in blas, f"NumPy uses {blas}"
        product, precision = np.matmul, "f"
    a, b = a.astype(precision), b.astype(precision)
    while request := os.read(0, 8):
        os.write(1, request)
        c = np.ones_like(a)
        start = time.perf_counter_ns(), time.process_time_ns()
        product(a, b, c)
        times = time.perf_counter_ns() - start[0], time.process_time_ns() - start[1]
        assert np.array_equal(c, expected), f"{contestant} gets the product wrong"
        os.write(1, struct.pack("dd", *times))


if __name__ == "__main__":
    main(sys.argv[1])
