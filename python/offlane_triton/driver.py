"""A driver for Triton that needs no ROCm build of torch, and takes tensors in the host's memory."""

import ctypes
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import triton
from triton.backends.amd import driver as amd

from .copies import Copies, Hip

# Where a launch's settings have the memory that comes from `triton.set_allocator`'s function.
SCRATCH = slice(6, 8)


class Utilities:
    """Triton's own, but a launch copies its tensors to the GPU and back."""

    def __init__(self, hip: Hip) -> None:
        self._hip, self._tritons = hip, amd.HIPUtils()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tritons, name)

    def launch(self, *arguments: Any) -> None:
        *settings, kernel_arguments = arguments
        with closing(Copies(self._hip, [settings[SCRATCH], kernel_arguments])) as copies:
            copies.upload()
            settings[SCRATCH] = copies.translate(settings[SCRATCH])
            self._tritons.launch(*settings, copies.translate(kernel_arguments))
            copies.download()


class Driver(amd.HIPDriver):
    """It uses the first GPU, and its default stream."""

    # The base class's constructor would ask torch for a GPU.
    def __init__(self, hip: Hip) -> None:
        self.utils, self.launcher_cls = Utilities(hip), amd.HIPLauncher

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return time_once


def time_once(launch: Callable[[], object], quantiles: Sequence[float], **_: object) -> list[float]:
    """Runs each of the autotuner's configurations once, since an emulator's times mean little."""
    start = time.perf_counter()
    launch()
    return [(time.perf_counter() - start) * 1000] * len(quantiles)


def activate() -> None:
    """Has Triton compile for the emulated GPU, and launch on it."""
    # Triton does not look for HIP in a conda environment.
    condas = Path(sys.base_prefix, "lib", "libamdhip64.so")
    if Path(sys.base_prefix, "conda-meta").is_dir() and condas.exists():
        os.environ.setdefault("TRITON_LIBHIP_PATH", str(condas))
    hip = Hip(amd._get_path_to_hip_runtime_dylib())
    try:
        hip.call("hipGetDeviceCount", ctypes.byref(ctypes.c_int()))
    except RuntimeError as error:
        advice = "start Python under `offlane run` or `offlane check`, with a GPU that HIP knows"
        raise RuntimeError(f"HIP finds no GPU; {advice}") from error
    triton.runtime.driver.set_active(Driver(hip))
