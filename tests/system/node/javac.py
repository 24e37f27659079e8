"""Compiles against Spark, with the node's own Java. Debian's runtime has the compiler's module, though no javac."""

import subprocess

from airflow_spark_lifecycle.sandbox.node import spark_image
from tests.backends.native.spark_submit import QUICK_START
from tests.system.node.cluster import debian


def compile_java(sources, folder):
    javac = [debian.java_home() / "bin" / "java", *QUICK_START.split(), "-m", "jdk.compiler/com.sun.tools.javac.Main"]
    class_path = ":".join(map(str, (spark_image.home() / "jars").glob("*.jar")))
    subprocess.run([*javac, "-nowarn", "-proc:none", "-cp", class_path, "-d", folder, *sources], check=True)
