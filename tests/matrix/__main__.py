"""Runs a short selection of the tests on each supported Airflow: `python -m tests.matrix [2.11 3.0 ...]`."""

import argparse
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")

# With what each release needs besides its own requirements, which newer libraries have outgrown.
VERSIONS = {
    "2.11": ("cryptography<47",),
    "3.0": ("cadwyn<6", "cryptography<47", "fastapi<0.118", "structlog<26"),
    "3.1": ("cryptography<47", "sqlalchemy<2.1", "structlog<26"),
    "3.2": ("cadwyn<7", "fastapi<0.137", "pydantic<2.14", "sqlalchemy<2.1", "svcs<26"),
    "3.3": (),
}
ONLY_HERE = ("apache-airflow-providers-openlineage", "statsd")
SELECTION = (
    "tests/matrix/check_airflow.py",
    "tests/switching",
    "tests/scenarios/test_kills.py",
    "tests/scenarios/test_one_run.py::test_retry_adopts_a_running_job",
    "tests/scenarios/test_sensor.py::test_clearing_leaves_a_hand_over_and_failing_stops_it",
    "tests/scenarios/test_time_limits.py::test_the_deadline_holds_when_no_trigger_runs",
)


def oldest_providers():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return [each.replace(">=", "==") for each in declared if each.startswith("apache-airflow-providers-")]


def commands(version, pytest_arguments):
    venv = ROOT / "build" / "matrix" / version
    packages = (f"apache-airflow=={version}.*", *oldest_providers(), *VERSIONS[version], *ONLY_HERE)
    yield UV, "venv", "--quiet", "--allow-existing", "--python", sys.executable, venv
    yield UV, "pip", "install", "--quiet", "--python", venv, "--editable", ".[sandbox]", "--group", "test", *packages
    options = ("-q", "-p", "tests.matrix.older_airflow", "--backends=kubeflow")
    yield venv / "bin" / "python", "-m", "pytest", *options, *pytest_arguments, *SELECTION


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.matrix", epilog="Options such as -x go to pytest.")
    parser.add_argument("versions", nargs="*", metavar="VERSION", help=f"by default all: {' '.join(VERSIONS)}")
    options, pytest_arguments = parser.parse_known_args()
    if unknown := set(options.versions) - set(VERSIONS):
        parser.error(f"{min(unknown)} is none of {', '.join(VERSIONS)}")
    passed = {}
    for version in options.versions or VERSIONS:
        print(f"=== Airflow {version}", flush=True)
        passed[version] = all(subprocess.call(each, cwd=ROOT) == 0 for each in commands(version, pytest_arguments))
    for version, has_passed in passed.items():
        print(f"Airflow {version}: {'passed' if has_passed else 'FAILED'}")
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
