"""Times a cumulative sum through `fedmat.spark` beside Spark's own window function, on local Spark.

    python/release.sh benches/spark.py [--sizes 100000x4,2000000x10]

Both start from a cached DataFrame in order, and end with a DataFrame whose every cell is then summed. A figure is the
median of three runs after one to warm up. It exits with 1 if the two disagree.
"""

import argparse
import itertools
import math
import os
import statistics
import sys
import time
from collections.abc import Iterator

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as sql

from fedmat.spark import federate

RUNS = 3


def checksum(frame: DataFrame, columns: list[str]) -> list[float]:
    return list(frame.select(sql.sum("id"), *map(sql.sum, columns)).first())


def by_window(frame: DataFrame, columns: list[str]) -> Iterator[list[float] | None]:
    so_far = Window.orderBy("id").rowsBetween(Window.unboundedPreceding, Window.currentRow)
    yield checksum(frame.select("id", *(sql.sum(name).over(so_far).alias(name) for name in columns)), columns)


def by_fedmat(frame: DataFrame, columns: list[str]) -> Iterator[list[float] | None]:
    """Pauses after each step: into the workers, the scan, back to Spark, and reading the result."""
    with federate(frame, keep="id") as federation:
        yield None
        running = federation.matrix.cumsum(axis=0)
        federation.session.compute(running)
        yield None
        result = federation.to_dataframe(running)
    yield None
    yield checksum(result, columns)


def timed(steps: Iterator[list[float] | None]) -> tuple[list[float], list[float]]:
    """The seconds of each step, and the last one's result."""
    marks, results = [time.perf_counter()], []
    for result in steps:
        marks.append(time.perf_counter())
        results.append(result)
    return [end - start for start, end in itertools.pairwise(marks)], results[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", default="100000x4,2000000x10", help="ROWSxCOLUMNS, separated by commas")
    parser.add_argument("--slots", type=int, default=os.cpu_count())
    parser.add_argument("--fedmat", help="unused: the package holds the worker")
    args = parser.parse_args()
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.driver.memory": "6g"}
    spark = SparkSession.builder.master(f"local[{args.slots}]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    print(f"{'seconds':18}" + "".join(f"{title:>10}" for title in ["window", "fedmat", "in", "scan", "out", "read"]))
    for size in args.sizes.split(","):
        rows, cols = map(int, size.split("x"))
        columns = [f"c{at}" for at in range(cols)]
        values = [sql.rand(at).alias(name) for at, name in enumerate(columns)]
        frame = spark.range(rows, numPartitions=args.slots).select("id", *values).cache()
        runs = [(timed(by_window(frame, columns)), timed(by_fedmat(frame, columns))) for _ in range(RUNS + 1)]
        for (_, theirs), (_, ours) in runs:
            if not all(math.isclose(a, b, rel_tol=1e-9) for a, b in zip(ours, theirs, strict=True)):
                sys.exit(f"the results differ at {size}: {ours} against {theirs}")
        seconds = [[*window, sum(steps), *steps] for (window, _), (steps, _) in runs[1:]]
        medians = map(statistics.median, zip(*seconds, strict=True))
        print(f"{f'{rows:,} x {cols}':18}" + "".join(f"{median:10.3f}" for median in medians))
        frame.unpersist()
    spark.stop()


if __name__ == "__main__":
    main()
