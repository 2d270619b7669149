"""NumPy's arrays as arguments of kernels, and the memory behind any argument."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from triton.runtime.jit import TensorWrapper


class Storage(NamedTuple):
    """The host's memory of a tensor. Views of one tensor have equal storages."""

    start: int
    size: int
    is_writable: bool


class Array(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array that also has those methods of a torch tensor that Triton calls."""

    def data_ptr(self) -> int:
        return self.ctypes.data

    def ptr_range(self) -> int:
        """Lets the compiler choose buffer instructions, as it does for torch's tensors."""
        return storage_of(self).size

    def stride(self, axis: int | None = None) -> int | tuple[int, ...]:
        """In elements, where NumPy's `strides` is in bytes."""
        strides = tuple(stride // self.itemsize for stride in self.strides)
        return strides if axis is None else strides[axis]

    def element_size(self) -> int:
        return self.itemsize

    def zero_(self) -> None:
        self.fill(0)

    def clone(self) -> "Array":
        return self.copy()

    def copy_(self, other: NDArray[Any]) -> None:
        self[...] = other


def array(values: ArrayLike) -> Array:
    """`values` as an argument for a kernel. A NumPy array shares its memory with the result."""
    return np.asarray(values).view(Array)


def storage_of(tensor: Any) -> Storage:
    """All of the array or tensor that `tensor` is a view of, since a kernel may reach all that."""
    if isinstance(tensor, TensorWrapper):
        return storage_of(tensor.base)
    if isinstance(tensor, np.ndarray):
        owner = tensor
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        start, end = np.lib.array_utils.byte_bounds(owner)
        return Storage(start, end - start if owner.size else 0, owner.flags.writeable)
    storage = tensor.untyped_storage()
    return Storage(storage.data_ptr(), storage.nbytes(), True)


def is_on_host(argument: object) -> bool:
    """Whether a kernel's argument is an array or a CPU tensor."""
    if isinstance(argument, TensorWrapper):
        return is_on_host(argument.base)
    return isinstance(argument, np.ndarray) or getattr(argument, "is_cpu", False) is True
