"""The committed jar is what its source builds, and loads on every Spark."""

import re
import struct
import zipfile

import pytest

from airflow_spark_lifecycle.report.listener import CLASS_NAME, JAR
from tests.report.listener.build import build

JAVA_8 = 52


def classes():
    with zipfile.ZipFile(JAR) as jar:
        return {name: jar.read(name) for name in jar.namelist() if name.endswith(".class")}


@pytest.mark.slow
def test_the_jar_is_built_from_the_source():
    is_same = build() == JAR.read_bytes()

    assert is_same, "Run `make listener`, and commit the jar."


def test_java_8_can_load_the_listener():
    assert CLASS_NAME.replace(".", "/") + ".class" in classes()
    assert {struct.unpack(">H", code[6:8])[0] for code in classes().values()} == {JAVA_8}


def test_it_uses_only_the_types_that_scala_2_12_and_2_13_share():
    used = {name.decode() for code in classes().values() for name in re.findall(rb"scala/[A-Za-z0-9/]+", code)}

    assert used == {"scala/Option", *(f"scala/collection/{name}" for name in ("Iterable", "Iterator", "Map"))}
