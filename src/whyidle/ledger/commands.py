"""A run's commands, with the recorded bounds on when each ran."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise, starmap

import numpy as np

from whyidle.arrays.basics import Ints, Mask, is_among
from whyidle.arrays.blocks import (
    blocks_of,
    concatenated,
    gathered,
    in_parallel,
    positions_of,
)
from whyidle.arrays.intervals import (
    FOREVER,
    distinct,
    groups,
    min_from_here_on,
    positions_by,
    union,
)
from whyidle.arrays.narrow import narrowed, type_for
from whyidle.arrays.run_length import RunLengthArray, run_of
from whyidle.arrays.sparse import compacted, mask_of, zeros
from whyidle.ledger import clocks
from whyidle.ledger.command_classes import CommandClasses
from whyidle.protocol import TIMING_IS_SHARE
from whyidle.recording.tables import Kind, Recording


class Selection:
    """A lazy view of some commands: their stored arrays, plus derived times."""

    def __init__(self, commands: "Commands", at: Ints | slice) -> None:
        self._commands, self._calls, self.at = commands, commands.recording.calls, at

    def __getattr__(self, name: str) -> Ints:
        # Not cached_property, which in Python 3.11 has one lock for all threads.
        derive = getattr(Selection, f"_find_{name}", None)
        values: Ints = derive(self) if derive else getattr(self._commands, name)[self.at]
        setattr(self, name, values)
        return values

    def _find_row(self) -> Ints:
        return self._commands.row[self.at].astype(np.intp)

    def _find_entered(self) -> Ints:
        return self._calls.start[self.row]

    def _find_returned(self) -> Ints:
        return np.asarray(self.entered + self._calls.duration[self.row])

    def _find_deadline(self) -> Ints:
        return np.asarray(np.maximum(self.proven_done, self.entered))

    def _find_flushed(self) -> Ints:
        flushed = self.next_flush
        return (
            np.where(self.has_tracer, self.returned, flushed) if self.has_tracer.any() else flushed
        )


class Commands:
    """Every accepted command, sorted by queue and then enqueue order. Only narrow columns are
    stored: for times, index with a slice or positions."""

    def __init__(self, recording: Recording) -> None:
        calls = recording.calls
        self.recording, self.wall = recording, recording.manifest.wall
        accepted = (calls.kind <= Kind.MARKER.value) & calls.succeeded & (calls.queue >= 0)
        by_queue = positions_by(calls.queue, accepted)
        self.row: Ints = np.concatenate([np.zeros(0, np.int32), *by_queue.values()])
        queues, counts = np.array(list(by_queue), int), list(map(len, by_queue.values()))
        del by_queue

        def repeated(values: Ints) -> Ints:
            return compacted(
                np.repeat(values if values.dtype == bool else narrowed(values), counts)
            )

        self.queue, self.device = (
            repeated(queues),
            repeated(recording.column("queues", "device")[queues]),
        )
        self.in_order: Mask = repeated(recording.column("queues", "in_order")[queues])
        self.has_tracer: Mask = repeated(recording.queues_where(lambda api: api.has_tracer)[queues])
        self.has_graphs: Mask = repeated(recording.queues_where(lambda api: api.has_graphs)[queues])
        self.kind, self.blocking, self.nested = (
            compacted(gathered(each, self.row))
            for each in (calls.kind, calls.blocking, calls.nested)
        )
        self.is_kernel = compacted(is_among(self.kind, Kind.KERNEL))
        self.is_work = compacted(~is_among(self.kind, Kind.MARKER))
        stops = np.cumsum(counts, dtype=int)
        self.closes_queue = mask_of(len(self), stops - 1)
        self.opens_queue = mask_of(len(self), stops - np.array(counts, int))
        edges = pairwise([0, *stops.tolist()])
        self._extents = dict(zip(queues.tolist(), starmap(slice, edges), strict=True))
        self.classes = CommandClasses(recording, self.row, self.device)
        self.command_class = self.classes.of_command
        self._find_firsts()
        self._find_named_commands()
        self._find_deadlines()
        self._find_gates()
        self._read_timings()

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, at: Ints | slice) -> Selection:
        return Selection(self, at)

    @cached_property
    def entered(self) -> Ints:
        """Entry times, for exports of every command."""
        return gathered(self.recording.calls.start, self.row)

    def run_ends_at(self, *singled_out: Ints) -> Ints:
        """Run-length `lasts` that isolate the given commands and break between queues."""
        is_last = self.closes_queue.copy()
        for commands in singled_out:
            is_last[commands] = is_last[commands - 1] = True
        return positions_of(is_last)

    def _find_firsts(self) -> None:
        """Marks each class's first command per process, and since each build: both may compile. A
        kernel of a new program may share its name and sizes with an old one."""
        builds = np.flatnonzero(self.recording.calls.of_kind(Kind.BUILD))

        def candidates_in(block: slice) -> Ints:
            c = self[block]
            changes = np.diff(np.searchsorted(builds, c.row, "right"), prepend=0) != 0
            keys = np.cumsum(changes | c.opens_queue) * len(self.classes) + c.command_class
            return np.asarray(block.start + _earliest(keys, np.arange(len(keys))))

        early = concatenated(in_parallel(candidates_in, blocks_of(len(self))))
        c = self[early]
        self.is_first, self.is_first_since_build = (
            mask_of(
                len(self), early[_earliest(c.command_class.astype(np.int64) * 2**31 + group, c.row)]
            )
            for group in (
                self.recording.column("queues", "process")[c.queue],
                np.searchsorted(builds, c.row, "right"),
            )
        )

    def _find_named_commands(self) -> None:
        """Maps each row of the waits and timings to its command, or -1."""
        rows = [
            self.recording.column(*column)
            for column in (("waits", "call"), ("waits", "on"), ("timings", "call"))
        ]
        self.waiting, self.awaited, self._with_timing = map(self._commands_at, rows)

    def _commands_at(self, rows: Ints) -> Ints:
        found = np.full(len(rows), -1)
        for own, first, queued in self._by_queue(rows):
            at = np.minimum(np.searchsorted(queued, rows[own].astype(np.int32)), len(queued) - 1)
            found[own] = np.where(queued[at] == rows[own], first + at, -1)
        return found

    def _by_queue(self, rows: Ints) -> Iterator[tuple[Ints, int, Ints]]:
        """For each queue with commands: which of these calls are on it, its first command, and its
        commands' rows."""
        for queue, own in groups(self.recording.calls.queue[rows]):
            if extent := self._extents.get(queue):
                yield own, extent.start, self.row[extent]

    def _last_before(self, rows: Ints) -> Ints:
        """For each call on a queue, the last command enqueued there before it, or -1."""
        calls, found = self.recording.calls, np.full(len(rows), -1)
        for own, first, queued in self._by_queue(rows):
            count = np.searchsorted(queued, rows[own].astype(np.int32))
            found[own] = np.where(count > 0, first + count - 1, -1)
        known = np.flatnonzero(found >= 0)
        found[known[self[found[known]].returned > calls.start[rows[known]]]] = -1
        return found

    def _waits_on_commands(self) -> tuple[Ints, Ints]:
        """Rows of the calls that wait or flush, and each one's target command."""
        calls, waiters = self.recording.calls, self.recording.column("waits", "call")
        on_host = is_among(calls.kind[waiters], Kind.WAIT, Kind.POLL) & calls.blocking[waiters]
        on_queue = np.flatnonzero(calls.of_kind(Kind.FINISH, Kind.FLUSH, Kind.RELEASE_QUEUE))
        own = np.flatnonzero(self.blocking)
        rows = np.concatenate((waiters[on_host], on_queue, self.row[own]))
        targets = np.concatenate((self.awaited[on_host], self._last_before(on_queue), own))
        return rows[targets >= 0], targets[targets >= 0]

    def _find_deadlines(self) -> None:
        """A wait that returns proves its commands done, and one that begins flushes them."""
        calls, (rows, targets) = self.recording.calls, self._waits_on_commands()
        devices = len(self.recording.manifest.devices)
        awaited_device = calls.device.astype(type_for(devices))
        awaited_device[rows] = self.device[targets]
        self.awaited_device = compacted(awaited_device)  # by row
        lasts = self.run_ends_at(targets)

        def earliest_from_here_on(commands: Ints, times: Ints) -> RunLengthArray:
            earliest = np.full(len(lasts), self.wall)
            np.minimum.at(earliest, run_of(lasts, commands), times)
            return RunLengthArray(lasts, min_from_here_on(earliest, self.closes_queue[lasts]))

        self.next_flush = earliest_from_here_on(targets, calls.start[rows])
        proves = calls.blocking[rows] & calls.succeeded[rows]
        rows, targets = rows[proves], targets[proves]
        returned = calls.end_of(rows)
        covers_earlier = self.in_order[targets] | is_among(calls.kind[rows], Kind.FINISH)
        self.proven_done = earliest_from_here_on(
            targets, np.where(covers_earlier, returned, self.wall)
        )
        np.minimum.at(self.proven_done.values, run_of(lasts, targets), returned)
        # The row of the wait that set the deadline.
        self.waiter = RunLengthArray(lasts, np.full(len(lasts), -1, np.int32))
        for block in blocks_of(len(targets)):
            sets_it = returned[block] == self[targets[block]].deadline
            self.waiter.values[run_of(lasts, targets[block][sets_it])] = rows[block][sets_it]

    def _find_gates(self) -> None:
        """Finds when each command's user events were set."""
        calls = self.recording.calls
        waiter, awaited = (self.recording.column("waits", name) for name in ("call", "on"))
        events = np.flatnonzero(calls.of_kind(Kind.USER_EVENT))
        on_event = calls.kind[awaited] == Kind.USER_EVENT
        waiter, event = waiter[on_event], np.searchsorted(events, awaited[on_event])
        set_at = np.full(len(events), self.wall)
        signals = calls.kind[waiter] == Kind.SIGNAL
        np.minimum.at(set_at, event[signals], calls.start[waiter[signals]])
        gated = self.waiting[on_event]
        self.gated, event = gated[gated >= 0], event[gated >= 0]
        lasts = self.run_ends_at(self.gated)
        self.gate_opens = RunLengthArray(lasts, np.zeros(len(lasts), np.int64))
        np.maximum.at(self.gate_opens.values, run_of(lasts, self.gated), set_at[event])

    def _read_timings(self) -> None:
        recording = self.recording
        index = self._with_timing
        queued, submitted, started, ended = (
            recording.column("timings", name)[index >= 0]
            for name in ("queued", "submitted", "started", "ended")
        )
        index = index[index >= 0]
        self.timed: Mask = zeros(len(self), bool)
        lasts = self.run_ends_at(index)
        self.submitted, self.started, self.ended = (
            RunLengthArray(lasts, np.zeros(len(lasts), np.int64)) for _ in range(3)
        )
        own, origin = self.has_tracer[index], recording.manifest.monotonic_start
        self.is_share: Mask = zeros(len(self), bool)  # timed only together with others
        self.is_share[index[own & (submitted == TIMING_IS_SHARE)]] = True
        self._read_traced(index[own], started[own] - origin, ended[own] - origin)
        self._read_events(*(column[~own] for column in (index, queued, submitted, started, ended)))

    def _read_traced(self, index: Ints, started: Ints, ended: Ints) -> None:
        """Reads tracer times, correcting clock skew by the bounds from calls and waits."""
        order = np.argsort(self[index].entered, kind="stable")
        order = order[(ended - started <= self.wall)[order]]
        here, started, ended = index[order], started[order], ended[order]
        c = self[here]
        offset = clocks.least_corrections(c.entered, c.entered - started, c.deadline - ended)
        self._set_times(c, c.entered, started + offset, ended + offset)

    def _set_times(self, c: Selection, submitted: Ints, started: Ints, ended: Ints) -> None:
        self.timed[c.at], steps = True, run_of(self.started.lasts, np.asarray(c.at))
        self.submitted.values[steps] = submitted
        self.started.values[steps] = np.clip(started, c.entered, c.deadline)
        self.ended.values[steps] = np.clip(ended, self.started.values[steps], c.deadline)

    def _read_events(
        self, index: Ints, queued: Ints, submitted: Ints, started: Ints, ended: Ints
    ) -> None:
        every = self[index]
        usable = clocks.are_plausible(queued, started, ended, every.deadline - every.entered)
        for _, members in groups(self.device[index]):
            usable[members] &= usable[members].mean() >= 0.7

        process = self.recording.column("queues", "process")[self.queue[index]].astype(np.int64)
        closed_gates = union(self[self.gated].entered, self.gate_opens[self.gated])
        for clock, members in groups(np.where(usable, process * 2**15 + self.device[index], -1)):
            if clock < 0:
                continue
            members = members[np.argsort(every.entered[members], kind="stable")]
            c = self[index[members]]
            entered, deadline = c.entered, c.deadline
            opens = np.clip(c.gate_opens, entered, deadline)
            low = np.maximum(entered - queued[members], opens - started[members])
            # NVIDIA stamps a command as queued only once no user event blocks it.
            stamped_by = np.where(closed_gates.holds(entered), deadline, c.returned)
            offset = clocks.offsets(entered, low, np.maximum(low, stamped_by - queued[members]))
            # An offset that is a little off must move a command, not shorten it.
            offset -= np.maximum(ended[members] + offset - deadline, 0)
            self._set_times(c, *(t[members] + offset for t in (submitted, started, ended)))


def _earliest(keys: Ints, order: Ints) -> Ints:
    """For each key, the position that comes first in that order."""
    found, numbers = distinct(keys)
    least = np.full(len(found), FOREVER)
    np.minimum.at(least, numbers, order)
    return np.flatnonzero(least[numbers] == order)
