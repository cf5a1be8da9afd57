"""What the host was doing while a device had nothing to run."""

import numpy as np

from whyidle.ledger.between_calls import by_fraction, explain_between_calls
from whyidle.ledger.causes import Cause
from whyidle.ledger.intervals import Spans, cut, edges_of, groups
from whyidle.ledger.schedule import Schedule
from whyidle.ledger.segments import Segments
from whyidle.recording.states import State
from whyidle.recording.tables import Ints, Kind
from whyidle.units import MICROSECOND, MILLISECOND

_CAUSES = {
    Cause.COMPILE: (Kind.BUILD, Kind.LOAD_PROGRAM),
    Cause.SETUP: (
        *(Kind.DISCOVER, Kind.CONTEXT, Kind.SETUP, Kind.RELEASE_QUEUE, Kind.ALLOCATE),
        *(Kind.RETAIN, Kind.FREE, Kind.CREATE_KERNEL, Kind.RELEASE_KERNEL, Kind.USER_EVENT),
    ),
    Cause.SYNC: (Kind.FINISH, Kind.WAIT, Kind.POLL),
    Cause.HOST_WAIT: (Kind.SLEEP,),
}
_SLOW_TO_COMPILE = MILLISECOND
_SLOW_TO_ALLOCATE = 50 * MICROSECOND


class Host:
    def __init__(self, schedule: Schedule) -> None:
        self.commands = c = schedule.commands
        self.recording, self.calls = c.recording, c.recording.calls
        self._outer_rows = np.flatnonzero(~self.calls.nested)
        self._rows_of = {
            thread: self._outer_rows[positions]
            for thread, positions in groups(self.calls.thread[self._outer_rows])
        }
        by_kind = np.full(len(Kind), Cause.LAUNCH, np.int8)
        for cause, kinds in _CAUSES.items():
            by_kind[list(kinds)] = cause
        self._cause_of_row = by_kind[self.calls.kind]
        self._cause_of_row[self.calls.blocking] = Cause.SYNC

        allocations = np.cumsum(self.calls.of_kind(Kind.ALLOCATE), dtype=np.int32)[c.row]
        launched = np.maximum.accumulate(np.where(c.is_kernel, np.arange(len(c)), -1))
        previous = np.where(c.opens_queue, -1, np.roll(launched, 1))
        self._follows_allocation = allocations > np.append(allocations, 0)[previous]
        # A kernel of a new program may share its name and sizes with an old one.
        builds = np.cumsum(self.calls.of_kind(Kind.BUILD), dtype=np.int32)[c.row]
        self._may_compile = c.is_kernel & (c.is_first | c.first_of_sort_by(builds))
        self._on_cpu = np.array([d.type == "cpu" for d in self.recording.manifest.devices], bool)
        issued = np.flatnonzero(c.is_work & ~c.blocking)
        self._cause_of_row[c.row[issued]] = self.cause_of_delay(
            issued, (c.returned - c.entered)[issued]
        )

    def cause_of_delay(self, commands: Ints, delay: Ints) -> Ints:
        """Drivers compile and allocate inside a first enqueue. Where both could be so, a CPU
        driver is taken to compile and a GPU driver to allocate."""
        c = self.commands
        allocates = self._follows_allocation[commands] & (delay > _SLOW_TO_ALLOCATE)
        compiles = self._may_compile[commands] & (delay > _SLOW_TO_COMPILE)
        compiles &= ~allocates | self._on_cpu[c.device[commands]]
        return np.select([compiles, allocates], [Cause.COMPILE, Cause.SETUP], Cause.LAUNCH)

    def explain(self, pieces: Segments, threads: Ints, device: int) -> list[Segments]:
        """Each piece is judged by its own thread, or by the whole program where that is -1."""
        parts: list[Segments] = []
        unowned = [pieces.where(~np.isin(threads, list(self._rows_of)))]
        for thread, positions in groups(threads):
            if (rows := self._rows_of.get(thread)) is None:
                continue
            spans = self._spans(rows)
            start, end, gap = pieces.start[positions], pieces.end[positions], pieces.gap[positions]
            inside, outside, region = self._split(start, end, gap, rows, spans, device)
            known = (region > 0) & (region < len(rows))
            stretches = Spans(spans.end[:-1], spans.start[1:])
            parts += (
                inside,
                *explain_between_calls(
                    self.recording, thread, stretches, outside.where(known), region[known] - 1
                ),
            )
            unowned.append(outside.where(~known))
        return parts + self._by_whole_program(Segments.joined(unowned), device)

    def _spans(self, rows: Ints) -> Spans:
        """Where calls overlap, the earlier one has the time."""
        end = np.maximum.accumulate(self.calls.end[rows])
        return Spans(np.maximum(self.calls.start[rows], np.append(0, end[:-1])), end)

    def _split(
        self, start: Ints, end: Ints, gap: Ints, rows: Ints, spans: Spans, device: int
    ) -> tuple[Segments, Segments, Ints]:
        """The parts inside calls, those outside, and how many calls precede each of the latter."""
        parts = cut(start, end, edges_of(spans))
        row = np.append(rows, -1)[(parts.region - 1) // 2]
        in_call = parts.region % 2 == 1
        # What follows the recorder's own work follows the program's call before that.
        programs = np.maximum.accumulate(np.where(self.calls.kind[rows] == Kind.COLLECT, -1, rows))
        row[~in_call] = np.append(programs, -1)[parts.region[~in_call] // 2 - 1]
        cause = np.full(len(row), Cause.UNKNOWN)
        cause[in_call] = self._cause_of_row[row[in_call]]
        waits = np.flatnonzero(cause == Cause.SYNC)
        awaited = self.commands.awaited_device[row[waits]]
        cause[waits[(awaited >= 0) & (awaited != device)]] = Cause.DEPENDENCY
        every = Segments.of(parts.start, parts.end, cause, row, gap[parts.source], State.SLEEP)
        return every.where(in_call), every.where(~in_call), parts.region[~in_call] // 2

    def _by_whole_program(self, pieces: Segments, device: int) -> list[Segments]:
        """Any thread's call explains the time, and failing that the CPU time of all processes."""
        rows = self._outer_rows
        inside, outside, _ = self._split(
            pieces.start, pieces.end, pieces.gap, rows, self._spans(rows), device
        )
        times, cpu = (self.recording.column("usage", name) for name in ("time", "cpu"))
        if len(times) < 2:
            return [inside, outside]
        parts = cut(outside.start, outside.end, times[1:-1])
        running = np.diff(cpu) / np.maximum(np.diff(times), 1)
        windows = Segments.of(
            parts.start, parts.end, 0, outside.call[parts.source], outside.gap[parts.source]
        )
        return [inside, *by_fraction(windows, running[parts.region])]
