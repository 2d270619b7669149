"""CuPy, over hipRTC and ROCm's libraries, against NumPy."""

import cupy
import numpy as np
import pytest
from cupyx.scipy import sparse

MATRIX = np.random.default_rng(0).random((67, 67))

# Each takes NumPy or CuPy, and a matrix of that library's.
COMPUTATIONS = {
    "elementwise": lambda xp, a: xp.exp(a) * 2 + 1,
    "sum": lambda xp, a: a.sum(0),
    "cumsum": lambda xp, a: a.cumsum(),
    "fft": lambda xp, a: xp.fft.fft2(a),
    "solve": lambda xp, a: xp.linalg.solve(a, a[0]),
}


@pytest.mark.parametrize("name", COMPUTATIONS)
def test_computation(name):
    compute = COMPUTATIONS[name]
    assert np.allclose(compute(cupy, cupy.asarray(MATRIX)).get(), compute(np, MATRIX))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_product(dtype):
    a = cupy.asarray(MATRIX, dtype)
    assert np.allclose((a @ a).get(), MATRIX @ MATRIX, rtol=100 * np.finfo(dtype).eps)


def test_sparse_product():
    thinned = MATRIX * (MATRIX > 0.9)
    product = sparse.csr_matrix(cupy.asarray(thinned)) @ cupy.asarray(MATRIX[0])
    assert np.allclose(product.get(), thinned @ MATRIX[0])


def test_random_numbers():
    assert cupy.random.RandomState(1).rand(4096).mean().get() == pytest.approx(0.5, abs=0.02)


def test_sort():
    if cupy.cuda.runtime.getDeviceProperties(0)["gcnArchName"].startswith((b"gfx900", b"gfx906")):
        pytest.skip("CuPy's wheel has no sort for this GPU")
    assert np.array_equal(cupy.sort(cupy.asarray(MATRIX)).get(), np.sort(MATRIX))
