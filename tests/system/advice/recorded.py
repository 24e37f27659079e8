"""The figures of real runs. `make test-system SUITE=advice ARGS=--record` renews them."""

import json
from pathlib import Path

from airflow_spark_lifecycle.report.measured_run import MeasuredRun, RoleUsage
from airflow_spark_lifecycle.report.spark_metrics import SparkMetrics

FOLDER = Path(__file__).with_name("runs")


def save(name, report):
    def usage(pods):
        seconds = pods["memory_gib_seconds"] * 1024 / pods["memory_mib"] if pods["memory_mib"] else 0
        return {"cores": pods["cores"], "memory_mib": pods["memory_mib"], "pod_seconds": round(seconds, 1)}

    parts = {
        "seconds": report["running_seconds"],
        "driver": usage(report["driver"]),
        "executors": usage(report["executors"]),
        "metrics": report["spark_metrics"],
    }
    lines = ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in parts.items())
    (FOLDER / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


def load(name):
    data = json.loads((FOLDER / f"{name}.json").read_text())
    roles = RoleUsage(**data["driver"]), RoleUsage(**data["executors"])
    return MeasuredRun(True, data["seconds"], *roles, SparkMetrics.from_json(data["metrics"]))
