"""Runs Triton's kernels on Offlane's emulated GPU, with arrays of NumPy or of a CPU torch.

Call `activate` once, as in `conftest.py`, and start Python under `offlane run` or `offlane check`.
"""

from .arrays import Array, array
from .driver import activate

__all__ = ["Array", "activate", "array"]
