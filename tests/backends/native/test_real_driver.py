"""Real Spark, on the sandbox's stand-in node, reports what it was given."""

import json

import pytest

from tests.backends.native.planning import AWKWARD, create, plan
from tests.backends.native.spark_submit import QUICK_START
from tests.support.sandbox import new_namespace
from tests.support.waiting import eventually

APPLICATION = b"""
import json, os, sys
from pyspark import SparkContext, SparkFiles
import helper

sc = SparkContext()
conf = sc.getConf()
seen = {
    "args": sys.argv[2:],
    "env": {name: value for name, value in os.environ.items() if name.startswith("GIVEN_")},
    "conf": {key: value for key, value in conf.getAll() if key.startswith("spark.given.")},
    "task": sc.parallelize([0], 1).map(lambda _: helper.read(SparkFiles.get("d\\xe9j\\xe0 vu.txt"))).first(),
}
with open(sys.argv[1], "w") as report:
    json.dump(seen, report)
"""


@pytest.mark.slow
def test_values_and_files_arrive_as_given(stand_ins, tmp_path):
    namespace = new_namespace(stand_ins)
    values = dict(enumerate([*AWKWARD, "carriage\r\nreturn"]))
    env = {f"GIVEN_{index}": value for index, value in values.items()}
    secret_env = {f"GIVEN_HIDDEN_{index}": value for index, value in values.items()}
    conf = {f"spark.given.{kind}{index}": value for index, value in values.items() for kind in ("a b", "token")}
    planned = plan(
        namespace=namespace,
        application="job.py",
        application_args=[str(tmp_path / "report"), *AWKWARD],
        py_files="helper.py",
        files="déjà vu.txt",
        shipped_files={
            "job.py": APPLICATION,
            "helper.py": b"read = lambda path: open(path).read()",
            "déjà vu.txt": b"hi",
        },
        env_vars=env,
        secret_env=secret_env,
        conf={
            **conf,
            "spark.master": "local[1]",
            "spark.ui.enabled": False,
            "spark.driver.extraJavaOptions": QUICK_START,
        },
    )
    create(stand_ins.admin, planned)
    status = eventually(
        lambda: stand_ins.admin.get(f"/api/v1/namespaces/{namespace}/pods/run")["status"],
        lambda status: status["phase"] in ("Succeeded", "Failed"),
    )
    assert status["phase"] == "Succeeded", status
    seen = json.loads((tmp_path / "report").read_text())
    assert seen == {"args": AWKWARD, "env": env | secret_env, "conf": conf, "task": "hi"}
