"""Workers in a standalone cluster of two executor processes, each of which claims a card."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest
from pyspark.sql import SparkSession

import fedmat
from fedmat.spark import federate


@pytest.mark.skipif(not (shutil.which("java") or os.environ.get("CI")), reason="SPARK IS NOT TESTED: it needs Java")
def test_tasks_in_two_executors_take_the_cards_that_spark_assigns(tmp_path):
    # A cluster's workers read their settings when Java starts, so it cannot share the other tests' Java.
    environment = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable, "SPARK_SCALA_VERSION": "2.13"}
    subprocess.run([sys.executable, __file__, tmp_path], env=os.environ | environment, check=True, timeout=300)


def run_on_a_cluster(tmp_path):
    cards = tmp_path / "cards.sh"
    cards.write_text("""#!/bin/sh\necho '{"name": "gpu", "addresses": ["7"]}'\n""")
    cards.chmod(0o755)
    (tmp_path / "jars").symlink_to(os.path.join(pyspark.__path__[0], "jars"))
    (tmp_path / "python").symlink_to(os.path.join(pyspark.__path__[0], "python"))
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.test.home": str(tmp_path),
        "spark.executorEnv.SPARK_SCALA_VERSION": "2.13",
        "spark.executorEnv.PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.cores.max": 2,
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "120s",
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.stage.maxConsecutiveAttempts": 1,
        **{f"spark.{level}.resource.gpu.amount": 1 for level in ["worker", "executor", "task"]},
        "spark.worker.resource.gpu.discoveryScript": str(cards),
    }
    with SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate() as spark:
        numbers = spark.range(1000, numPartitions=2)
        with federate(numbers, device="cpu") as federation:
            running = federation.to_dataframe(federation.matrix.cumsum(axis=0))
        assert [row.id for row in running.collect()] == [n * (n + 1) / 2 for n in range(1000)]
        with pytest.raises(fedmat.SiteError) as failure:
            federate(numbers, device="gpu")
        assert "no adapter 7" in str(failure.value.__cause__)


if __name__ == "__main__":
    run_on_a_cluster(Path(sys.argv[1]))
