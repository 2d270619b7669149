"""tinygrad on HIP and on ROCm's OpenCL, against NumPy."""

import numpy as np
import pytest
from tinygrad import Tensor

MATRIX = np.random.default_rng(0).random((67, 67), "f") - 0.5

pytestmark = pytest.mark.parametrize("device", ["HIP", "CL"])


def test_layer(device):
    a = Tensor(MATRIX, device=device)
    expected = np.maximum(MATRIX @ MATRIX, 0).sum(0)
    assert np.allclose((a @ a).relu().sum(0).numpy(), expected, rtol=1e-4)


def test_softmax(device):
    expected = np.exp(MATRIX) / np.exp(MATRIX).sum(1, keepdims=True)
    assert np.allclose(Tensor(MATRIX, device=device).softmax(1).numpy(), expected, rtol=1e-4)
