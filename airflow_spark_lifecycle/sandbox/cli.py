"""`spark-lifecycle sandbox`: a local cluster to try DAGs on. Only `up`'s exports go to standard output."""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib.util
import shlex
import shutil
import sys
from collections.abc import Callable

_EXTRA_MODULES = ("cryptography", "psutil", "pyspark", "rattler")
_SETTLE_SECONDS = 5
_NOT_FOUND = 127


def add_commands(subparsers: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    summary = "a local Kubernetes cluster that needs no root or Docker"
    commands = subparsers.add_parser("sandbox", help=summary, description=summary).add_subparsers(
        dest="sandbox_command", required=True
    )
    commands.add_parser("up", help="start it in the background and print its exports").set_defaults(run=_up)
    commands.add_parser("down", help="stop it and throw its data away").set_defaults(run=_down)
    run = commands.add_parser("run", help="run a command against it", usage="%(prog)s -- COMMAND [ARGUMENT ...]")
    run.add_argument("sandbox_argv", nargs=argparse.REMAINDER, metavar="COMMAND")
    run.set_defaults(run=_run)


def _needs_the_extra(command: Callable[[argparse.Namespace], int]) -> Callable[[argparse.Namespace], int]:
    @functools.wraps(command)
    def guarded(args: argparse.Namespace) -> int:
        if missing := [name for name in _EXTRA_MODULES if importlib.util.find_spec(name) is None]:
            _say(f"The sandbox needs {', '.join(missing)}: pip install 'airflow-spark-lifecycle[sandbox]'")
            return 1
        from airflow_spark_lifecycle.sandbox.errors import SandboxError

        try:
            return command(args)
        except (SandboxError, OSError) as error:
            _say(str(error))
            return 1

    return guarded


@_needs_the_extra
def _up(_args: argparse.Namespace) -> int:
    from airflow_spark_lifecycle.sandbox import background

    sandbox = background.start()
    _say_what_is_real()
    _say(f"Its logs are in {sandbox.logs}. Stop it with: spark-lifecycle sandbox down")
    for name, value in sandbox.environment.items():
        print(f"export {name}={shlex.quote(value)}")
    return 0


@_needs_the_extra
def _down(_args: argparse.Namespace) -> int:
    from airflow_spark_lifecycle.sandbox import background

    _say("The sandbox is down." if background.stop() else "No sandbox was up.")
    return 0


@_needs_the_extra
def _run(args: argparse.Namespace) -> int:
    from airflow_spark_lifecycle.sandbox import background, cluster, command
    from airflow_spark_lifecycle.sandbox.errors import SandboxError

    argv = args.sandbox_argv[1:] if args.sandbox_argv[:1] == ["--"] else args.sandbox_argv
    if not argv:
        _say("Name a command: spark-lifecycle sandbox run -- COMMAND")
        return 2
    if shutil.which(argv[0]) is None:
        _say(f"Command not found: {argv[0]}")
        return _NOT_FOUND
    with contextlib.ExitStack() as stack:
        sandbox = background.current() or stack.enter_context(cluster.running())
        _say_what_is_real()
        code = command.run(argv, sandbox.environment)
        try:
            left = sandbox.leftovers_after(_SETTLE_SECONDS)
        except (SandboxError, OSError) as error:
            _say(f"Could not see what was left in the cluster: {error}")
        else:
            _say("\n  ".join(["Left in the cluster:", *left]) if left else "The cluster was left empty.")
    return code


def _say_what_is_real() -> None:
    from airflow_spark_lifecycle.sandbox.tools import KUBERNETES_VERSION

    _say(
        "The sandbox is up.\n"
        f"  Real: Kubernetes {KUBERNETES_VERSION} (etcd, API server, controller manager), and Spark in local mode.\n"
        "  Stand-ins: the node, which runs containers as local processes, and the Kubeflow Spark operator."
    )


def _say(text: str) -> None:
    print(text, file=sys.stderr)
