"""Installs the package beside each supported Airflow, and tests it there: `python -m tests.matrix [2.11.0 ...]`."""

import argparse
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from tests.matrix.versions import PINNED

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
CONSTRAINT_FILES = ROOT.parent / "shared" / "constraints"

NEWEST = "newest"
VERSIONS = (*PINNED, NEWEST)
ONLY_HERE = ("apache-airflow-providers-openlineage", "statsd")
CHECKS = "tests/matrix/check_airflow.py"
SHORT_SELECTION = (
    "--backends=kubeflow",
    CHECKS,
    "tests/migration",
    "tests/operators",
    "tests/sensors",
    "tests/tasks",
    "tests/inputs/test_job_credentials.py",
    "tests/hooks/test_connections.py",
    "tests/kube/test_credentials.py",
    "tests/scenarios/test_kills.py",
    "tests/scenarios/test_relaunch.py::test_the_job_is_launched_again_with_twice_the_heap",
    "tests/scenarios/test_one_run.py::test_retry_adopts_a_running_job",
    "tests/scenarios/test_sensor.py::test_clearing_leaves_a_hand_over_and_failing_stops_it",
    "tests/scenarios/test_time_limits.py::test_the_deadline_holds_when_no_trigger_runs",
)
ALL_SCENARIOS = ("-n", "6", "--dist=loadgroup", "tests/scenarios")
LIVE = ("-m", "any_airflow", "tests/system/live")
FIRST_LIVE = ("-m", "any_airflow", "tests/system/live/test_1_tasks.py")


def installations(version):
    """The arguments of each `uv pip install`. The last one fails if the package needs a pin to move."""
    package = ("--editable", ".[sandbox]", "--group", "test", *ONLY_HERE)
    built_pyspark = f"pyspark=={metadata.version('pyspark')}"  # Any other takes a minute to download and build.
    if version == NEWEST:
        return [(built_pyspark, *package)]
    pins = [f"{name}=={pin}" for name, pin in PINNED[version].pins().items()]
    if (whole_file := CONSTRAINT_FILES / f"airflow-{version}.txt").exists():
        print(f"With every pin of {whole_file}", flush=True)
        return [(*pins, "--constraints", whole_file, *package)]
    # Two steps, because the sandbox needs packages that are younger than that day.
    return [(*pins, *ONLY_HERE, "--exclude-newer", PINNED[version].as_of), (*pins, built_pyspark, *package)]


def untested(installed, constraints):
    """Airflow's packages and the Kubernetes client, where two outputs of `pip freeze` disagree."""
    pins = dict(line.split("==") for line in constraints.splitlines() if "==" in line)
    found = (line.split("==") for line in installed.splitlines() if line.startswith(("apache-airflow", "kubernetes==")))
    return [f"{name} {version}" for name, version in found if pins.get(name, version) != version]


def selections(version, venv):
    """The arguments of each pytest run."""
    if version != NEWEST:
        return [SHORT_SELECTION]
    installed = subprocess.check_output([UV, "pip", "freeze", "--quiet", "--python", venv], text=True)
    if others := untested(installed, (ROOT / "constraints.txt").read_text()):
        print(f"A fresh install gets {', '.join(others)}, unlike constraints.txt.", flush=True)
        return [SHORT_SELECTION, FIRST_LIVE]
    print("A fresh install gets the Airflow of constraints.txt, which the other tests use.", flush=True)
    return [(CHECKS,)]


def commands(version, python, selection, pytest_options):
    venv = ROOT / "build" / "matrix" / version
    yield UV, "venv", "--quiet", "--clear", "--python", python, venv
    for arguments in installations(version):
        yield UV, "pip", "install", "--quiet", "--python", venv, *arguments
    for tests in [selection] if selection else selections(version, venv):
        yield venv / "bin" / "python", "-m", "pytest", "-q", "-p", "tests.matrix.older_airflow", *tests, *pytest_options


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.matrix", epilog="Options such as -x go to pytest.")
    parser.add_argument("versions", nargs="*", metavar="VERSION", help=f"by default all: {' '.join(VERSIONS)}")
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for; by default this one")
    instead = parser.add_mutually_exclusive_group()
    for flag, tests, what in (("--scenarios", ALL_SCENARIOS, "every scenario"), ("--live", LIVE, "a live Airflow")):
        text = f"run {what} instead of the short selection"
        instead.add_argument(flag, dest="selection", action="store_const", const=tests, help=text)
    options, pytest_options = parser.parse_known_args()
    if unknown := set(options.versions) - set(VERSIONS):
        parser.error(f"{min(unknown)} is none of {', '.join(VERSIONS)}")
    passed = {}
    for version in options.versions or VERSIONS:
        print(f"=== Airflow {version}", flush=True)
        steps = commands(version, options.python, options.selection, pytest_options)
        passed[version] = all(subprocess.call(each, cwd=ROOT) == 0 for each in steps)
    for version, has_passed in passed.items():
        print(f"Airflow {version}: {'passed' if has_passed else 'FAILED'}")
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
