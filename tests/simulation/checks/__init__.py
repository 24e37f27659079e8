"""The five guarantees, checked against what the model knows to be true.

Whatever breaks one is reported. It is a violation unless one of the excuses passed with it applies; each of those
names a limit of the guarantee.
"""

import traceback
from dataclasses import dataclass

from tests.simulation.checks.never_in_the_way import NeverInTheWay
from tests.simulation.checks.nothing_left import NothingLeft
from tests.simulation.checks.one_run import OneRun
from tests.simulation.checks.only_ours import OnlyOurs
from tests.simulation.checks.true_outcome import TrueOutcome


@dataclass(frozen=True)
class Finding:
    guarantee: str
    text: str
    excuse: str | None = None


class Checks:
    def __init__(self, world):
        self._world = world
        self.violations, self.excused = [], []
        self.true_outcome, self.one_run, self.nothing_left = TrueOutcome(world), OneRun(world), NothingLeft(world)
        self.never_in_the_way, self.only_ours = NeverInTheWay(world), OnlyOurs(world)

    def report(self, guarantee, text, excuses=None):
        """`excuses` says of each, by name, whether it applies."""
        excuse = next((name for name, applies in (excuses or {}).items() if applies), None)
        (self.excused if excuse else self.violations).append(Finding(guarantee, text, excuse))
        self._world.trace.note("excused" if excuse else "VIOLATION", f"{guarantee}: {text} {excuse or ''}")

    def task_ended(self, worker, error):
        self._world.trace.note(worker.process, "returns" if error is None else f"raises {error!r}"[:300])
        worker.error = error
        self.true_outcome.task_ended(worker, error)

    def crashed(self, process, error=None):
        lines = traceback.format_exception(error) if error else [traceback.format_exc()]
        self._world.trace.note(process, "".join(lines))
        self.report("no crash", "".join(lines).strip().splitlines()[-1])
