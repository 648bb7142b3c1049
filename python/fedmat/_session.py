"""An analyst's connection to the sites."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from . import _native, _numpy
from ._dtypes import BOOL, FLOAT, INT
from ._errors import ArgumentError
from ._frame import Frame
from ._groups import GroupBy, Rolling
from ._lazy import Lazy, ReadOptions
from ._matrix import Matrix
from ._profile import Profile
from ._script import Plan, from_dml, to_dml
from ._sites import Device, Identity, Names, Path, Precision, Release, Site, listed
from ._tables import Data, is_sparse, is_tabular, of_array, to_array, to_table

if TYPE_CHECKING:
    from ._native import Cells, Handle, Job

Ranges = Iterable[tuple[range, range]]
Variables = Mapping[str, Any] | None


def _cells(ranges: Ranges | None) -> "list[Cells] | None":
    if ranges is None:
        return None
    ranges = list(ranges)
    if any(span.step != 1 or span.start < 0 or span.stop < 0 for spans in ranges for span in spans):
        raise ArgumentError("a range of cells has no step and no negative end")
    return [((rows.start, rows.stop), (cols.start, cols.stop)) for rows, cols in ranges]


class Session:
    """An analyst's links to the sites, and the source of every matrix and frame.

    It knows the sites that `fedmat site add` has stored, and contacts none until a value needs it.

    Args:
        sites: More sites, by name. A `Site` is a worker elsewhere. A folder, or a dictionary of NumPy arrays, pandas
            frames and Arrow tables, is served by a worker inside this process.
        release: What may leave the workers inside this process.
        budget: The privacy budget of each of those, as an epsilon.
        device: Where kernels run, for local matrices and for those workers.
        precision: The precision of kernels on a GPU there.
        gpu: The adapter, as `fedmat devices` numbers them. By default the best.
        identity: The key to prove. With one, the default home folder is not read.
        home: The folder with the key and the known sites, by default `$FEDMAT_HOME` or the platform's usual one.
        builtins: A folder in which scripts find a function `name` as `name.dml`.
        listen: The UDP address, as `IP:PORT`, that sites without an address dial.
        wait_for: The seconds to wait for those to dial in, by default 600.
        retry_for: The seconds to wait for a site that is lost, before rebuilding its values and going on.
    """

    def __init__(
        self,
        sites: Mapping[str, Site | Path | Mapping[str, Data]] | None = None,
        *,
        release: Release = "summaries",
        budget: float = 4,
        device: Device = "auto",
        precision: Precision = "f64",
        gpu: int | None = None,
        identity: Identity | None = None,
        home: Path | None = None,
        builtins: Path | None = None,
        listen: str | None = None,
        wait_for: float | None = None,
        retry_for: float = 0,
    ) -> None:
        folders, datasets, remote = [], [], []
        for name, site in (sites or {}).items():
            if isinstance(site, Site):
                remote.append((name, site.address, site.id))
            elif isinstance(site, Mapping):
                datasets += [(name, dataset, to_table(cells)) for dataset, cells in site.items()]
            elif isinstance(site, (str, os.PathLike)):
                folders.append((name, site))
            else:
                raise TypeError(f"site {name!r} must be a fedmat.Site, a folder, or a dictionary of datasets")
        key = identity._key if identity else None
        self._builtins = builtins
        self._is_profiling = False
        self._gate = _native.open_session(
            folders,
            datasets,
            remote,
            key,
            home,
            release,
            float(budget),
            (device, precision, gpu),
            listen,
            wait_for,
            retry_for,
        )

    @property
    def sites(self) -> list[str]:
        """The names of the sites that it knows."""
        return _native.site_names(self._gate)

    def federated(self, addresses: Names, *, ranges: Ranges | None = None, **options: Unpack[ReadOptions]) -> Matrix:
        """The datasets at `addresses`, each `SITE/path`, as one matrix.

        They stack by rows in the order given, unless `ranges` has the rows and the columns of each.
        """
        return Matrix(self, _native.federated(self._gate, listed(addresses), _cells(ranges), options))

    def federated_frame(
        self, addresses: Names, *, ranges: Ranges | None = None, **options: Unpack[ReadOptions]
    ) -> Frame:
        """Like `federated`, for tables. Their columns are lined up by name."""
        return Frame(self, _native.federated_frame(self._gate, listed(addresses), _cells(ranges), options))

    def read(self, path: Path, **options: Unpack[ReadOptions]) -> Matrix:
        """The matrix in a file on this machine."""
        return Matrix(self, _native.read(self._gate, path, options))

    def read_frame(self, path: Path, **options: Unpack[ReadOptions]) -> Frame:
        """The table in a file on this machine."""
        return Frame(self, _native.read_frame(self._gate, path, options))

    def matrix(self, values: "Data | Matrix") -> Matrix:
        """A local matrix with a copy of `values`. Arrays and numbers become one by themselves beside a matrix."""
        return self._operand(values).copy()

    def _operand(self, values: object) -> Matrix:
        if isinstance(values, Matrix):
            return values
        if type(values) is np.ndarray and values.dtype is FLOAT and values.ndim <= 2:
            return Matrix(self, _native.local(self._gate, of_array(values.copy())), values.ndim)
        if isinstance(values, Frame):
            raise TypeError("a frame is no matrix: call its `to_matrix()`")
        if is_tabular(values):
            return self.frame(values).to_matrix()
        if is_sparse(values):
            return Matrix(self, _native.local(self._gate, to_table(values)), 2)
        array = np.asanyarray(values)
        # Arrays of integers are data, whose arithmetic should not overflow.
        is_count = array.dtype.kind in "iu" and array.ndim == 0
        dtype = FLOAT if np.ma.is_masked(array) else BOOL if array.dtype == BOOL else INT if is_count else FLOAT
        return Matrix(self, _native.local(self._gate, of_array(to_array(array))), array.ndim, dtype)

    # A matrix reaches the modules that build on it through its session.
    _call_ufunc = _numpy.call_ufunc
    _call_function = _numpy.call_function
    _group_by = GroupBy
    _rolling = Rolling

    def _frame_of(self, handle: "Handle") -> Frame:
        return Frame(self, handle)

    def frame(self, table: Data) -> Frame:
        """A local frame with a copy of a pandas frame, an Arrow table or an array."""
        return Frame(self, _native.local_frame(self._gate, to_table(table)))

    def compute(self, *values: Lazy) -> None:
        """Computes `values` now, in as few round trips as one of them needs. Each stays where it is."""
        _native.compute(self._gate, [value._cells for value in values])

    def _named(self, variables: Variables) -> "list[tuple[str, _native.Value]]":
        return [(name, to_dml(self, value)) for name, value in (variables or {}).items()]

    def _job(self, script: Path, args: Variables = None, inputs: Variables = None) -> "Job":
        if isinstance(script, str) and script.endswith(".dml") and "\n" not in script:
            raise ArgumentError(f"a string is a script's text: for a file, pass pathlib.Path({script!r})")
        path, text = (None, script) if isinstance(script, str) else (script, "")
        return path, text, self._builtins, self._named(args), self._named(inputs)

    def run(
        self, script: Path, *, inputs: Variables = None, outputs: Names = (), args: Variables = None
    ) -> dict[str, Any]:
        """Runs DML. What it prints goes to `sys.stdout`.

        Args:
            script: Its text, or its file as a `pathlib.Path`.
            inputs: Variables to set before its first statement.
            outputs: The variables whose final values are returned. A federated one stays at its sites.
            args: The values of its `$name` arguments.
        """
        names = listed(outputs)
        values = _native.run_script(self._gate, self._job(script, args, inputs), names)
        return {name: from_dml(self, value) for name, value in zip(names, values, strict=True)}

    def explain(self, script: Path, *, inputs: Variables = None, args: Variables = None) -> Plan:
        """What `run` would do, without doing it. The sites are asked only for the sizes of their data."""
        text, dot, refused, collecting = _native.explain_script(self._gate, self._job(script, args, inputs))
        return Plan(text, dot, sorted(set(refused)), sorted(set(collecting)))

    def call(self, function: str, /, *positional: Any, **named: Any) -> Any:
        """Calls any function of DML or its library. Several results come as a tuple."""
        arguments = [to_dml(self, value) for value in positional]
        results = _native.call_function(self._gate, self._job(""), function, arguments, self._named(named))
        values = tuple(from_dml(self, value) for _, value in results)
        return values if len(values) > 1 else next(iter(values), None)

    def stats(self) -> dict[str, Any]:
        """Round trips, bytes and each site's kernels so far, with the keys of `--stats-json`."""
        return _native.stats(self._gate)

    @contextmanager
    def profile(self) -> Iterator[Profile]:
        """Notes where the time goes inside a `with` block, by the lines of Python or DML that asked for the work."""
        if self._is_profiling:
            raise ArgumentError("this session is being profiled already, and profiles do not nest")
        profile, self._is_profiling = Profile(), True
        _native.start_profile(self._gate)
        try:
            yield profile
        finally:
            self._is_profiling = False
            figures, profile._table, profile._trace = _native.stop_profile(self._gate)
            vars(profile).update(figures)

    def close(self) -> None:
        """Frees what the sites hold and stops the workers inside this process. Its matrices and frames end with it."""
        _native.close_session(self._gate)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
