"""Every image is taken for the stock Spark image, played by the installed PySpark."""

import functools
import importlib.util
import os
import re
import sys
from pathlib import Path

from airflow_spark_lifecycle.sandbox.errors import SandboxError
from airflow_spark_lifecycle.sandbox.node.machine import ADDRESS, CannotStart

HOME_IN_IMAGE = "/opt/spark"

_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?:(?P<host>[a-zA-Z0-9.-]+)(?::\d+)?/)?{_PART}(?:/{_PART})*(?::\w[\w.-]{{0,127}})?(?:@\w+:[0-9a-f]{{32,}})?",
    re.ASCII,
)
_OPTIONS_WITHOUT_VALUE = {"--verbose", "-v", "--supervise", "--load-spark-defaults"}
_LOCAL_MODE = (
    "--master=local[2]",
    "--deploy-mode=client",
    f"--conf=spark.driver.host={ADDRESS}",
    f"--conf=spark.driver.bindAddress={ADDRESS}",
    # Drivers share one network here.
    "--conf=spark.driver.port=0",
    "--conf=spark.driver.blockManager.port=0",
    "--conf=spark.blockManager.port=0",
)


@functools.cache
def home() -> Path:
    module = importlib.util.find_spec("pyspark")
    if module is None or module.origin is None:
        raise SandboxError("The sandbox's node needs PySpark: install airflow-spark-lifecycle[sandbox].")
    return Path(module.origin).parent


def pull(image: str) -> None:
    reference = _REFERENCE.fullmatch(image)
    if reference is None:
        message = f'Failed to apply default image tag "{image}": couldn\'t parse image name: invalid reference format'
        raise CannotStart("InvalidImageName", message)
    if (host := reference["host"] or "").endswith(".invalid"):
        raise CannotStart("ErrImagePull", f'failed to pull and unpack image "{image}": lookup {host}: no such host')


def environment(java_home: Path) -> dict[str, str]:
    """Of the host's environment only the PATH gets in."""
    folders = (Path(sys.executable).parent, java_home / "bin", os.environ.get("PATH", os.defpath))
    return {
        "PATH": os.pathsep.join(map(str, folders)),
        "LANG": "C.UTF-8",
        "JAVA_HOME": str(java_home),
        "SPARK_HOME": str(home()),
        "SPARK_LOCAL_IP": ADDRESS,
        # Jobs here are short, and the optimizing compiler would cost more than it saves.
        "SPARK_SUBMIT_OPTS": "-XX:TieredStopAtLevel=1",
        "PYSPARK_PYTHON": sys.executable,
    }


def entry_point(arguments: list[str]) -> list[str]:
    """`driver` means spark-submit, and anything else is a command."""
    if arguments[:1] != ["driver"]:
        return arguments or ["true"]
    end = 1
    while end < len(arguments) and (option := arguments[end]).startswith("-"):
        end += 1 if "=" in option or option in _OPTIONS_WITHOUT_VALUE else 2
    # Of two equal options the later one counts.
    return [str(home() / "bin" / "spark-submit"), *arguments[1:end], *_LOCAL_MODE, *arguments[end:]]
