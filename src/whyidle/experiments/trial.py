"""One run of one command, unrecorded and with its output kept."""

import contextlib
import re
import shlex
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from whyidle.capture.injection import users_environment
from whyidle.capture.job import Job
from whyidle.capture.process_tree import ProcessTree
from whyidle.capture.session import temporary_folder
from whyidle.capture.signals import Signals
from whyidle.capture.supervisor import Outcome, Supervisor
from whyidle.errors import UserError
from whyidle.experiments.metric import WALL_TIME, read_metric
from whyidle.machine.telemetry import Telemetry
from whyidle.units import SECOND


@dataclass(frozen=True)
class Method:
    job: Job = field(default_factory=Job)
    metric: re.Pattern[str] | None = None
    higher_is_better: bool = False
    budget: float = 300  # seconds
    runs: int | None = None
    prepare: str | None = None
    cleanup: str | None = None


@dataclass
class Trial:
    values: dict[str, float]  # by stage
    peak_host_bytes: int = 0
    joules: float | None = None


class Runner:
    """Any signal that arrives raises KeyboardInterrupt, once the program is stopped."""

    def __init__(self, method: Method, signals: Signals) -> None:
        self.method, self.signals = method, signals

    @contextlib.contextmanager
    def prepared(self, command: str) -> Iterator[tuple[list[str], Job]]:
        """The command and its job, with a folder of their own in place of {TMP}."""
        method = self.method
        with _trial_folder() as fill:
            try:
                self._step("--prepare", fill(method.prepare))
                job = Job(method.job.duration, method.job.ready, fill(method.job.load) or None)
                yield ["sh", "-c", fill(command)], job
            finally:
                self._step("--cleanup", fill(method.cleanup))

    def _step(self, option: str, command: str) -> None:
        if command:
            outcome = self._supervise(["sh", "-c", command], Job())
            if outcome.exit_code:
                raise UserError(f"{option} {_failure(outcome.exit_code, outcome)}")

    def _supervise(self, command: list[str], job: Job, *watchers: ProcessTree) -> Outcome:
        supervisor = Supervisor(job, watchers, self.signals, keep_output=True)
        outcome = supervisor.run(command, users_environment())
        if outcome.was_signalled or self.signals.wait(0):
            raise KeyboardInterrupt
        return outcome

    def run(self, command: str, telemetry: Telemetry) -> Trial:
        tree = ProcessTree()
        with self.prepared(command) as (words, job):
            outcome = self._supervise(words, job, tree)
        try:
            values = self._judge(outcome)
        except UserError as error:
            raise UserError(f"{command!r}: {error}") from None
        start, end = outcome.start + (outcome.ready_at or 0), outcome.start + outcome.wall
        peak = max(outcome.peak_resident_bytes, tree.peak_resident_bytes)
        return Trial(values, peak, telemetry.joules(start, end))

    def _judge(self, outcome: Outcome) -> dict[str, float]:
        job = self.method.job
        if outcome.exit_code:
            raise UserError(f"it {_failure(outcome.exit_code, outcome)}")
        if outcome.load_exit_code:
            raise UserError(f"--load {_failure(outcome.load_exit_code, outcome)}")
        if job.ready and outcome.ready_at is None:
            raise UserError("it ended, and no line of its output matched --ready")
        if self.method.metric:
            return read_metric(self.method.metric, outcome.output)
        if job.load and outcome.load_ended_at is None:
            raise UserError("it was over before --load had ended")
        return {WALL_TIME: (outcome.wall - outcome.load_started_at) / SECOND}


@contextlib.contextmanager
def _trial_folder() -> Iterator[Callable[[str | None], str]]:
    with tempfile.TemporaryDirectory("", "whyidle-", temporary_folder(), True) as folder:
        yield lambda text: (text or "").replace("{TMP}", shlex.quote(folder))


def _failure(code: int, outcome: Outcome) -> str:
    last_line = outcome.output.strip().rpartition("\n")[2][-200:]
    return f"failed with exit code {code}" + (f": {last_line}" if last_line else "")
