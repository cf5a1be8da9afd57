"""The calls of one thread, or of the whole program, in order of start."""

import numpy as np

from whyidle.arrays.basics import Ints
from whyidle.arrays.blocks import blocks_of, concatenated, in_parallel
from whyidle.arrays.intervals import Spans, Window
from whyidle.arrays.run_length import Ranges
from whyidle.recording.tables import Calls

_GROUP = 256  # calls that are looked up together


class Track:
    def __init__(self, calls: Calls, rows: Ranges) -> None:
        self.calls, self.rows = calls, rows
        self._group_ends = concatenated(in_parallel(self._ends_of_groups, blocks_of(len(rows))))

    def _ends_of_groups(self, block: slice) -> Ints:
        first, last = (-(-edge // _GROUP) * _GROUP for edge in (block.start, block.stop))
        end = self.calls.end_of(self.rows.between(first, last))
        return np.asarray(np.maximum.reduceat(end, np.arange(0, len(end), _GROUP)))

    def around(self, window: Window) -> tuple[Ints, Spans]:
        """Rows and spans of the calls in and next to the window. Overlaps go to the earlier
        call."""
        edges = np.searchsorted(self.calls.start, window).tolist()
        first, last = map(self.rows.count_before, edges)
        group = max(first // _GROUP - 1, 0)
        ends = self._group_ends[:group]
        reaching = np.flatnonzero(ends >= min(ends.max(initial=0), window.start + 1))
        parts = [self.rows.between(first, first + _GROUP) for first in (reaching * _GROUP).tolist()]
        rows = concatenated([*parts, self.rows.between(group * _GROUP, last + 1)])
        start = self.calls.start[rows]
        end = start + self.calls.duration[rows]
        if (start[1:] < end[:-1]).any():
            np.maximum.accumulate(end, out=end)
            np.maximum(start[1:], end[:-1], out=start[1:])
        return rows, Spans(start, end)
