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


def test_images(values):
    if values.queue.device.name.startswith(("gfx942", "gfx950")):
        pytest.skip("this GPU has no images")
    queue, texels = values.queue, np.arange(6 * 37 * 4, dtype="f").reshape(6, 37, 4)
    source = """
    kernel void blend(read_only image2d_t from, sampler_t sampler, write_only image2d_t to) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagef(to, at, read_imagef(from, sampler, convert_float2(at) + (float2)(1, 0.5f)));
    }"""
    first, second = (pyopencl.image_from_array(queue.context, texels, 4, mode) for mode in "rw")
    clamp, linear = pyopencl.addressing_mode.CLAMP_TO_EDGE, pyopencl.filter_mode.LINEAR
    sampler = pyopencl.Sampler(queue.context, False, clamp, linear)
    pyopencl.Program(queue.context, source).build().blend(
        queue, (37, 6), None, first, sampler, second
    )
    found = np.empty_like(texels)
    pyopencl.enqueue_copy(queue, found, second, origin=(0, 0), region=(37, 6))
    assert np.array_equal(found, (texels + texels[:, [*range(1, 37), 36]]) / 2)


def test_scan(values):
    assert np.array_equal(array.cumsum(values).get(), VALUES.cumsum())
