"""Workers inside the tasks of a real local Spark."""

import os
import shutil
import sys
import time
import warnings
from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
import pytest
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as sql
from test_docs import run_examples

import fedmat
from fedmat import _spark_task
from fedmat.spark import federate

ROWS, SLOTS = 3000, 3


@pytest.fixture(scope="module")
def spark() -> Iterator[SparkSession]:
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        message = "SPARK IS NOT TESTED: it needs Java 17 or later"
        assert not os.environ.get("CI"), message
        warnings.warn(message, stacklevel=1)
        pytest.skip(message)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": SLOTS,
        "spark.sql.execution.arrow.maxRecordsPerBatch": 256,
        "spark.stage.maxConsecutiveAttempts": 1,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        with SparkSession.builder.master(f"local[{SLOTS}]").config(map=settings).getOrCreate() as spark:
            yield spark


@pytest.fixture
def days(spark: SparkSession) -> DataFrame:
    return spark.range(ROWS, numPartitions=SLOTS).select(
        sql.date_add(sql.lit(date(2000, 1, 1)), sql.col("id").cast("int")).alias("day"),
        sql.sin("id").alias("a.b"),
        (sql.col("id") % 7).alias("count"),
    )


def assert_slots_are_free(spark: SparkSession) -> None:
    """A barrier stage starts only when every one of its tasks has a slot."""
    assert spark.sparkContext.range(SLOTS, numSlices=SLOTS).barrier().mapPartitions(list).count() == SLOTS


def test_summaries_and_a_scan_that_returns_to_spark(spark: SparkSession, days: DataFrame) -> None:
    pooled = np.column_stack([np.sin(np.arange(ROWS)), np.arange(ROWS) % 7])
    with federate(days, keep="day") as federation:
        x = federation.matrix
        assert [piece.site for piece in x.pieces] == ["partition0", "partition1", "partition2"]
        np.testing.assert_allclose(x.T @ x, pooled.T @ pooled, rtol=1e-11)
        for result, error in [(x[1:], fedmat.ShapeError), (x.T, fedmat.ShapeError), (x.T @ x, fedmat.ArgumentError)]:
            with pytest.raises(error):
                federation.to_dataframe(result)
        with pytest.raises(fedmat.RefusedError):
            x.to_numpy()
        running = federation.to_dataframe(x.cumsum(axis=0))
        assert running.first() == (date(2000, 1, 1), 0, 0)

    result = running.toArrow()
    assert result.column_names == ["day", "a.b", "count"]
    assert result["day"].to_pylist() == [date(2000, 1, 1) + timedelta(day) for day in range(ROWS)]
    np.testing.assert_allclose(result["a.b"], pooled[:, 0].cumsum(), atol=1e-12)
    by_spark = days.select(sql.sum("count").over(Window.orderBy("day")).alias("count")).toArrow()
    assert result["count"].to_pylist() == by_spark["count"].to_pylist()
    assert running.rdd.getNumPartitions() == SLOTS


def test_an_empty_partition_nulls_and_a_filtered_result(spark: SparkSession) -> None:
    frame = spark.range(30, numPartitions=SLOTS).filter("id < 10 or id >= 20")
    frame = frame.select("id", sql.when(sql.col("id") != 3, sql.col("id") > 5).alias("flag"))
    with federate(frame, release="rows") as federation:
        x = federation.matrix
        np.testing.assert_array_equal(
            x.to_numpy(), [[at, np.nan if at == 3 else at > 5] for at in [*range(10), *range(20, 30)]]
        )
        with pytest.raises(fedmat.ArgumentError, match="order of the partitions"):
            federation.to_dataframe(x[::-1])
        late = federation.to_dataframe(x[x[:, 0] > 26][:, 0], "late")
    assert [row.late for row in late.collect()] == [27, 28, 29]


def test_leaving_the_context_ends_the_workers(spark: SparkSession, days: DataFrame) -> None:
    with pytest.raises(ZeroDivisionError), federate(days, "count") as federation:
        print(1 / 0)
    with pytest.raises(fedmat.ArgumentError, match="closed"):
        federation.matrix.sum()
    assert_slots_are_free(spark)


def test_too_few_slots_and_unfit_columns_are_errors_at_once(spark: SparkSession, days: DataFrame) -> None:
    with pytest.raises(fedmat.LimitError, match=r"4 partitions .* Spark has 3"):
        federate(spark.range(100, numPartitions=SLOTS + 1))
    with pytest.raises(fedmat.ArgumentError, match="'day' holds date"):
        federate(days)
    with pytest.raises(fedmat.ArgumentError, match="no column 'size'"):
        federate(days, ["size"])
    with pytest.raises(fedmat.ArgumentError, match="summaries, rows"):
        federate(days, "count", release="all")


def test_a_failing_task_is_reported(spark: SparkSession) -> None:
    frame = spark.range(30, numPartitions=SLOTS).selectExpr("if(id = 25, raise_error('a bad record'), id) as value")
    with pytest.raises(fedmat.SiteError) as failure:
        federate(frame)
    assert "a bad record" in str(failure.value.__cause__)
    assert_slots_are_free(spark)


def test_slots_that_stay_busy_time_out(spark: SparkSession, days: DataFrame) -> None:
    with federate(days, "count"), pytest.raises(fedmat.SiteError, match="0 of 3 workers"):
        federate(days, "count", timeout=1)
    assert_slots_are_free(spark)


def test_a_greeting_without_the_jobs_secret_is_ignored() -> None:
    ours, theirs = (_spark_task.Job(("127.0.0.1", 0), secret, 1, {}) for secret in [b"ours", b"theirs"])
    greeting = b'[7, 0, 1, "127.0.0.1:1", "id"]'
    assert ours.read_greeting(ours._signed(greeting)) == (7, 0, 1, fedmat.Site("127.0.0.1:1", "id"))
    for line in [theirs._signed(greeting), ours._signed(greeting).replace(b":1", b":2"), greeting, b"", b"\xff\n"]:
        assert ours.read_greeting(line) is None


def test_the_manuals_examples(spark: SparkSession) -> None:
    page = run_examples("docs/spark.md")
    flows = np.array(page["days"].toArrow()["flow"])
    np.testing.assert_allclose(page["totals"].toArrow()["flow_so_far"], flows.cumsum(), atol=1e-9)
    np.testing.assert_array_equal(page["peaks"].toArrow()["peak"], np.maximum.accumulate(flows))


def test_a_lost_task_is_a_site_error(spark: SparkSession, days: DataFrame) -> None:
    with federate(days, "count") as federation:
        spark.sparkContext.cancelAllJobs()
        federation._thread.join()
        # Spark tells the driver before the tasks' processes have ended.
        with pytest.raises(fedmat.SiteError, match="partition"):
            for shift in range(600):
                float((federation.matrix + shift).sum())
                time.sleep(0.1)
    assert_slots_are_free(spark)
