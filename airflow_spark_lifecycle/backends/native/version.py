"""The version of Spark in the driver's image, on which the defaults of spark-submit depend."""

import re
from dataclasses import dataclass

from airflow_spark_lifecycle.backends.native.conf import image_of
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.spark.properties import Conf
from airflow_spark_lifecycle.spark.values import as_text

_VERSION = r"(?P<major>\d{1,3})\.(?P<minor>\d{1,3})(?:\.\d{1,3})?(?:-[-.\w]*)?"
# The names that Spark gives its own images. The tag of any other is as likely to be the application's version.
_STOCK_IMAGE = re.compile(rf"(?:.*/)?spark(?:-py|-r)?:v?{_VERSION}(?:@.*)?", re.ASCII)
_PLACEHOLDER = "{{SPARK_VERSION}}"


@dataclass(frozen=True)
class SparkVersion:
    release: tuple[int, int] = (4, 0)
    given: str | None = None
    """The job's `spark_version`. None if the release was read from the image's tag, or assumed."""

    def fill_in(self, image: str) -> str:
        if _PLACEHOLDER not in image:
            return image
        if self.given is None or self.given.count(".") < 2:
            raise ManifestError(f"The image has {_PLACEHOLDER} in it, which needs a whole spark_version, as in 4.1.1.")
        return image.replace(_PLACEHOLDER, self.given)


def spark_version(given: object, conf: Conf) -> SparkVersion:
    if given in (None, ""):
        tag = _STOCK_IMAGE.fullmatch(image_of(conf, "driver") or "")
        return SparkVersion(_release(tag)) if tag else SparkVersion()
    version = re.fullmatch(_VERSION, as_text("spark_version", given), re.ASCII)
    if version is None:
        raise ManifestError("spark_version must be a version of Spark, such as 3.5 or 4.2.1.")
    return SparkVersion(_release(version), version[0])


def _release(version: re.Match[str]) -> tuple[int, int]:
    return int(version["major"]), int(version["minor"])
