"""A worker inside this process."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from . import _native
from ._operation import Operation
from ._sites import Device, Identity, Names, Path, Precision, Release, Site, listed
from ._tables import Data, to_table


@dataclass(frozen=True)
class Grant:
    """Lets the analyst with this id use a dataset, a folder of them, or all, without the columns named in `hide`."""

    analyst: str
    dataset: str = "*"
    release: Release = "private"
    hide: Sequence[str] = ()


def _plain(grants: Iterable[Grant]) -> list[dict[str, object]]:
    return [vars(grant) | {"hide": listed(grant.hide)} for grant in grants]


class Worker:
    """Serves data to the analysts that it admits, from threads of its own, until it is closed.

    Args:
        datasets: NumPy arrays, SciPy's sparse matrices, pandas frames and Arrow tables, by name. Rows are records.
        allow: The ids of analysts who may use every dataset.
        release: What may leave for those analysts: by default only noisy sums, and with `summaries` exact ones.
        grants: Finer permissions. Nobody is admitted without `allow` or one of these.
        listen: The UDP address, as `IP:PORT`. By default a free port on loopback, or none with `join` or `relay`.
        join: Analysts to dial, as `HOST:PORT`.
        relay: Relays at which to wait for analysts, as URLs.
        identity: The key to prove. By default the worker makes one, which ends with it.
        data: A folder whose files are served too.
        output: A folder where analysts may leave results. It needs `data`.
        audit_log: A file that gets a line for each connection, release and refusal.
        device: Where kernels run.
        precision: The precision of kernels on a GPU.
        gpu: The adapter, as `fedmat devices` numbers them. By default the best.
        threads: The threads for one job. By default one for each core.
        limits: The keys of `[limits]` in a worker's configuration file, such as `{"memory": "8GiB"}`.
        thresholds: The keys of `[thresholds]` there.
        budget: The privacy budget, as an epsilon, for all datasets and analysts together.
        dataset_budgets: Datasets with a budget of their own, by name.
        analyst_budgets: Analysts with a budget of their own, by id.
        ledger: The file that records what the budgets have paid. By default it is in the home of a stored `identity`,
            and with neither the worker forgets what it has paid when it stops.
        sources: Functions that load a dataset, by its name, each time that an analyst opens it.
        operations: The host's own operations.
        on_audit: Hears each audit event before it takes effect. If it raises, the event does not happen.
        copy: With `False`, the data is served from its own memory and must not be changed. That takes a row-major
            float64 array, or one Arrow batch of float64 with no nulls.
    """

    id: str
    """The id that analysts pin."""
    address: str | None
    """The address that it listens on, unless it only dials out."""

    def __init__(
        self,
        datasets: Mapping[str, Data] | None = None,
        *,
        allow: Names = (),
        release: Release = "private",
        grants: Iterable[Grant] = (),
        listen: str | None = None,
        join: Names = (),
        relay: Names = (),
        identity: Identity | None = None,
        data: Path | None = None,
        output: Path | None = None,
        audit_log: Path | None = None,
        device: Device = "auto",
        precision: Precision = "f64",
        gpu: int | None = None,
        threads: int | None = None,
        limits: Mapping[str, int | str] | None = None,
        thresholds: Mapping[str, float] | None = None,
        budget: float = 4,
        dataset_budgets: Mapping[str, float] | None = None,
        analyst_budgets: Mapping[str, float] | None = None,
        ledger: Path | None = None,
        sources: Mapping[str, Callable[[], Data]] | None = None,
        operations: Iterable[Operation] = (),
        on_audit: Callable[[dict[str, Any]], object] | None = None,
        copy: bool = True,
    ) -> None:
        loaders = dict(sources or {})
        self._relays = listed(relay)
        self._serving, self.id, self.address = _native.start_worker(
            [(name, to_table(cells, copy=copy)) for name, cells in (datasets or {}).items()],
            (data, output),
            _plain([*(Grant(analyst, release=release) for analyst in listed(allow)), *grants]),
            identity._key if identity else None,
            listen,
            (listed(join), self._relays),
            (device, precision, gpu),
            threads,
            audit_log,
            dict(limits or {}),
            dict(thresholds or {}),
            (budget, dict(dataset_budgets or {}), dict(analyst_budgets or {})),
            ledger,
            (
                [(operation._signature(), operation._compute) for operation in operations],
                (list(loaders), lambda name: to_table(loaders[name]())),
                on_audit,
            ),
        )

    @property
    def site(self) -> Site:
        """This worker, as an analyst who can reach its address or its relay knows it."""
        return Site(self.address or next(iter(self._relays), None), self.id)

    def set_dataset(self, name: str, data: Data, *, copy: bool = True) -> None:
        """Serves `data` in place of any dataset with this name. Analysts who have the old one open keep it."""
        _native.set_dataset(self._serving, name, to_table(data, copy=copy))

    def remove_dataset(self, name: str) -> None:
        """Stops serving a dataset from memory. Analysts who have it open keep it."""
        _native.set_dataset(self._serving, name, None)

    def set_grants(self, grants: Iterable[Grant]) -> None:
        """Replaces all permissions, those from `allow` too. Work that relied on one that is gone ends at once."""
        _native.set_grants(self._serving, _plain(grants))

    def metrics(self) -> dict[str, Any]:
        """What it is doing, and has done. `budgets` lists what is left of each privacy budget."""
        return _native.metrics(self._serving)

    def close(self, *, drain: bool = True) -> None:
        """Stops. With `drain`, each run first goes on until it pauses for a second or 30 seconds have passed."""
        _native.close_worker(self._serving, drain)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.close(drain=failure is None)

    def __repr__(self) -> str:
        return f"<fedmat.Worker {self.id}{f' at {self.address}' if self.address else ''}>"
