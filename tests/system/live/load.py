"""Puts a live Airflow under load, beside a busy processor. The exit code is 1 if a check fails."""

import argparse
import collections
import contextlib
import dataclasses
import os
import subprocess
import sys
import time
import traceback

from airflow_spark_lifecycle.sandbox.reaper import Reaper
from tests.system.live import logs, loop_probe, many

_QUIET_JOBS, _QUIET_LINES = 20, 20
_LINES_PER_JOB = 20_000
# The long job goes on until the triggerer has shown so many of its lines, which takes more than half a minute.
_SHOWN_BEFORE_THE_END = 5_000


def short_jobs(jobs):
    """Jobs that exit at once, with no retry, are all green and leave nothing."""
    with _reported([logs.numbered(1)] * jobs) as run:
        _check_ends(run, ["success"] * jobs)
        _check_lines(run, [1] * jobs)


def many_logs(jobs):
    """Jobs that each write 20,000 lines lose and double none."""
    with many.gate() as begin:
        script = f"{logs.numbered(1)}; {begin}; {logs.numbered(_LINES_PER_JOB - 1, first=2)}"
        with _reported([script] * jobs) as run:
            run.await_first_lines()
            say("Every task is deferred. The drivers write, and exit.")
            begin.open()
            _check_ends(run, ["success"] * jobs)
            assert not _check_lines(run, [_LINES_PER_JOB] * jobs), "A log has a gap."


def long_log(lines):
    """A long log beside quiet ones never blocks the triggerer, and its traceback is in the exception."""
    with many.gate() as begin, many.gate() as fail, many.gate() as end:
        start = f"{logs.numbered(1)}; {begin}"
        chatty = f"{start}; {logs.numbered(lines - 1, first=2)}; {fail}; {logs.printed(logs.TRACEBACK)}; exit 1"
        now_and_then = "; sleep 2; ".join(logs.numbered(1, first=each) for each in range(2, _QUIET_LINES + 1))
        with _reported([chatty, *[f"{start}; {now_and_then}; {end}"] * _QUIET_JOBS]) as run:
            run.await_first_lines()
            say("Every task is deferred. The drivers write.")
            begin.open()
            run.until(lambda: len(logs.numbers(*run.log_files(0))) >= min(lines, _SHOWN_BEFORE_THE_END))
            say("The long job fails.")
            fail.open()
            run.until(lambda: run.rows()[0]["state"] in many.ENDED)
            say("Its task has ended. The quiet jobs exit.")
            end.open()
            _check_ends(run, ["failed", *["success"] * _QUIET_JOBS])
            _check_lines(run, [lines, *[_QUIET_LINES] * _QUIET_JOBS])
            paths = run.log_files(0)
            exception = logs.exceptions(paths[-1])[0]
            say(f"The exception: {exception}")
            assert logs.EXCEPTION in exception
            assert [event for event in logs.events(*paths) if event in logs.TRACEBACK] == logs.TRACEBACK
            assert not loop_probe.warnings(run.airflow), "Airflow warned of a blocked loop."


RUNS = {"short-jobs": (short_jobs, 200), "many-logs": (many_logs, 50), "long-log": (long_log, 600_000)}


@contextlib.contextmanager
def _reported(scripts):
    with many.running(scripts) as run:
        began = time.monotonic()
        say(f"Airflow is up, and runs {len(scripts)} tasks on {many.WORKERS} workers.")
        try:
            yield run
        finally:
            warnings, stalls = loop_probe.warnings(run.airflow), loop_probe.stalls(run.airflow)
            say(f"That took {time.monotonic() - began:.0f} s. Airflow's blocked-loop warnings: {len(warnings)}.")
            for warning in warnings:
                print(f"  {warning}")
            if stalls:
                print(f"  The longest stall: {loop_probe.describe(max(stalls, key=lambda each: each['seconds']))}")


def _check_ends(run, states):
    say(f"The tasks have ended: {dict(run.await_end())}.")
    assert [row["state"] for row in run.rows()] == states
    run.airflow.until(run.world.leftovers, lambda left: not left)
    assert len(run.world.drivers()) == run.count
    say(f"There were {run.count} drivers, and nothing is left.")


def _check_lines(run, written):
    """Gives the marks of gaps."""
    faults, gaps, by_triggerer, by_workers = collections.Counter(), [], 0, 0
    for index, lines in enumerate(written):
        paths = run.log_files(index)
        faults.update(dataclasses.asdict(logs.faults(paths, lines)))
        gaps += logs.gaps(*paths)
        by_triggerer += len(logs.numbers(*paths[:-1]))
        by_workers += len(logs.numbers(paths[-1]))
        assert not any("so this worker does" in event for event in logs.events(paths[-1])), paths[-1]
    say(f"Of {sum(written):,} lines, the triggerer showed {by_triggerer:,} and workers {by_workers:,}.")
    say(f"Faults: {dict(faults)}. Gaps: {gaps}.")
    assert not faults.total()
    return gaps


@contextlib.contextmanager
def _busy_processor():
    command = [sys.executable, "-c", "while True: pass"]
    with Reaper() as reaper, subprocess.Popen(command, start_new_session=True) as process:
        reaper.watch(process.pid)
        try:
            yield
        finally:
            reaper.kill(process.pid)


def say(text):
    print(f"{time.strftime('%H:%M:%S', time.gmtime())} (load {os.getloadavg()[0]:.1f}) {text}", flush=True)


def _passes(name, size):
    play, full_size = RUNS[name]
    say(f"{name}, size {size or full_size:,}: {play.__doc__}")
    try:
        play(size or full_size)
    except AssertionError:
        traceback.print_exc()
        return False
    return True


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.system.live.load", description=__doc__)
    parser.add_argument("--only", choices=RUNS, help="by default all, one after the other")
    parser.add_argument("--size", type=int, help="with --only: how many jobs, or for long-log how many lines")
    parser.add_argument("--no-busy-loop", action="store_true", help="for a machine that something else keeps busy")
    args = parser.parse_args()
    if args.size is not None and (args.only is None or args.size < 1):
        parser.error("--size needs --only, and must be at least 1")
    if args.only != "long-log" and (args.size or 0) > 1000:
        parser.error("one triggerer's capacity is 1000 jobs")
    with contextlib.nullcontext() if args.no_busy_loop else _busy_processor():
        failed = [name for name in ([args.only] if args.only else RUNS) if not _passes(name, args.size)]
    say(f"Failed: {', '.join(failed)}." if failed else "Every check passed.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
