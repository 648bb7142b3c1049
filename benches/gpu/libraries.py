"""PyTorch, CuPy and JAX behind one interface: the few places where they differ."""

import importlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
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
    version: str

    def takes(self, family: str) -> bool:
        """Whether it is timed on this family of cases."""
        return True

    def compile(self, workload: Callable[..., Array]) -> Callable[..., Array]:
        return workload

    @abstractmethod
    def upload(self, cells: NDArray[np.float64]) -> Array: ...

    @abstractmethod
    def download(self, x: Array) -> NDArray[np.float64]: ...

    @abstractmethod
    def wait(self, x: Array) -> None:
        """Returns once the device has computed `x`."""

    @abstractmethod
    def free(self) -> None:
        """Gives cached memory back to the device."""

    @abstractmethod
    def numbers(self, mask: Array) -> Array: ...

    def column_sds(self, x: Array) -> Array:
        return x.std(0, ddof=1)

    def identity(self, like: Array) -> Array:
        """With as many columns as `like`, and on its device."""
        return self.xp.eye(like.shape[1])

    def cumsumprod(self, total: Array, weight: Array) -> Array:
        """Most libraries have no such scan, so it is built by doubling."""
        total, weight, distance = total + 0, weight + 0, 1
        while distance < len(total):
            total[distance:] += weight[distance:] * total[:-distance]
            weight[distance:] = weight[distance:] * weight[:-distance]
            distance *= 2
        return total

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
        self.device, self.place, self.version = "cpu", "cpu", self.xp.__version__
        if adapter is not None:
            cuda = self.xp.cuda
            cards = [cuda.get_device_name(card) for card in range(cuda.device_count())]
            card = same_card(cards, adapter, index)
            self.device, self.place = cards[card], f"cuda:{card}"

    def upload(self, cells: NDArray[np.float64]) -> Array:
        return self.xp.from_numpy(cells).to(self.place)

    def download(self, x: Array) -> NDArray[np.float64]:
        return np.asarray(x.cpu().numpy())

    def wait(self, x: Array) -> None:
        if self.place != "cpu":
            self.xp.cuda.synchronize(self.place)

    def free(self) -> None:
        self.xp.cuda.empty_cache()

    def numbers(self, mask: Array) -> Array:
        return mask.double()

    def column_sds(self, x: Array) -> Array:
        return x.std(0)

    def identity(self, like: Array) -> Array:
        return self.xp.eye(like.shape[1], dtype=like.dtype, device=like.device)

    def cummin(self, x: Array) -> Array:
        return x.cummin(0).values

    def cummax(self, x: Array) -> Array:
        return x.cummax(0).values


class CompiledPyTorch(PyTorch):
    """`torch.compile` of a whole algorithm. It takes too long to compile to be timed on single kernels too."""

    name = "torch.compile"

    def takes(self, family: str) -> bool:
        return family == "algorithms"

    def compile(self, workload: Callable[..., Array]) -> Callable[..., Array]:
        return self.xp.compile(workload, dynamic=False)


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
        self.version = self.xp.__version__

    def upload(self, cells: NDArray[np.float64]) -> Array:
        return self.xp.asarray(cells)

    def download(self, x: Array) -> NDArray[np.float64]:
        return np.asarray(x if self.xp is np else x.get())

    def wait(self, x: Array) -> None:
        if self.xp is not np:
            self.xp.cuda.Device().synchronize()

    def free(self) -> None:
        if self.xp is not np:
            self.xp.get_default_memory_pool().free_all_blocks()

    def numbers(self, mask: Array) -> Array:
        return mask.astype(np.float64)

    def cummin(self, x: Array) -> Array:
        return self.xp.minimum.accumulate(x, axis=0)

    def cummax(self, x: Array) -> Array:
        return self.xp.maximum.accumulate(x, axis=0)


class Jax(Arrays):
    """`jax.jit` of each whole case. With no adapter it runs on the CPU."""

    name = "jax.jit"

    def __init__(self, adapter: str | None, index: int | None) -> None:
        # It would otherwise take most of the card's memory from the other libraries.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        self.jax = importlib.import_module("jax")
        self.jax.config.update("jax_enable_x64", True)
        self.xp, self.version = self.jax.numpy, self.jax.__version__
        places = self.jax.devices("cpu" if adapter is None else "gpu")
        self.place = places[0 if adapter is None else same_card([x.device_kind for x in places], adapter, index)]
        self.device = self.place.device_kind

    def compile(self, workload: Callable[..., Array]) -> Callable[..., Array]:
        return self.jax.jit(workload)

    def upload(self, cells: NDArray[np.float64]) -> Array:
        return self.jax.device_put(cells, self.place)

    def download(self, x: Array) -> NDArray[np.float64]:
        return np.asarray(x)

    def wait(self, x: Array) -> None:
        x.block_until_ready()

    def free(self) -> None:
        """JAX has no call for it."""

    def numbers(self, mask: Array) -> Array:
        return mask.astype(np.float64)

    def cummin(self, x: Array) -> Array:
        return self.jax.lax.cummin(x, 0)

    def cummax(self, x: Array) -> Array:
        return self.jax.lax.cummax(x, 0)

    def cumsumprod(self, total: Array, weight: Array) -> Array:
        def compose(first: Array, then: Array) -> Array:
            return then[0] + then[1] * first[0], first[1] * then[1]

        return self.jax.lax.associative_scan(compose, (total, weight))[0]
