import itertools
import os
import random
import subprocess
import sys
import zipfile

import pytest

from airflow_spark_lifecycle.backends.native.local_files import ship_local_files
from airflow_spark_lifecycle.errors import ManifestError
from airflow_spark_lifecycle.inputs.worker_files import MAX_BYTES
from tests.backends.native.planning import driver_conf, job, plan

TEMPLATE_FILE = "spark.kubernetes.driver.podTemplateFile"


@pytest.fixture
def folder(tmp_path):
    base = tmp_path / "dags [v2]"
    (base / "lib").mkdir(parents=True)
    for name in ("job.py", "a.py", "lib/a.py", "lib/b.py", "my env.tgz"):
        (base / name).write_text(name)
    (base / "big").write_bytes(b"x" * (MAX_BYTES + 1))
    (base / "pod.yaml").write_text("---\nspec:\n  priorityClassName: low\n")
    (base / "broken.yaml").write_text("a: b\npassword: hunter2: [")
    return base


def test_paths_globs_and_file_uris_are_shipped(folder):
    given = job(
        application="job.py",
        py_files="lib/*.py,s3a://bucket/c.py",
        files=["given.txt"],
        shipped_files={"given.txt": b"given"},
        conf={"spark.archives": f"{(folder / 'my env.tgz').as_uri()}#env"},
    )
    shipped = ship_local_files(given, base=folder)
    assert shipped.shipped_files == {
        "job.py": b"job.py",
        "a.py": b"lib/a.py",
        "b.py": b"lib/b.py",
        "my env.tgz": b"my env.tgz",
        "given.txt": b"given",
    }
    conf = driver_conf(plan(shipped))
    assert (
        conf["spark.submit.pyFiles"]
        == "file:///opt/spark/shipped/a.py,file:///opt/spark/shipped/b.py,s3a://bucket/c.py"
    )
    assert conf["spark.archives"] == "file:///opt/spark/shipped/my%20env.tgz#env"
    assert ship_local_files(shipped, base=folder) == shipped


def test_a_packages_folder_is_zipped_so_that_python_can_import_it(folder, tmp_path):
    package = folder / "shop"
    for name in ("__init__.py", "no_init/tax.py", "rates.csv", ".env", "__pycache__/old.pyc"):
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text("RATE = 19")
    (package / "no_init" / "circle").symlink_to(package)

    shipped = ship_local_files(job(py_files="shop/"), base=folder)

    (archive := tmp_path / "shop.zip").write_bytes(shipped.shipped_files["shop.zip"])
    code = f"import sys; sys.path.insert(0, {str(archive)!r}); from shop.no_init import tax; print(tax.RATE)"
    assert subprocess.check_output([sys.executable, "-I", "-c", code], text=True) == "19\n"
    with zipfile.ZipFile(archive) as content:
        files = [name for name in content.namelist() if not name.endswith("/")]
    assert files == ["shop/__init__.py", "shop/no_init/tax.py", "shop/rates.csv"]
    assert driver_conf(plan(shipped))["spark.submit.pyFiles"] == "file:///opt/spark/shipped/shop.zip"
    os.utime(package / "rates.csv", (0, 0))
    assert ship_local_files(job(py_files="shop"), base=folder) == shipped


def test_the_limit_is_on_the_zipped_package_and_says_what_to_do(folder):
    (folder / "lib" / "table.txt").write_bytes(b"x" * 2 * MAX_BYTES)
    assert ship_local_files(job(py_files="lib"), base=folder).shipped_files.keys() == {"lib.zip"}

    (folder / "lib" / "model.bin").write_bytes(random.Random(0).randbytes(MAX_BYTES))
    with pytest.raises(ManifestError, match=r"py_files .*lib/\S+' the job's files pass .* local:///path, or .* s3a://"):
        ship_local_files(job(py_files="lib"), base=folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_properties_file_and_the_template_that_it_names_are_read(folder, encoding):
    (folder / "conf").write_bytes(f"spark.city Zürich\r\n{TEMPLATE_FILE}=pod.yaml\r\n".encode(encoding))
    planned = plan(ship_local_files(job(), properties_file="conf", base=folder))
    assert driver_conf(planned)["spark.city"] == "Zürich"
    assert planned.pod["spec"]["priorityClassName"] == "low"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"application": "missing.py"}, "application: .*missing.py.* is not a file on the worker"),
        ({"application": "lib/*.py"}, "more than one file"),
        ({"files": "lib"}, "files .*is not a file"),
        ({"py_files": "."}, "can't import a package called 'dags .v2.'"),
        ({"jars": "big"}, "jars .*1,048,576 bytes"),
        ({"py_files": "a.py,lib/a.py"}, "two different files are called 'a.py'"),
        ({"conf": {TEMPLATE_FILE: "broken.yaml"}}, r"not valid YAML, at line 2\.$"),
        ({"conf": {TEMPLATE_FILE: "pod.yaml"}, "driver_pod_template": {}}, "not both"),
    ],
)
def test_a_file_that_cannot_be_shipped_is_named(folder, arguments, message):
    with pytest.raises(ManifestError, match=message):
        ship_local_files(job(**arguments), base=folder)


@pytest.mark.parametrize("arguments", [{"py_files": "lib"}, {"files": "lib/*.csv"}])
def test_a_file_whose_name_is_not_utf_8_is_named(folder, arguments):
    (folder / "lib" / os.fsdecode("café.csv".encode("latin-1"))).touch()
    with pytest.raises(ManifestError, match=r"lib/caf\\udce9.csv' is not UTF-8"):
        ship_local_files(job(**arguments), base=folder)


@pytest.mark.parametrize("marker", ["pyvenv.cfg", "conda-meta"])
def test_a_virtual_environment_in_a_package_is_named(folder, marker):
    (folder / "lib" / "env").mkdir()
    (folder / "lib" / "env" / marker).touch()
    with pytest.raises(ManifestError, match="lib/env' is a virtual environment"):
        ship_local_files(job(py_files="lib"), base=folder)


def test_the_largest_part_of_a_package_that_is_too_large_is_named(folder):
    (folder / "lib" / "assets").mkdir()
    for n in range(5):
        (folder / "lib" / "assets" / f"{n}.bin").write_bytes(random.Random(n).randbytes(MAX_BYTES // 4))
    with pytest.raises(ManifestError, match="lib/assets'"):
        ship_local_files(job(py_files="lib"), base=folder)


def test_folders_may_link_to_a_shared_one_but_not_all_to_each_other(folder):
    parts = [folder / "shop" / f"part{n}" for n in range(12)]
    for part in parts:
        part.mkdir(parents=True)
        (part / "lib").symlink_to(folder / "lib")
    assert b"shop/part11/lib/a.py" in ship_local_files(job(py_files="shop"), base=folder).shipped_files["shop.zip"]

    for part, other in itertools.permutations(parts, 2):
        (part / other.name).symlink_to(other)
    with pytest.raises(ManifestError, match=r"links in .*shop' lead to .* more than 100 times"):
        ship_local_files(job(py_files="shop"), base=folder)
