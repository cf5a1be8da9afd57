"""Sums over the commands that one device started within a window."""

import numpy as np

from whyidle.ledger.intervals import groups
from whyidle.ledger.schedule import Schedule
from whyidle.recording.blocks import blocks_of, in_parallel
from whyidle.recording.tables import Ints, Kind, Mask


class Tally:
    """Each array is by sort, but for `estimated`, which is by pool of the estimates."""

    def __init__(self, schedule: Schedule, wanted: Mask) -> None:
        self._schedule, self._wanted, self.sorts = schedule, wanted, schedule.commands.sorts
        sums = np.zeros((6, len(self.sorts)), np.int64)
        self.estimated = np.zeros(len(schedule.estimates.mean), np.int64)
        blocks = [block for block in blocks_of(len(wanted)) if wanted[block].any()]
        for by_sort, estimated in in_parallel(self._of_block, blocks):
            sums += by_sort
            self.estimated += estimated
        self.count, self.timed, self.traced, self.unknown, self.size, self.time = sums
        self.is_kernel: Mask = self.sorts.kind == Kind.KERNEL

    def _of_block(self, block: slice) -> tuple[Ints, Ints]:
        schedule, wanted, c = self._schedule, self._wanted[block], self._schedule.commands[block]
        sort, sums = c.sort.astype(np.intp), np.zeros((6, len(self.sorts)), np.int64)
        for row, counted in enumerate((wanted, c.timed, c.traced, schedule.unknown[block])):
            sums[row] = np.bincount(sort[wanted & counted], minlength=len(self.sorts))
        moves = np.flatnonzero(wanted & ~c.is_kernel)
        sizes = schedule.commands.recording.calls.amount[c.row[moves]]
        np.add.at(sums[4], sort[moves], sizes.astype(np.int64))
        np.add.at(sums[5], sort, schedule.time_spent(block) * wanted)
        estimated = schedule.estimates.pool[block][wanted & schedule.estimated[block]]
        return sums, np.bincount(estimated, minlength=len(self.estimated))

    def grouped(self, keys: Ints, wanted: Mask) -> dict[int, Ints]:
        """Those of the wanted sorts that ran, by their keys."""
        ran = np.flatnonzero(wanted & (self.count > 0))
        return {key: ran[positions] for key, positions in groups(keys[ran])}

    def time_of(self, sorts: Ints) -> int | None:
        """None if no command of theirs could be timed."""
        is_known = (self.unknown[sorts] < self.count[sorts]).any()
        return int(self.time[sorts].sum()) if is_known else None
