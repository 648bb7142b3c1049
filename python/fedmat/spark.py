"""A PySpark DataFrame as a federated matrix, with a worker in each partition's task. It needs `fedmat[spark]`."""

import contextlib
import json
import secrets
import selectors
import socket
import textwrap
import time
import uuid
from collections import Counter
from typing import Any, Self

from pyspark import InheritableThread
from pyspark.sql import Column, DataFrame
from pyspark.sql.functions import col
from pyspark.sql.types import BooleanType, DoubleType, NumericType, StructField, StructType

from ._errors import ArgumentError, LimitError, ShapeError, SiteError
from ._matrix import Matrix
from ._session import Session
from ._sites import Device, Identity, Names, Precision, Release, Site, expect_choice, listed
from ._spark_task import DATASET, MAX_GREETING_LEN, PARCELS, Job, unpack

__all__ = ["Federation", "federate"]

POLL_SECONDS = 0.1


def federate(
    frame: DataFrame,
    columns: Names | None = None,
    *,
    keep: Names = (),
    release: Release = "summaries",
    device: Device = "auto",
    precision: Precision = "f64",
    timeout: float = 600,
) -> "Federation":
    """Starts a worker in the task of each partition, all at once. Use the result in a `with` statement.

    Args:
        frame: The records. Every partition needs a task slot.
        columns: The matrix's columns, by default all but those in `keep`. A null becomes NaN.
        keep: Columns of any type that `Federation.to_dataframe` puts beside its result.
        release: What may leave the workers for the driver.
        device: Where kernels run.
        precision: The precision of kernels on a GPU.
        timeout: The seconds to wait for the tasks to start and read their partitions.
    """
    keep = listed(keep)
    columns = [name for name in frame.columns if name not in keep] if columns is None else listed(columns)
    fields = {field.name: field for field in frame.schema}
    for name in [*columns, *keep]:
        if name not in fields:
            raise ArgumentError(f"the DataFrame has no column {name!r}")
        if name in columns and not isinstance(kind := fields[name].dataType, (NumericType, BooleanType)):
            raise ArgumentError(f"column {name!r} holds {kind.simpleString()}: cast it, or move it to `keep`")
    if not columns:
        raise ArgumentError("a federated matrix needs at least one column")
    prefix = uuid.uuid4().hex
    numbers = [_column(name).cast("double").alias(f"{prefix}_{at}") for at, name in enumerate(columns)]
    settings = {"release": release, "device": device, "precision": precision}
    for name, choices in zip(settings, [Release, Device, Precision], strict=True):
        expect_choice(name, settings[name], choices)
    return Federation(frame.select(*numbers, *map(_column, keep)), columns, settings, timeout)


def _column(name: str) -> Column:
    return col("`{}`".format(name.replace("`", "``")))


def _count_partitions(frame: DataFrame) -> int:
    """Spark itself would retry for ten minutes before it said that they cannot all run at once."""
    # PySpark has no call for the number of slots.
    context = frame.sparkSession.sparkContext._jsc.sc()
    slots = context.maxNumConcurrentTasks(context.resourceProfileManager().defaultResourceProfile())
    partitions = frame.rdd.getNumPartitions()
    if partitions == 0:
        raise ArgumentError("the DataFrame has no partitions")
    if partitions > slots:
        raise LimitError(
            f"the DataFrame's {partitions} partitions each need a task slot at the same time, and Spark has {slots}: "
            f"add executors, or call `repartition({slots})` or `repartitionByRange({slots}, ...)` first"
        )
    return partitions


