"""Copying the arguments of one launch to the GPU and back.

Each storage gets an allocation of its own size, so `offlane check` knows its bounds to the byte.
"""

import ctypes
from ctypes import c_size_t, c_void_p
from typing import Any

from .arrays import Storage, is_on_host, storage_of

# Triton specialises a kernel for pointers that are multiples of this, so each copy keeps the
# remainder of its host address.
ALIGNMENT = 16

# `hipMemcpyDefault`, with which HIP infers the direction of a copy from its addresses.
MEMCPY_DEFAULT = 4


class Hip:
    """HIP's library, whose failures become exceptions."""

    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)
        self._library.hipGetErrorName.restype = ctypes.c_char_p

    def call(self, function: str, *arguments: object) -> None:
        if status := self._library[function](*arguments):
            raise RuntimeError(f"{function} gave {self._library.hipGetErrorName(status).decode()}")

    def copy(self, to: int, source: int, size: int) -> None:
        self.call("hipMemcpy", c_void_p(to), c_void_p(source), c_size_t(size), MEMCPY_DEFAULT)


class Copies:
    """The GPU's copies of the storages of one launch. Arguments that share memory share a copy."""

    def __init__(self, hip: Hip, arguments: object) -> None:
        self._hip = hip
        self._storages = _merged(_storages_in(arguments))
        self._addresses: dict[Storage, int] = {}

    def upload(self) -> None:
        for storage in self._storages:
            allocation, padding = c_void_p(), storage.start % ALIGNMENT
            self._hip.call("hipMalloc", ctypes.byref(allocation), c_size_t(padding + storage.size))
            self._addresses[storage] = (allocation.value or 0) + padding
            self._hip.copy(self._addresses[storage], storage.start, storage.size)

    def translate(self, argument: Any) -> Any:
        """`argument`, with the address of its copy in place of each tensor."""
        if isinstance(argument, (tuple, list)):
            return tuple(map(self.translate, argument))
        if not is_on_host(argument):
            return argument
        own = storage_of(argument)
        for storage, address in self._addresses.items():
            if own.size and 0 <= own.start - storage.start < storage.size:
                return address + argument.data_ptr() - storage.start
        # An empty tensor is null, as in torch.
        return 0

    def download(self) -> None:
        self._hip.call("hipDeviceSynchronize")
        for storage, address in self._addresses.items():
            if storage.is_writable:
                self._hip.copy(storage.start, address, storage.size)

    def close(self) -> None:
        for address in self._addresses.values():
            self._hip.call("hipFree", c_void_p(address - address % ALIGNMENT))


def _storages_in(argument: object) -> list[Storage]:
    if isinstance(argument, (tuple, list)):
        return [storage for item in argument for storage in _storages_in(item)]
    return [storage_of(argument)] if is_on_host(argument) else []


def _merged(storages: list[Storage]) -> list[Storage]:
    """Storages overlap where torch and NumPy share memory. Two copies would lose a write."""
    merged: list[Storage] = []
    for storage in sorted(storage for storage in storages if storage.size):
        if merged and storage.start < merged[-1].start + merged[-1].size:
            last = merged.pop()
            size = max(last.size, storage.start + storage.size - last.start)
            storage = Storage(last.start, size, last.is_writable or storage.is_writable)
        merged.append(storage)
    return merged
