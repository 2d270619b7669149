"""Triton's kernels with the tensors of a CPU torch."""

import pytest
import torch
import triton
import triton.language as tl

import offlane_triton

offlane_triton.activate()


@triton.jit
def matmul(a, b, c, n, row_stride, column_stride, BLOCK: tl.constexpr):
    k = tl.arange(0, BLOCK)
    rows, columns = tl.program_id(0) * BLOCK + k[:, None], tl.program_id(1) * BLOCK + k[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, n, BLOCK):
        left = tl.load(a + rows * n + start + k[None, :])
        right = tl.load(b + (start + k[:, None]) * row_stride + columns * column_stride)
        # On a gfx942, floats would otherwise be cut to the 19 bits of TF32.
        total += tl.dot(left, right, input_precision="ieee")
    tl.store(c + rows * n + columns, total)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_product_with_a_view_of_the_same_tensor(dtype):
    device = triton.runtime.driver.active.get_active_torch_device()
    a, c = torch.randn(96, 64, dtype=dtype, device=device)[32:], torch.empty(64, 64, device=device)
    matmul[(2, 2)](a, a.T, c, 64, *a.T.stride(), BLOCK=32)
    torch.testing.assert_close(c, a.float() @ a.float().T, atol=1e-3, rtol=1e-3)


def test_a_reinterpreted_tensor():
    a, c = torch.randn(32, 32).half(), torch.empty(32, 32)
    bits = triton.reinterpret(a.view(torch.int16), tl.float16)
    matmul[(1, 1)](bits, a, c, 32, *a.stride(), BLOCK=32)
    torch.testing.assert_close(c, a.float() @ a.float(), atol=1e-3, rtol=1e-3)
