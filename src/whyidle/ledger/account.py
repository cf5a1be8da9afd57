"""One device's ledger, for any part of the run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from whyidle.arrays.basics import Ints, Mask
from whyidle.arrays.blocks import (
    blocks_of,
    by_block,
    count_by_block,
    for_each,
    in_parallel,
    positions_of,
)
from whyidle.arrays.intervals import Visits, Window
from whyidle.arrays.sparse import compacted
from whyidle.ledger.attribution import Gaps, Idleness
from whyidle.ledger.causes import Cause
from whyidle.ledger.readings import readings_of
from whyidle.ledger.replays import one_for_each_replay
from whyidle.ledger.schedule import Schedule
from whyidle.ledger.segments import Segments
from whyidle.ledger.tally import Tally
from whyidle.ledger.timeline import Timeline
from whyidle.recording.apis import Api
from whyidle.recording.manifest import Device, Folded, Total
from whyidle.recording.states import State
from whyidle.recording.tables import Kind
from whyidle.units import MICROSECOND

_TWO_SIGMA = 1.96
_MEMORY_PARTS = 40
_UNCALIBRATED_ERROR = 5 * MICROSECOND
_TRACED_ERROR = MICROSECOND
_ERROR_IN_REPLAY = 200  # of each kernel, for as much was taken off its traced time


@dataclass
class KernelTotal:
    name: str
    launches: int
    timed: int
    total: int | None  # None if no launch could be timed


@dataclass
class TransferTotal:
    kind: Kind
    count: int
    size: int
    total: int | None


class Account:
    def __init__(self, schedule: Schedule, timeline: Timeline, index: int, window: Window) -> None:
        self.schedule, self.timeline, self.index, self.window = schedule, timeline, index, window
        self.recording = schedule.commands.recording
        self.device: Device = self.recording.manifest.devices[index]
        self.ledger = timeline.totals(window)
        covers_folded = window.start == 0 and window.end >= self.recording.manifest.folded_until
        self.folded = (covers_folded and self.device.folded) or Folded()

    def during(self, window: Window) -> "Account":
        if window == self.window:
            return self
        return Account(self.schedule, self.timeline, self.index, window)

    def share(self, *causes: Cause) -> float:
        return sum(self.ledger[cause] for cause in causes) / max(self.window.length, 1)

    @property
    def unseen_host_time(self) -> int:
        """The part of `unknown` that is idle for sure: a trace hides only what the host did."""
        if not self.recording.manifest.trace:
            return 0
        unseen = self.idle.where(self.idle.state == State.UNSEEN).total
        return min(unseen, self.ledger[Cause.UNKNOWN])

    @property
    def unknown_share(self) -> float:
        """The share in which the device may have been busy."""
        return (self.ledger[Cause.UNKNOWN] - self.unseen_host_time) / max(self.window.length, 1)

    @cached_property
    def _idleness(self) -> Idleness:
        return self.timeline.idleness(self.window)

    @property
    def idle(self) -> Segments:
        return self._idleness.segments

    @property
    def gaps(self) -> Gaps:
        """The gaps that `idle.gap` indexes."""
        return self._idleness.gaps

    @cached_property
    def started(self) -> Mask:
        """Mask of the commands and markers started on this device in the window."""
        c, start = self.schedule.commands, self.schedule.start

        def in_window(block: slice) -> Mask:
            is_inside = self.window.holds(np.minimum(start[block], c.wall - 1))
            return np.asarray(is_inside & (c.device[block] == self.index))

        return compacted(by_block(len(c), bool, in_window))

    @property
    def ran(self) -> Mask:
        """Mask of the commands started in the window, without markers."""
        return np.asarray(self.started & self.schedule.commands.is_work)

    @property
    def issuers(self) -> Mask:
        """Mask of the calls whose commands ran in the window."""
        c, started = self.schedule.commands, self.started
        issued = np.zeros(len(self.recording.calls), bool)
        for_each(lambda b: issued.put(c.row[b], started[b] & c.is_work[b]), blocks_of(len(c)))
        return issued

    @cached_property
    def tally(self) -> Tally:
        return Tally(self.schedule, self.started, self.timeline.block_sums)

    @property
    def commands(self) -> Ints:
        """Indexes of the commands that ran in the window. Too large to cache."""
        return positions_of(self.ran)

    @cached_property
    def issued_count(self) -> int:
        """Commands that ran, where each replay of a graph that is ever recorded whole is one."""
        if len(self.schedule.commands.classes.graph_nodes):
            return len(one_for_each_replay(self.schedule.commands, self.commands)[0])
        return self.command_count

    @property
    def command_count(self) -> int:
        return self._count(self.schedule.commands.is_work)

    def _count(self, wanted: Mask) -> int:
        return count_by_block(len(wanted), lambda block: self.started[block] & wanted[block])

    @property
    def launches(self) -> Ints:
        return positions_of(self.started & self.schedule.commands.is_kernel)

    def launches_of(self, classes: Ints) -> Ints:
        """Launches of these classes of kernel, and whole replays of graphs that have any."""
        c = self.schedule.commands
        wanted = c.classes.with_their_replays(classes)
        return positions_of(self.started & np.isin(c.command_class, wanted, kind="table"))

    @cached_property
    def transfers(self) -> Ints:
        c, started = self.schedule.commands, self.started
        return positions_of(
            by_block(len(c), bool, lambda b: started[b] & c.is_work[b] & ~c.is_kernel[b])
        )

    @cached_property
    def waits(self) -> Ints:
        """Rows of the calls that waited for a command or marker in the window."""
        return self.waits_for(self.started)

    def waits_for(self, commands: Mask | Ints) -> Ints:
        """Rows of the calls that waited for any of `commands`, each once."""
        waiter = self.schedule.commands.waiter
        is_mask = commands.dtype == bool  # each command that has a waiter is a run of its own
        waiters = waiter.values[commands[waiter.lasts]] if is_mask else waiter[commands]
        is_wait = np.zeros(len(self.recording.calls), bool)
        is_wait[waiters[waiters >= 0]] = True
        rows, calls = positions_of(is_wait), self.recording.calls
        if isinstance(self.window, Visits):  # a wait between two is no fault of theirs
            return np.asarray(rows[self.window.holds(calls.start[rows])])
        return rows

    @cached_property
    def kept_launch_count(self) -> int:
        """Launches recorded in detail: not folded, not merely counted."""
        if len(self.schedule.commands.classes.graph_nodes):
            return int(self.tally.count[self.tally.is_kernel].sum())
        return self._count(self.schedule.commands.is_kernel)

    @property
    def launch_count(self) -> int:
        reaches_end = self.window.end == self.recording.manifest.wall
        folded = sum(total.count for total in self.folded.kernels.values())
        return self.kept_launch_count + folded + reaches_end * self.device.unrecorded_launches

    @cached_property
    def api(self) -> Api:
        """The API that made most launches."""
        return self.tally.api_of(self.tally.is_kernel)

    @cached_property
    def is_untimeable(self) -> bool:
        """Whether commands finished but none has plausible timestamps."""
        c = self.schedule.commands
        own = (c.device == self.index) & c.is_work
        finished = ((own[b] & (c[b].deadline < c.wall)).any() for b in blocks_of(len(c)))
        return not (own & c.timed).any() and any(finished)

    def kernel_of(self, commands: Ints) -> Ints:
        """Indexes into the manifest's kernels, and -1 for other commands."""
        c = self.schedule.commands
        return np.asarray(c.classes.kernel[c.command_class[commands]])

    def time_of(self, commands: Ints) -> int | None:
        if self.schedule.unknown[commands].all():
            return None
        parts = [commands[block] for block in blocks_of(len(commands))]
        return sum(in_parallel(lambda part: int(self.schedule.time_spent(part).sum()), parts))

    @cached_property
    def kernel_table(self) -> list[KernelTotal]:
        names, tally = self.recording.manifest.kernels, self.tally
        parts = {
            names[kernel] if kernel >= 0 else "(unnamed)": classes
            for kernel, classes in tally.grouped(tally.classes.kernel, tally.is_kernel).items()
        }
        table = [
            KernelTotal(name, total.count, total.timed, time)
            for name, total, time in self._totals(parts, self.folded.kernels)
        ]
        return sorted(table, key=lambda row: (-(row.total or 0), -row.launches))

    @cached_property
    def transfer_table(self) -> list[TransferTotal]:
        kinds = self.tally.grouped(self.tally.classes.kind, ~self.tally.is_kernel)
        parts = {Kind(kind).label: classes for kind, classes in kinds.items()}
        table = [
            TransferTotal(Kind[label.upper()], total.count, total.size, time)
            for label, total, time in self._totals(parts, self.folded.transfers)
        ]
        return sorted(table, key=lambda row: -(row.total or 0))

    def _totals(
        self, parts: dict[str, Ints], folded: dict[str, Total]
    ) -> Iterator[tuple[str, Total, int | None]]:
        """`parts` maps each name to its command classes."""
        tally = self.tally
        for name in parts | folded:
            own, earlier = parts.get(name, np.zeros(0, int)), folded.get(name, Total())
            total = Total(
                earlier.count + int(tally.count[own].sum()),
                earlier.timed + int(tally.timed[own].sum()),
                size=earlier.size + int(tally.size[own].sum()),
            )
            time = tally.time_of(own)
            yield name, total, earlier.time + (time or 0) if earlier.time else time

    @cached_property
    def peak_memory(self) -> int:
        """Peak allocated bytes."""
        return max(*self.memory_over_time, self.folded.peak_memory)

    @cached_property
    def memory_over_time(self) -> list[int]:
        """Peak allocated bytes in equal slices of the window."""
        own = self.recording.column("memory", "device") == self.index
        times = self.recording.column("memory", "time")[own]
        held = np.append([0], np.cumsum(self.recording.column("memory", "change")[own]))
        edges = np.searchsorted(times, np.linspace(*self.window, _MEMORY_PARTS + 1), "right")
        return [int(held[first : last + 1].max()) for first, last in pairwise(edges)]

    @cached_property
    def errors(self) -> dict[Cause, int]:
        """Half-width of each cause's 95% confidence interval."""
        estimates, calibration = self.schedule.estimates, self.device.calibration
        errors, is_kernel = dict.fromkeys(Cause, 0.0), estimates.is_kernel
        for cause, own in ((Cause.KERNEL, is_kernel), (Cause.TRANSFER, ~is_kernel)):
            variance = estimates.variance_of_total(self.tally.estimated * own)
            errors[cause] = _TWO_SIGMA * variance**0.5
        if self.device.type != "cpu":
            each = calibration.error_ns if calibration else _UNCALIBRATED_ERROR
            traced, by_event = self.tally.traced_launches, self.tally.launches_by_event
            # A kernel's true time lies between zero and its event's time.
            taken_off = calibration.alone_ns * by_event if calibration else 0
            most = max(self.ledger[Cause.KERNEL], taken_off)
            by_tracer = _TRACED_ERROR * traced + _ERROR_IN_REPLAY * self.tally.kernels_in_replays
            errors[Cause.KERNEL] += min(each * by_event + by_tracer, most)
            if by_event:
                errors[Cause.KERNEL] = min(errors[Cause.KERNEL], self._error_by_load())

        # An error in busy time shifts the start of the following gap by as much.
        idle, gaps = self.idle, self.gaps
        opens_gap = idle.start == gaps.spans.start[idle.gap]
        counts = np.bincount(idle.cause, idle.scaled(opens_gap), len(Cause))
        busy_error = errors[Cause.KERNEL] + errors[Cause.TRANSFER]
        for cause in Cause:
            errors[cause] += busy_error * counts[cause] / max(counts.sum(), 1)
        state_error = self._state_sampling_error()
        for cause in (Cause.HOST_COMPUTE, Cause.HOST_WAIT):
            errors[cause] += state_error
        for label, error in self.folded.errors.items():
            errors[Cause.labelled(label)] += error
        return {cause: min(round(error), self.window.length) for cause, error in errors.items()}

    @cached_property
    def load_bounds(self) -> tuple[float, float] | None:
        """From NVIDIA's load counter, which counts any process's kernels, and some transfers."""
        readings = readings_of(self)
        if not readings or readings.source != "NVML" or readings.other_processes:
            return None
        is_folded = self.window.start < self.recording.manifest.folded_until
        return None if is_folded else readings.load_bounds

    def _error_by_load(self) -> float:
        """How far the kernel time can be from what that counter allows."""
        if not self.load_bounds:
            return math.inf
        (low, high), share = self.load_bounds, self.share(Cause.KERNEL)
        return max(high - share, share + self.share(Cause.TRANSFER) - low) * self.window.length

    def _state_sampling_error(self) -> float:
        """Each change between working and waiting is placed to within one sampling period."""
        idle, times = self.idle, np.unique(self.recording.column("thread_states", "time"))
        waits = (idle.cause == Cause.HOST_WAIT) & (idle.call >= 0)
        waits[waits] = self.recording.calls.end_of(idle.call[waits]) <= idle.start[waits]
        period = np.quantile(np.diff(times), 0.9) if len(times) > 1 else 0
        idle = idle.where(waits)
        return _TWO_SIGMA * math.sqrt(idle.scaled(np.minimum(idle.length, period) ** 2.0).sum() / 6)
