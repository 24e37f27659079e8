"""Builds the listener's jar. The same source always gives the same bytes."""

import io
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pyspark

from airflow_spark_lifecycle.report.listener import JAR
from airflow_spark_lifecycle.sandbox import tools

SOURCES = sorted(JAR.with_name("java").glob("*.java"))
SPARK_JARS = Path(pyspark.__file__).with_name("jars")


def compile_java(sources, folder, class_path=()):
    # Spark 3.5 still runs on Java 8.
    options = ["--release", "8", "-encoding", "UTF-8", "-proc:none", "-g:source,lines", "-J-XX:TieredStopAtLevel=1"]
    class_path = ":".join(map(str, [*class_path, *sorted(SPARK_JARS.glob("*.jar"))]))
    javac = tools.pinned_java_home() / "bin" / "javac"
    subprocess.run([javac, *options, "-cp", class_path, "-d", folder, *sources], env={}, check=True)


def build():
    jar = io.BytesIO()
    # Not compressed, since that depends on the version of zlib. Every entry has ZipInfo's default date.
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(jar, "w") as archive:
        compile_java(SOURCES, folder)
        archive.writestr(zipfile.ZipInfo("META-INF/MANIFEST.MF"), "Manifest-Version: 1.0\r\n\r\n")
        for path in sorted(Path(folder).rglob("*.class")):
            archive.writestr(zipfile.ZipInfo(path.relative_to(folder).as_posix()), path.read_bytes())
    return jar.getvalue()


if __name__ == "__main__":
    JAR.write_bytes(build())
    print(f"Wrote {JAR}, {JAR.stat().st_size:,} bytes.")
