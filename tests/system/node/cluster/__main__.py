"""Start or stop a real one-node Kubernetes. `up` prints the path of its kubeconfig."""

import argparse
import logging
import sys

from airflow_spark_lifecycle.sandbox.errors import SandboxError
from tests.system.node.cluster import down, up


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.system.node.cluster", description=__doc__)
    parser.add_argument("action", choices=["up", "down"])
    parser.add_argument("--name", default="default", help="nodes with different names are independent")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        if arguments.action == "up":
            print(up(arguments.name).kubeconfig)
        else:
            down(arguments.name)
    except SandboxError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
