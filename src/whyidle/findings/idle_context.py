"""One device during one part of a run: what an `underused` rule looks at."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from whyidle.arrays.basics import Floats, Ints, Mask, is_among
from whyidle.arrays.blocks import gathered
from whyidle.arrays.intervals import FOREVER, Window, groups
from whyidle.findings.cpu_profile import used_during
from whyidle.findings.places import places_of
from whyidle.findings.python_lines import lines_during
from whyidle.findings.switches import Switches
from whyidle.ledger.account import Account
from whyidle.ledger.analysis import BUSY_SHARE, Analysis
from whyidle.ledger.causes import Cause
from whyidle.ledger.evidence import Evidence, lack_of
from whyidle.ledger.recording_cost import cost_of_graphs
from whyidle.ledger.segments import Segments
from whyidle.recording.manifest import Frame
from whyidle.recording.states import State
from whyidle.recording.tables import Kind
from whyidle.units import MICROSECOND, MILLISECOND, SECOND

_MIN_COST = 20 * MILLISECOND
_MIN_WITHOUT_LOOP = 100 * MILLISECOND  # where one-off work is in the window
# Host work this brief is the overhead of a binding, not a computation.
_BINDING_OVERHEAD = 100 * MICROSECOND
_SMALL_READ_BYTES = 1024


class IdleContext:
    is_lenient = False  # any cost matters: see `Diagnosis.minor_findings`

    def __init__(self, analysis: Analysis, account: Account, is_whole_run: bool) -> None:
        self.analysis, self.account, self.is_whole_run = analysis, account, is_whole_run
        self.recording, self.manifest = analysis.recording, analysis.manifest
        self.calls, self.commands = analysis.recording.calls, analysis.schedule.commands
        self.device, self.window, self.idle = account.device, account.window, account.idle
        # Every program takes a moment to start and to exit, and a Python one to import.
        in_use = Window(int(self.calls.start[:1].min(initial=FOREVER)), self.calls.last_end)
        in_use = self.window if self.manifest.trace else in_use  # which begins in mid-run
        if 0 < self.idle.total - (trimmed := self.idle.within(in_use)).total < SECOND:
            self.idle = trimmed
        if len(analysis.imports.start):
            self.idle = self.idle.without(analysis.imports, Cause.HOST_COMPUTE, Cause.HOST_WAIT)
        self.api = account.api
        self.switches = Switches(analysis.manifest, self.api.title)

    @property
    def steps(self) -> int:
        """How many steps of the loop the window holds, or 0 if it is not the loop's."""
        loop = self.analysis.loop
        return loop.periods if loop and loop.window == self.window else 0

    @property
    def machine_cores(self) -> int:
        """Those that the program may use, or 0 if that is not known."""
        cores = self.manifest.system.get("allowed_cores") or self.manifest.system.get("cores", "")
        return int(cores) if cores.isdecimal() and len(cores) < 10 else 0

    def lack_of(self, needs: Iterable[Evidence]) -> str:
        return lack_of(needs, self.recording, self.account)

    def matters(self, cost: float, share: float = 0.1) -> bool:
        """Whether a cost is large enough to report."""
        if self.is_lenient:
            return True
        floor = _MIN_COST if self.analysis.steady else _MIN_WITHOUT_LOOP
        if self.manifest.trace:  # which may hold only a few brief steps
            floor = min(floor, max(self.window.length // 10, MILLISECOND))
        least = max(floor, share * self.window.length)
        return cost >= least and cost - self._doubtful_idle_time >= least

    def own_overhead(self, lost: Segments) -> int:
        """Of some launch and sync overhead, what the program would have without CUPTI."""
        return max(lost.total - cost_of_graphs(self.account), 0)

    @property
    def _doubtful_idle_time(self) -> float:
        """A device that may be busy gets the benefit of its kernel time's error. That grows from
        nothing as the error's interval passes the busy share, so no finding drops out at once."""
        kernel, error = self.account.ledger[Cause.KERNEL], self.account.errors[Cause.KERNEL]
        return min(error, max(kernel + error - BUSY_SHARE * self.window.length, 0))

    def rows(self, *kinds: Kind) -> Ints:
        """The successful calls of these kinds that began in the window."""
        calls, within = self.calls, slice(*np.searchsorted(self.calls.start, self.window))
        wanted = is_among(calls.kind[within], *kinds) & calls.succeeded[within]
        wanted[wanted] = self.window.holds(calls.start[within][wanted])
        return np.asarray(within.start + np.flatnonzero(wanted))

    def caused_by(self, cause: Cause) -> Mask:
        return is_among(self.idle.cause, cause)

    def waiting(self, *states: State) -> Mask:
        return self.caused_by(Cause.HOST_WAIT) & is_among(self.idle.state, *states)

    def at_calls(self, *kinds: Kind) -> Mask:
        """Idle segments that lie in or follow a call of these kinds."""
        return is_among(self.calls.kind[self.idle.call], *kinds) & (self.idle.call >= 0)

    def places(self, segments: Segments) -> list[Frame]:
        return places_of(self.recording, segments.call, segments.time)

    def places_between_calls(self, segments: Segments) -> tuple[list[Frame], bool]:
        """Sampled Python lines and False, or else the preceding calls and True."""
        if lines := lines_during(self.recording, segments):
            return lines, False
        return (places := self.places(segments)), bool(places)

    def places_of_commands(self, commands: Ints) -> list[Frame]:
        return places_of(self.recording, gathered(self.commands.row, commands))

    def places_of_launches(self) -> list[Frame]:
        is_launch = self.account.started & self.commands.is_kernel
        return places_of(self.recording, self.commands.row[is_launch])

    def used_during(self, column: str, segments: Segments) -> Floats:
        """A usage counter's weighted rise over each segment."""
        return segments.scaled(used_during(self.recording, column, segments))

    @cached_property
    def everything(self) -> Segments:
        """The window, as segments."""
        return Segments.of(*self.window.spans, Cause.UNKNOWN)

    @cached_property
    def with_warm_up(self) -> "IdleContext":
        if not self.is_whole_run:
            return self
        return IdleContext(self.analysis, self.account.during(self.analysis.job), is_whole_run=True)

    @cached_property
    def others_work(self) -> Mask:
        """Waits during which other threads or processes of the program kept a core busy."""
        waiting = self.waiting(State.LOCK, State.CHILD, State.PIPE)
        waits = self.idle.where(waiting)
        waiting[waiting] = self.used_during("cpu", waits) > 0.7 * waits.time
        return waiting

    @cached_property
    def before(self) -> Ints:
        """For each idle segment, the command before its gap, or -1."""
        return self.account.gaps.before[self.idle.gap]

    @cached_property
    def after(self) -> Ints:
        return self.account.gaps.after[self.idle.gap]

    @cached_property
    def overhead(self) -> Mask:
        """Idle segments between two commands that are launch or sync overhead."""
        length = np.bincount(self.idle.gap, self.idle.length * self.caused_by(Cause.HOST_COMPUTE))
        brief = self.caused_by(Cause.HOST_COMPUTE) & (length[self.idle.gap] < _BINDING_OVERHEAD)
        in_driver = self.caused_by(Cause.SYNC) | self.caused_by(Cause.LAUNCH)
        return np.asarray((brief | in_driver) & (self.before >= 0) & (self.after >= 0))

    @cached_property
    def after_wait(self) -> Mask:
        """Overhead segments where the host waited for the device to drain."""
        before, after = (
            self.commands[self.account.gaps.before],
            self.commands[self.account.gaps.after],
        )
        drained = (before.deadline <= after.entered) | after.blocking
        return np.asarray(self.overhead & drained[self.idle.gap])

    @property
    def host_is_away(self) -> Mask:
        """Idle segments in which the host works or waits, and not just to issue a command."""
        on_host = self.caused_by(Cause.HOST_COMPUTE) | self.caused_by(Cause.HOST_WAIT)
        return (on_host | self.host_is_unseen) & ~self.overhead

    @property
    def host_is_unseen(self) -> Mask:
        """Idle segments in which a trace does not show whether the host worked or waited."""
        return self.caused_by(Cause.UNKNOWN) & is_among(self.idle.state, State.UNSEEN)

    def is_small_read(self, commands: Ints) -> Mask:
        """Which of these commands are small reads or maps."""
        is_read = is_among(gathered(self.commands.kind, commands), Kind.READ, Kind.MAP)
        rows = gathered(self.commands.row, commands[is_read])
        is_read[is_read] = gathered(self.calls.amount, rows) <= _SMALL_READ_BYTES
        return is_read

    @cached_property
    def round_trips(self) -> int:
        """Launches that have a write just before them and a read just after."""
        kind = self.calls.kind[self.account.issuers]
        around = (kind[:-2] == Kind.WRITE) & (kind[1:-1] == Kind.KERNEL) & (kind[2:] == Kind.READ)
        return int(around.sum())

    @cached_property
    def waits(self) -> Ints:
        rows = np.flatnonzero(self.calls.blocking)
        return np.asarray(rows[self.window.holds(self.calls.start[rows])])

    @cached_property
    def cpu_time_in_waits(self) -> float:
        calls, waits, total = self.calls, self.waits, 0.0
        threads, times, cpu = (
            self.recording.column("cpu_clocks", name) for name in ("thread", "time", "cpu")
        )
        for thread, positions in groups(calls.thread[waits]):
            if (own := threads == thread).any():
                start, end = (
                    np.interp(edge, times[own], cpu[own])
                    for edge in (calls.start[waits[positions]], calls.end_of(waits[positions]))
                )
                total += float((end - start).sum())
        return total

    @cached_property
    def typical_kernel(self) -> float:
        return self.account.ledger[Cause.KERNEL] / max(self.account.kept_launch_count, 1)
