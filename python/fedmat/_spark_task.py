"""What runs in each of Spark's tasks for `fedmat.spark`.

A task tells the driver its worker's address and id, in one line that is signed with the job's secret. The driver
answers with the names of a result's columns if it wants one back, and hangs up. A driver that dies hangs up too.
"""

import hmac
import json
import socket
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark import BarrierTaskContext

from ._session import Session
from ._sites import Identity, Site
from ._worker import Worker

DATASET = "records"
MAX_GREETING_LEN = 1024
CELLS_IN_A_PARCEL = 1 << 20

# The job's schema is fixed before any result exists, so results leave it as whole Arrow batches.
PARCELS = "partition int, start long, batch binary"
PARCEL = pa.schema({"partition": pa.int32(), "start": pa.int64(), "batch": pa.binary()})


@dataclass(frozen=True)
class Job:
    """What the driver tells its tasks. It holds no private key."""

    driver: tuple[str, int]
    secret: bytes = field(repr=False)
    width: int
    worker_settings: dict[str, Any]

    def _signed(self, text: bytes) -> bytes:
        return hmac.new(self.secret, text, "sha256").hexdigest().encode() + b" " + text + b"\n"

    def read_greeting(self, line: bytes) -> tuple[int, int, int, Site] | None:
        """The attempt, the partition, the number of partitions and the worker, if the line is from a task."""
        text = line.partition(b" ")[2].removesuffix(b"\n")
        if not hmac.compare_digest(line, self._signed(text)):
            return None
        attempt, partition, partitions, address, worker = json.loads(text)
        return attempt, partition, partitions, Site(address, worker)

    def serve(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Serves the first `width` columns until the driver hangs up. The others go beside a result."""
        task = BarrierTaskContext.get()
        # If a task fails, Spark starts them all again, and the driver must not mix two attempts. Agreeing on a number
        # for this one takes Spark a second, in which the records are read.
        with ThreadPoolExecutor(1) as beside:
            numbers = beside.submit(task.allGather, str(task.taskAttemptId()))
            cells, kept = self._split(batches)
        attempt = max(map(int, numbers.result()))
        with socket.create_connection(self.driver) as line, tempfile.TemporaryDirectory(prefix="fedmat-") as scratch:
            line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            host, empty, output = line.getsockname()[0], Path(scratch, "data"), Path(scratch, "output")
            empty.mkdir()
            with Worker(
                {DATASET: cells},
                listen=f"[{host}]:0" if ":" in host else f"{host}:0",
                data=empty,
                output=output,
                threads=max(1, int(task.cpus())),
                gpu=int(card.addresses[0]) if (card := task.resources().get("gpu")) else None,
                copy=False,
                **self.worker_settings,
            ) as worker:
                greeting = [attempt, task.partitionId(), len(task.getTaskInfos()), worker.address, worker.id]
                line.sendall(self._signed(json.dumps(greeting).encode()))
                with line.makefile("rb") as reply:
                    names = reply.read()
            del cells
            for saved in output.glob("*/*") if names else []:
                if saved.suffix != ".json":
                    yield from _parcels(task.partitionId(), _read(saved), json.loads(names), kept)

    def _split(self, batches: Iterable[pa.RecordBatch]) -> tuple[NDArray[np.float64], list[pa.RecordBatch]]:
        cells, kept = [np.empty((0, self.width))], []
        for batch in batches:
            cells.append(batch.select(range(self.width)).to_tensor(null_to_nan=True, row_major=True).to_numpy())
            if batch.num_columns > self.width:
                # A copy, so that the rest of the batch is freed.
                kept.append(batch.select(range(self.width, batch.num_columns)).take(np.arange(len(batch))))
        return np.concatenate(cells), kept


def _read(saved: Path) -> NDArray[np.float64]:
    with Session(identity=Identity.generate(), device="cpu") as session:
        return session.read(saved).to_numpy()


def _parcels(
    partition: int, cells: NDArray[np.float64], names: list[str], kept: list[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    beside = pa.Table.from_batches(kept) if kept else pa.table({})
    step = max(1, CELLS_IN_A_PARCEL // (len(names) + beside.num_columns))
    for start in range(0, len(cells), step):
        columns = [*beside.slice(start, step).columns, *np.ascontiguousarray(cells[start : start + step].T)]
        table, sink = pa.table(columns, names=[*beside.column_names, *names]), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table.combine_chunks())
        yield pa.record_batch([[partition], [start], [sink.getvalue().to_pybytes()]], PARCEL)


def unpack(parcels: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The batches inside what `Job.serve` gave."""
    for batch in parcels:
        for parcel in batch["batch"]:
            yield from pa.ipc.open_stream(parcel.as_buffer())
