"""A run that is recorded, saved and reported on. Once the program has ended, no failure in here
changes the exit status."""

import contextlib
import functools
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from whyidle import output_file
from whyidle.capture.session import Capture, capture
from whyidle.errors import UserError, contained
from whyidle.findings.switches import switch_variables
from whyidle.long_runs.compactor_client import CompactorSettings
from whyidle.process.child import isolated
from whyidle.process.job import Job
from whyidle.process.signals import Signals
from whyidle.reports.page import Page
from whyidle.shells import LOCAL
from whyidle.system.folders import temporary_folder
from whyidle.text import printable

if TYPE_CHECKING:
    from whyidle.recording.tables import Recording

NO_GPU_EXIT_CODE = 3


def record_and_report(
    command: list[str],
    job: Job,
    path: Path,
    force: bool = False,
    exact: bool = False,
    require_gpu: bool = False,
    compaction: CompactorSettings | None = None,
) -> int:
    """Returns the exit status."""
    compaction = compaction or CompactorSettings()
    with Signals() as signals:
        ended = capture(
            signals, command, job, exact, switch_variables(), compaction=compaction, output=path
        )
        exit_code = ended.outcome.exit_code or 0
        require_gpu &= not exit_code
        status = isolated(lambda: _save_and_report(ended, signals, path, force, require_gpu))
        if status not in (0, NO_GPU_EXIT_CODE):
            what = f"whyidle ended with status {status} before its report was done."
            _tell(what, ended, path if path.exists() else None)
    return NO_GPU_EXIT_CODE if status == NO_GPU_EXIT_CODE else exit_code


def _save_and_report(
    ended: Capture, signals: Signals, path: Path, force: bool, require_gpu: bool
) -> int:
    saved_as, troubles, status = None, list[str](), 0
    with contextlib.suppress(KeyboardInterrupt), contained("make its report", troubles.append):
        recording = ended.assemble()
        if saved_as := _save(recording, path, force, troubles):
            from whyidle.recording import archive

            del recording  # two copies may not fit in memory
            unproven, saved_as = saved_as, None
            recording, saved_as = archive.load(unproven), unproven
            ended.discard()
        signals.release()
        page = Page(sys.stderr)
        if not _report(recording, page, saved_as) and require_gpu:
            page.line("whyidle: --require-gpu: no kernel was seen on a GPU")
            status = NO_GPU_EXIT_CODE
        with contextlib.suppress(OSError):  # stderr may be closed
            page.show()
    if troubles:
        _tell(" ".join(troubles), ended, saved_as)
    return status


def _save(recording: "Recording", path: Path, force: bool, troubles: list[str]) -> Path | None:
    """Saves to `path`, or else to the temporary folder: a run may have taken days."""
    from whyidle.recording import archive

    write = functools.partial(archive.save, recording)
    with contained("save the recording", troubles.append):
        try:
            return output_file.save(path, write, replace=force)
        except UserError as error:
            troubles.append(f"whyidle {error}.")
        with contextlib.suppress(UserError):
            return output_file.save(temporary_folder() / path.name, write, replace=False)
    return None


def _report(recording: "Recording", page: Page, saved_as: Path | None) -> bool:
    """Renders the report. Returns whether a kernel ran on a GPU."""
    from whyidle.findings.diagnosis import Diagnosis
    from whyidle.ledger.analysis import Analysis
    from whyidle.reports import rank_line, terminal

    analysis = Analysis(recording)
    if recording.manifest.ranks:
        rank_line.render(analysis, page, saved_as)
    else:
        terminal.render(Diagnosis(analysis), page, saved_as, brief=True)
    return any(each.device.type == "gpu" and each.launch_count for each in analysis.accounts)


def _tell(trouble: str, ended: Capture, saved_as: Path | None) -> None:
    kept = ended.spool if ended.spool and ended.spool.exists() else saved_as
    hint = f" The run is kept: whyidle report {LOCAL.quote(str(kept))}" if kept else ""
    with contextlib.suppress(OSError):
        print(printable(trouble + hint), file=sys.stderr, flush=True)
