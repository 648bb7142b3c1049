"""Keys, sites as an analyst knows them, and the settings that sessions and workers share."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias, get_args

from . import _native
from ._errors import ArgumentError

Path: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Iterable[str]
Release: TypeAlias = Literal["private", "summaries", "rows"]
Device: TypeAlias = Literal["auto", "cpu", "gpu"]
Precision: TypeAlias = Literal["f64", "f32"]


def listed(names: Names) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names)


def expect_choice(name: str, value: str, choices: object) -> None:
    """Fails unless `value` is one of those in the `Literal` type `choices`."""
    if value not in get_args(choices):
        raise ArgumentError(f"`{name}` is one of {', '.join(get_args(choices))}, but got {value!r}")


class Identity:
    """A private key. Get one from `load` or `generate`."""

    def __init__(self, key: "_native.Key") -> None:
        self._key = key

    @classmethod
    def load(cls, home: Path | None = None) -> Self:
        """The key in `home`, by default this installation's, whose id `fedmat id` prints. It is made at first use."""
        return cls(_native.identity(True, home))

    @classmethod
    def generate(cls) -> Self:
        """A new key, which is stored nowhere."""
        return cls(_native.identity(False, None))

    @property
    def id(self) -> str:
        """The public id to give to peers."""
        return _native.identity_id(self._key)

    def __repr__(self) -> str:
        return f"<fedmat.Identity {self.id}>"


@dataclass(frozen=True)
class Site:
    """A worker at `address`, as `HOST:PORT`, that must prove `id`. One with no address dials in."""

    address: str | None
    id: str
