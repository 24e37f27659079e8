"""Runs many histories, or replays one."""

import argparse
import gc
import multiprocessing
import os
import sys
import tempfile
import time
from collections import Counter, defaultdict
from functools import partial

from tests.simulation.scenario import BACKENDS
from tests.simulation.summary import table_of

_SEEDS_SHOWN = 5
_PROGRESS_EVERY = 5000


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--histories", type=int, default=1, help="how many; a single one is printed step by step")
    parser.add_argument("--seed", type=int, default=0, help="of the first history; the others count up from it")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes (default: one for each core)")
    parser.add_argument("--backend", choices=BACKENDS, help="default: each in turn")
    arguments = parser.parse_args()
    if arguments.histories < 1 or arguments.jobs < 1:
        parser.error("--histories and --jobs must be at least 1")
    with tempfile.TemporaryDirectory(prefix="airflow-") as home:
        # Before Airflow is imported, so that nobody's own installation is touched.
        os.environ["AIRFLOW_HOME"] = home
        from tests.simulation.world import simulate

        if arguments.histories == 1:
            return replay(simulate(arguments.seed, arguments.backend, trace=True))
        gc.freeze()
        gc.set_threshold(200_000, 20, 20)
        seeds = range(arguments.seed, arguments.seed + arguments.histories)
        with multiprocessing.Pool(arguments.jobs) as pool:
            return survey(pool.imap(partial(simulate, backend=arguments.backend), seeds, 50), arguments)


def replay(history):
    print(history.scenario, *history.trace, sep="\n")
    print(f"Seed {history.seed}: task {history.task_state}, {len(history.violations)} violations.")
    return int(bool(history.violations))


def survey(histories, arguments):
    started, failures, excuses = time.monotonic(), defaultdict(list), Counter()
    for done, history in enumerate(histories, start=1):
        if done % _PROGRESS_EVERY == 0:
            print(f"{done:,} done after {time.monotonic() - started:.0f} s.", flush=True)
        excuses.update(history.limits_met)
        for violation in history.violations[:1]:
            print(f"Seed {history.seed} broke a guarantee: {violation.text}", flush=True)
            failures[f"{violation.guarantee}, {history.scenario.backend}: {violation.text}"].append(history)
    print(f"{arguments.histories:,} histories in {time.monotonic() - started:.0f} s.")
    print(*table_of(excuses), sep="\n")
    print(f"{sum(map(len, failures.values())):,} broke a guarantee.")
    for failure, failed in sorted(failures.items()):
        simplest = sorted(failed, key=lambda history: len(history.faults_struck))[:_SEEDS_SHOWN]
        print(f"{len(failed):7,}  {failure} Seeds: {' '.join(str(each.seed) for each in simplest)}")
    if failures:
        backend = f" --backend {arguments.backend}" if arguments.backend else ""
        print(f"To replay one: python -m tests.simulation --seed SEED{backend}")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
