"""PyTorch and CuPy behind one interface: the few places where they differ."""

import importlib
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = Any


class Unavailable(Exception):
    """The library cannot run on the card that fedmat used."""


class Arrays(ABC):
    """An array library on one device. `xp` is its module."""

    name: str
    device: str
    xp: Any

    @abstractmethod
    def upload(self, cells: NDArray[np.float64]) -> Array: ...

    @abstractmethod
    def download(self, x: Array) -> NDArray[np.float64]: ...

    @abstractmethod
    def wait(self) -> None:
        """Returns once the device is idle."""

    @abstractmethod
    def free(self) -> None:
        """Gives cached memory back to the device."""

    @abstractmethod
    def numbers(self, mask: Array) -> Array: ...

    @abstractmethod
    def column_sds(self, x: Array) -> Array: ...

    @abstractmethod
    def cummin(self, x: Array) -> Array: ...

    @abstractmethod
    def cummax(self, x: Array) -> Array: ...


def same_card(cards: list[str], adapter: str, index: int | None) -> int:
    """The CUDA device that is fedmat's adapter, found by name unless `index` says which."""
    if index is None and adapter in cards:
        return cards.index(adapter)
    if index is not None and 0 <= index < len(cards):
        return index
    raise Unavailable(f"none of its devices {cards} is {adapter!r}; see --cuda-device")


class PyTorch(Arrays):
    """Eager PyTorch. With no adapter it runs on the CPU."""

    name = "pytorch"

    def __init__(self, adapter: str | None, index: int | None) -> None:
        self.xp = importlib.import_module("torch")
        self.device = self.place = "cpu"
        if adapter is not None:
            cuda = self.xp.cuda
            cards = [cuda.get_device_name(card) for card in range(cuda.device_count())]
            card = same_card(cards, adapter, index)
            self.device, self.place = cards[card], f"cuda:{card}"

    def upload(self, cells: NDArray[np.float64]) -> Array:
        return self.xp.from_numpy(cells).to(self.place)

    def download(self, x: Array) -> NDArray[np.float64]:
        return np.asarray(x.cpu().numpy())

    def wait(self) -> None:
        if self.place != "cpu":
            self.xp.cuda.synchronize(self.place)

    def free(self) -> None:
        self.xp.cuda.empty_cache()

    def numbers(self, mask: Array) -> Array:
        return mask.double()

    def column_sds(self, x: Array) -> Array:
        return x.std(0)

    def cummin(self, x: Array) -> Array:
        return x.cummin(0).values

    def cummax(self, x: Array) -> Array:
        return x.cummax(0).values


class CuPy(Arrays):
    """CuPy. With no adapter NumPy stands in for it, since the two share an interface."""

    def __init__(self, adapter: str | None, index: int | None) -> None:
        self.name, self.device, self.xp = "numpy", "cpu", np
        if adapter is not None:
            self.name, self.xp = "cupy", importlib.import_module("cupy")
            runtime = self.xp.cuda.runtime
            found = map(runtime.getDeviceProperties, range(runtime.getDeviceCount()))
            cards = [properties["name"].decode() for properties in found]
            card = same_card(cards, adapter, index)
            self.xp.cuda.Device(card).use()
            self.device = cards[card]

    def upload(self, cells: NDArray[np.float64]) -> Array:
        return self.xp.asarray(cells)

    def download(self, x: Array) -> NDArray[np.float64]:
        return np.asarray(x if self.xp is np else x.get())

    def wait(self) -> None:
        if self.xp is not np:
            self.xp.cuda.Device().synchronize()

    def free(self) -> None:
        if self.xp is not np:
            self.xp.get_default_memory_pool().free_all_blocks()

    def numbers(self, mask: Array) -> Array:
        return mask.astype(np.float64)

    def column_sds(self, x: Array) -> Array:
        return x.std(0, ddof=1)

    def cummin(self, x: Array) -> Array:
        return self.xp.minimum.accumulate(x, axis=0)

    def cummax(self, x: Array) -> Array:
        return self.xp.maximum.accumulate(x, axis=0)
