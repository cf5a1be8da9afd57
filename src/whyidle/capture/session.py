"""One recorded run, from the command to the recording."""

import contextlib
import datetime
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from whyidle.capture.coarse import run_coarsely
from whyidle.capture.cpu_sampler import CpuSampler
from whyidle.capture.injection import has_recorder, recording_environment
from whyidle.capture.job import Job
from whyidle.capture.keeper import Keeper, Keeping
from whyidle.capture.logbook import Logbook
from whyidle.capture.onlooker import Onlooker
from whyidle.capture.process_tree import ProcessTree
from whyidle.capture.python_stacks import PythonStacks
from whyidle.capture.ranks import own_rank
from whyidle.capture.run_state import RunState
from whyidle.capture.signals import Signals
from whyidle.capture.supervisor import Outcome, Supervisor
from whyidle.capture.thread_states import ThreadStates
from whyidle.errors import UserError, readable
from whyidle.machine.telemetry import Telemetry

if TYPE_CHECKING:
    from whyidle.recording.tables import Recording


def record(
    command: Sequence[str],
    job: Job,
    exact: bool = False,
    variables: Iterable[str] = (),
    keeping: Keeping | None = None,
    output: Path | None = None,
    save: Callable[["Recording"], object] = lambda recording: None,
) -> "Recording":
    """`variables` are recorded along with the usual ones. `output` is noted for recovery, and the
    spool is kept until `save` has returned."""
    with Signals() as signals:
        return record_under(
            signals, command, job, exact, variables, keeping=keeping, output=output, save=save
        )


def record_under(
    signals: Signals,
    command: Sequence[str],
    job: Job,
    exact: bool = False,
    variables: Iterable[str] = (),
    keep_output: bool = False,
    base_environment: Mapping[str, str] | None = None,
    judge: Callable[[Outcome], object] = lambda outcome: None,
    keeping: Keeping | None = None,
    output: Path | None = None,
    save: Callable[["Recording"], object] = lambda recording: None,
) -> "Recording":
    """With `keep_output` it is a trial, and a signal raises KeyboardInterrupt. `judge` may raise
    if the run is of no use."""
    if not has_recorder():
        save(recording := run_coarsely(signals, command, job, keep_output, base_environment, judge))
        return recording
    started_at = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    run = RunState([readable(word) for word in command], started_at, exact)
    run.output, keeping = readable(str(output.absolute())) if output else "", keeping or Keeping()
    run.rank, run.ranks = own_rank() or (None, None)
    with _spool_folder() as name:
        spool = Path(name).absolute()
        environment = recording_environment(command[0], spool, exact, variables, base_environment)
        environment["WHYIDLE_DISK_CAP"] = str(keeping.recorders_cap)
        tree = ProcessTree()
        with (
            Telemetry() as telemetry,
            contextlib.closing(ThreadStates(spool)) as states,
            contextlib.closing(CpuSampler()) as cpu,
            contextlib.closing(PythonStacks(spool)) as python,
            contextlib.closing(Keeper(spool, keeping)) as keeper,
        ):
            supervisor: Supervisor
            logbook = Logbook(
                spool, run, lambda: supervisor.outcome, states, tree, cpu, python, telemetry
            )
            onlooker = Onlooker(tree, telemetry)
            watchers = states, tree, cpu, python, onlooker, logbook, keeper
            supervisor = Supervisor(job, watchers, signals, keep_output)
            run.start = time.monotonic_ns()
            run.save(spool)  # a kill may come before the first look
            outcome = supervisor.run(command, environment)
        if keep_output and outcome.was_signalled:
            raise KeyboardInterrupt
        judge(outcome)
        run.notes = _loose_ends(job, outcome, keeper)
        logbook.look(outcome.pid, outcome.wall)

        try:
            # Only now: polars and numpy would delay the program's start, and set variables.
            from whyidle.capture.assembly import assemble

            recording = assemble(spool, run, logbook.unsaved, onlooker.seen())
        except Exception as error:  # the records lay in the program's memory, and may be anything
            message = f"the program ran, but its records could not be read ({error!r})"
            raise UserError(message, outcome.exit_code or 0) from None
        save(recording)
        return recording


def _loose_ends(job: Job, outcome: Outcome, keeper: Keeper) -> list[str]:
    notes = []
    if job.ready and outcome.ready_at is None:
        notes.append("No line of the output matched --ready, so the whole run is judged.")
    if outcome.load_exit_code:
        notes.append(f"The --load command failed with exit code {outcome.load_exit_code}.")
    if keeper.trouble:
        notes.append(f"whyidle could not follow the run as it went: {keeper.trouble}.")
    return notes


def temporary_folder() -> Path:
    """Not tempfile's own choice, which fails where no byte can be written."""
    return Path(os.environ.get("TMPDIR") or (tempfile.gettempdir() if os.name == "nt" else "/tmp"))


def _spool_folder() -> tempfile.TemporaryDirectory[str]:
    parent = temporary_folder()
    try:
        return tempfile.TemporaryDirectory("", "whyidle-", parent, ignore_cleanup_errors=True)
    except OSError as error:
        message = f"cannot make a folder in {parent}: {error.strerror}. Set TMPDIR to another"
        raise UserError(message) from None
