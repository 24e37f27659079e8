"""The Spark listener that runs inside a driver. Its source is in `java/`, and `make listener` rebuilds the jar."""

from collections.abc import Mapping
from pathlib import Path

JAR = Path(__file__).with_name("spark-lifecycle-listener.jar")
CLASS_NAME = "airflow_spark_lifecycle.MetricsListener"

PROPERTIES: Mapping[str, str] = {
    # By default an executor reads its memory only for a heartbeat, every 10 s. Reading much more often than this
    # would cost over 1% on Spark 3.5, which starts pgrep once for each process of the executor at every reading.
    "spark.executor.metrics.pollingInterval": "3s",
    # Nothing else shows the resident size of an executor and its Python workers.
    "spark.executor.processTreeMetrics.enabled": "true",
}
"""What the listener needs besides its own name in `spark.extraListeners`."""
