"""PyOpenCL on ROCm's OpenCL, against NumPy."""

import subprocess

import numpy as np
import pyopencl
import pytest
from pyopencl import array

VALUES = np.arange(4099, dtype="i")


@pytest.fixture(scope="module")
def values():
    (platform,) = (it for it in pyopencl.get_platforms() if it.name.startswith("AMD"))
    return array.to_device(pyopencl.CommandQueue(pyopencl.Context(platform.get_devices())), VALUES)


def test_clinfo_lists_the_gpu(values):
    assert values.queue.device.name in subprocess.check_output(["clinfo", "--list"], text=True)


def test_arithmetic(values):
    assert np.array_equal((values * 2 + values).get(), VALUES * 3)


def test_reduction(values):
    assert array.sum(values).get() == VALUES.sum()


def test_scan(values):
    assert np.array_equal(array.cumsum(values).get(), VALUES.cumsum())
