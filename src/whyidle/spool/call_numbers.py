"""Other records name a call by its number: the low half of its slot in the process."""

import numpy as np

from whyidle.arrays.basics import Ints
from whyidle.arrays.narrow import GrowingTable
from whyidle.spool.chunks import PER_CHUNK, Records


def runs_of_numbers(chunks: Records, slots: Ints) -> dict[str, Ints]:
    """The runs among the calls' `slots`. A chunk opens with its thread, so no run spans two."""
    rows = np.flatnonzero(np.diff(slots, prepend=-2) != 1)
    chunk, within = np.divmod(slots[rows], PER_CHUNK)
    opens = chunks["handle"][::PER_CHUNK][chunk]
    kept = opens >= 0  # calls that were carried over a cut have no numbers
    return {
        "number": (opens + within)[kept].astype(np.uint32),
        "row": rows[kept].astype(np.int32),
        "length": np.diff(rows, append=len(slots))[kept].astype(np.int16),
    }


def rows_of(numbers: Ints, runs: GrowingTable) -> Ints:
    """-1 for a number that no call has."""
    if not runs.rows:
        return np.full(len(numbers), -1)
    order = np.argsort(runs["number"], kind="stable")  # they start again after 2^32 slots
    run = order[np.searchsorted(runs["number"], numbers, "right", order) - 1]
    within = numbers.astype(np.int64) - runs["number"][run]
    return np.where((within >= 0) & (within < runs["length"][run]), runs["row"][run] + within, -1)
