"""One device's whole run, in sections of time.

A long run has too many segments to keep. Each section keeps its exact totals and a sample of its
gaps, and is recomputed when a window cuts through it."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from whyidle.arrays.basics import Ints, Mask
from whyidle.arrays.blocks import blocks_of, concatenated, count_by_block, in_parallel, is_long
from whyidle.arrays.intervals import Spans, Visits, Window
from whyidle.ledger.attribution import Idleness, Section, attribute, kernel_spans
from whyidle.ledger.causes import Cause
from whyidle.ledger.host import Host
from whyidle.ledger.schedule import Schedule
from whyidle.ledger.segments import Segments
from whyidle.ledger.tally import BlockSums
from whyidle.ledger.thinning import thinned
from whyidle.recording.limits import BYTES_A_SHOWN_CALL, check_room

MAX_GAPS = 50_000  # sampled from a long run
_GROUP = 1024  # commands that are looked up together
_PROBES_A_SECTION = 64
_BINS = 200
_MAX_RECENT = 4


def _firsts(length: int) -> Ints:
    return np.arange(0, length, _GROUP)


class Timeline:
    """`bins` holds time by cause for equal slices of `reported`."""

    def __init__(self, schedule: Schedule, host: Host, device: int, reported: Window) -> None:
        self._schedule, self._host, self._device = schedule, host, device
        self._recording = recording = schedule.commands.recording
        self._group_ends = np.maximum.reduceat(schedule.end, _firsts(len(schedule.end)))
        self._group_starts = concatenated(
            in_parallel(self._starts_of_groups, blocks_of(len(schedule.end)))
        )
        self._windows = [Window(*edges) for edges in pairwise(self._edges())]
        self.block_sums: BlockSums = {}
        self._recent: dict[int, Section] = {}
        self._sample_times = np.sort(
            concatenated(
                recording.column(t, "time")
                for t in ("cpu_samples", "python_samples", "native_samples")
            )
        )
        first = max(reported.start, recording.manifest.folded_until)
        self.bin_edges = np.linspace(first, reported.end, _BINS + 1).astype(np.int64)
        self.bins = np.zeros((_BINS, len(Cause)), np.int64)
        self._totals: list[Ints] = []
        self._idleness: list[Idleness] = []
        for binned, idleness in in_parallel(self._summary, range(len(self._windows))):
            self.bins += binned[1:-1]
            self._totals.append(binned.sum(axis=0))
            self._idleness.append(idleness)

    def _starts_of_groups(self, block: slice) -> Ints:
        first, last = (-(-edge // _GROUP) * _GROUP for edge in (block.start, block.stop))
        start = self._schedule.start[first:last]
        return np.asarray(np.minimum.reduceat(start, _firsts(len(start))))

    def _runs(self, block: slice) -> Mask:
        c, schedule = self._schedule.commands[block], self._schedule
        lasts = schedule.end[block] > schedule.start[block]
        return np.asarray(c.is_work & (c.device == self._device) & lasts)

    def _section_count(self) -> int:
        """A gap takes as much memory as a call, so a run with many gets more sections."""
        schedule, calls = self._schedule, len(self._recording.calls)
        if not is_long(calls):
            return 1
        gaps = count_by_block(
            len(schedule.end), lambda block: schedule.start[block][1:] > schedule.end[block][:-1]
        )
        return len(blocks_of(calls + gaps))

    def _edges(self) -> list[int]:
        """Section boundaries. Each is a command's start, so no gap is cut."""
        manifest, start = self._recording.manifest, self._schedule.start
        sections = self._section_count()
        stride = max(len(start) // (sections * _PROBES_A_SECTION), 1)
        probes = np.sort(
            concatenated(start[b][self._runs(b)][::stride].copy() for b in blocks_of(len(start)))
        )
        picks = np.arange(1, sections) * len(probes) // sections
        cuts = np.unique(probes[picks]) if len(probes) else probes
        return [0, *cuts[cuts > manifest.folded_until].tolist(), manifest.wall]

    def _commands_in(self, window: Window) -> Ints:
        """Commands in the window, plus those that start at its end and close its last gap."""
        schedule = self._schedule
        touches = (self._group_starts <= window.end) & (self._group_ends > window.start)
        edges = np.flatnonzero(np.diff(touches, prepend=False, append=False)) * _GROUP
        found = []
        for first, last in np.minimum(edges, len(schedule.start)).reshape(-1, 2).tolist():
            block = slice(first, last)
            inside = (schedule.start[block] <= window.end) & (schedule.end[block] > window.start)
            found.append(first + np.flatnonzero(inside & self._runs(block)))
        return concatenated(found)

    def _work_out(self, index: int) -> Section:
        window = self._windows[index]
        commands = self._commands_in(window)
        return attribute(self._schedule, self._host, self._device, window, commands)

    def _section(self, index: int) -> Section:
        section = self._recent.pop(index, None) or self._work_out(index)
        self._recent = dict([*self._recent.items(), (index, section)][-_MAX_RECENT:])
        return section

    def _summary(self, index: int) -> tuple[Ints, Idleness]:
        if len(self._windows) == 1:
            section = self._section(index)
            idleness = section.idleness()
        else:
            section, window = self._work_out(index), self._windows[index]
            times = self._sample_times[slice(*np.searchsorted(self._sample_times, window))]
            wanted = max(MAX_GAPS // len(self._windows), 1)
            idleness = thinned(section.idleness(), wanted, times, seed=index)
        return section.segments.by_bin(self.bin_edges), idleness

    def _touched(self, window: Window) -> Iterator[tuple[int, bool]]:
        """Each section that the window overlaps, and whether it is fully covered."""
        for index, (start, end) in enumerate(self._windows):
            if start < window.end and end > window.start:
                is_covered = window.start <= start and end <= window.end
                yield index, is_covered and not isinstance(window, Visits)

    def totals(self, window: Window) -> dict[Cause, int]:
        sums = np.zeros(len(Cause), np.int64)
        for index, is_whole in self._touched(window):
            sums += (
                self._totals[index] if is_whole else self._section(index).segments.by_cause(window)
            )
        return {cause: int(sums[cause]) for cause in Cause}

    def idleness(self, window: Window) -> Idleness:
        """The window's idle segments, weighted in a long run."""
        parts = [
            self._idleness[index] if is_whole else self._section(index).idleness(window)
            for index, is_whole in self._touched(window)
        ]
        return Idleness.joined(parts or [self._section(0).idleness(window)])

    def is_thinned(self, window: Window) -> bool:
        whole = (self._idleness[index] for index, is_whole in self._touched(window) if is_whole)
        return any(each.segments.weight is not None for each in whole)

    def kernels(self, window: Window) -> Iterator[Spans]:
        """Spans of kernel activity, by section."""

        def of_section(index: int) -> Spans:
            start, end = self._windows[index]
            part = Window(max(start, window.start), min(end, window.end))
            return kernel_spans(self._schedule, self._commands_in(part), part)

        return in_parallel(of_section, [index for index, _ in self._touched(window)])

    @cached_property
    def segments(self) -> Segments:
        """All segments, for exports."""
        if len(self._windows) == 1:
            return self._section(0).segments
        calls = len(self._recording.calls)
        check_room(f"each of {calls:,} calls", calls * BYTES_A_SHOWN_CALL)
        sections = in_parallel(self._work_out, range(len(self._windows)))
        return Segments.joined([section.segments for section in sections])