class Federation:
    """The workers over one DataFrame. They hold their task slots until it is closed. `federate` makes one."""

    matrix: Matrix
    """The records, in the order of their partitions."""
    columns: list[str]
    """The name of each column of `matrix`."""
    session: Session
    """The session that `matrix` belongs to. Its sites are `partition0`, `partition1` and so on."""

    def __init__(self, frame: DataFrame, columns: list[str], settings: dict[str, Any], timeout: float) -> None:
        self.columns = columns
        self._kept = frame.schema.fields[len(columns) :]
        self._context = frame.sparkSession.sparkContext
        self._tag = f"fedmat-{uuid.uuid4()}"
        self._lines: dict[str, socket.socket] = {}
        self._parcels: DataFrame | None = None
        self._failure: Exception | None = None
        identity, partitions = Identity.generate(), _count_partitions(frame)

        host = self._context.getConf().get("spark.driver.host", "localhost")
        bind = self._context.getConf().get("spark.driver.bindAddress", host)
        family, *_, address = socket.getaddrinfo(bind.strip("[]"), 0, type=socket.SOCK_STREAM)[0]
        with contextlib.ExitStack() as undo:
            with socket.create_server(address, family=family, backlog=partitions + 128) as door:
                driver = host.strip("[]"), door.getsockname()[1]
                job = Job(driver, secrets.token_bytes(32), len(columns), settings | {"allow": identity.id})
                self._thread = InheritableThread(
                    self._run, args=(frame, job, partitions), session=frame.sparkSession, daemon=True
                )
                self._thread.start()
                undo.callback(self._abort)
                sites = self._gather(door, job, partitions, time.monotonic() + timeout)
            self.session = undo.enter_context(Session(sites, identity=identity))
            self.matrix = self.session.federated(f"{site}/{DATASET}" for site in sites)
            self._rows = {piece.site: piece.rows for piece in self.matrix.pieces}
            undo.pop_all()

    def _run(self, frame: DataFrame, job: Job, partitions: int) -> None:
        try:
            self._context.addJobTag(self._tag)
            parcels = frame.mapInArrow(job.serve, PARCELS, barrier=True)
            # Behind a shuffle and a checkpoint, no later action is in barrier mode or starts the workers again.
            parcels = parcels.repartitionById(partitions, "partition").sortWithinPartitions("start")
            self._parcels = parcels.localCheckpoint()
        except Exception as failure:
            self._failure = failure

    def _spark_error(self, what: str) -> SiteError:
        """With the start of Spark's own message. The rest of that is stack traces."""
        cause = getattr(self._failure, "java_exception", self._failure)
        return SiteError(f"{what}: {textwrap.shorten(str(cause), 600)}")

    def _gather(self, door: socket.socket, job: Job, partitions: int, deadline: float) -> dict[str, Site]:
        """Waits for the greeting of each task of Spark's latest attempt. Whatever else connects is ignored."""
        sites: dict[int, Site] = {}
        latest = -1
        with selectors.DefaultSelector() as waiting, contextlib.ExitStack() as callers:
            waiting.register(door, selectors.EVENT_READ)
            while len(sites) < partitions:
                if not self._thread.is_alive():
                    raise self._spark_error("Spark could not start the workers") from self._failure
                if time.monotonic() > deadline:
                    raise SiteError(
                        f"only {len(sites)} of {partitions} workers started in time: "
                        "wait for other jobs to free their task slots, or raise `timeout`"
                    )
                for key, _ in waiting.select(POLL_SECONDS):
                    if key.fileobj is door:
                        caller = callers.enter_context(door.accept()[0])
                        waiting.register(caller, selectors.EVENT_READ, (caller, bytearray()))
                    elif (line := _read_line(*key.data)) is not None:
                        caller = waiting.unregister(key.fileobj).data[0]
                        greeting = job.read_greeting(line)
                        if greeting and greeting[0] > latest:
                            latest, sites = greeting[0], {}
                            self._hang_up()
                        if greeting and greeting[0] == latest and greeting[1] not in sites:
                            _, partition, count, sites[partition] = greeting
                            self._lines[f"partition{partition}"] = caller.dup()
                            if count != partitions:
                                raise SiteError("the DataFrame's partitions changed: call `localCheckpoint()` on it")
                        caller.close()
        return {f"partition{partition}": sites[partition] for partition in range(partitions)}

    def to_dataframe(self, result: Matrix, columns: Names | None = None) -> DataFrame:
        """Ends the workers, and gives `result` to Spark in their partitions. No record passes through the driver.

        Args:
            result: A matrix or vector whose rows are at the workers, in their order, such as a scan of `matrix`.
            columns: A name for each of its columns. By default, those of `matrix`.
        """
        if result.session is not self.session:
            raise ArgumentError("the matrix belongs to another session")
        names = self.columns if columns is None else listed(columns)
        schema = StructType([*self._kept, *(StructField(name, DoubleType()) for name in names)])
        if repeated := [name for name, count in Counter(schema.names).items() if count > 1]:
            raise ArgumentError(f"two columns would be called {repeated[0]!r}: pass other names")
        self._check_layout(result, len(names))
        result.save_at_sites("result")
        for line in self._lines.values():
            line.sendall(json.dumps(names).encode())
        self.close()
        if self._parcels is None:
            raise self._spark_error("Spark lost the workers' result") from self._failure
        return self._parcels.mapInArrow(unpack, schema)

    def _check_layout(self, result: Matrix, width: int) -> None:
        if (*result.shape, 1, 1)[1] != width:
            raise ShapeError(f"a result of shape {result.shape} needs a name for each column, but got {width}")
        pieces = sorted(result.pieces, key=lambda piece: piece.rows.start) if result.size else []
        sites = [piece.site for piece in pieces]
        if None in sites:
            raise ArgumentError("this result is not at the workers: get it with `to_numpy()`")
        if sites != [site for site in self._rows if site in sites] or any(len(at.cols) != width for at in pieces):
            raise ArgumentError("a result needs one part of whole rows at each worker, in the order of the partitions")
        if self._kept and pieces != [(site, rows, range(width)) for site, rows in self._rows.items() if rows]:
            raise ShapeError("beside the columns in `keep`, a result needs one row for each record")

    def _hang_up(self) -> None:
        while self._lines:
            self._lines.popitem()[1].close()

    def _abort(self) -> None:
        self._hang_up()
        # Spark may not have heard of the job yet.
        while self._thread.is_alive():
            self._context.cancelJobsWithTag(self._tag)
            self._thread.join(POLL_SECONDS)

    def close(self) -> None:
        """Ends the workers and frees their task slots. The session and its matrices end with them."""
        self.session.close()
        self._hang_up()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _read_line(caller: socket.socket, received: bytearray) -> bytes | None:
    """Adds what has arrived to `received`, and gives that if no more of it is to come."""
    try:
        more = caller.recv(MAX_GREETING_LEN)
    except OSError:
        more = b""
    received += more
    return bytes(received) if not more or b"\n" in more or len(received) > MAX_GREETING_LEN else None
