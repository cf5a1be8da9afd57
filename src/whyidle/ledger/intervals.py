"""Arithmetic on arrays of half-open time intervals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from whyidle.recording.tables import Ints, Mask

FOREVER = 2**60


class Window(NamedTuple):
    start: int
    end: int

    @property
    def length(self) -> int:
        return self.end - self.start

    def overlap(self, start: Ints, end: Ints) -> Ints:
        return np.asarray(np.clip(end, *self) - np.clip(start, *self))

    def holds(self, times: Ints) -> Mask:
        return (times >= self.start) & (times < self.end)


class Spans(NamedTuple):
    """Sorted intervals that do not overlap."""

    start: Ints
    end: Ints

    def complement(self, wall: int) -> "Spans":
        start, end = np.append(0, self.end), np.append(self.start, wall)
        return Spans(start[end > start], end[end > start])

    def holds(self, times: Ints) -> Mask:
        return np.searchsorted(self.start, times, "right") > np.searchsorted(
            self.end, times, "right"
        )

    def covered_before(self, times: Ints) -> Ints:
        total = np.append(0, np.cumsum(self.end - self.start))
        begun = np.searchsorted(self.start, times, "right")
        still_to_come: Ints = np.maximum(np.append(0, self.end)[begun] - times, 0)
        return np.asarray(total[begun] - still_to_come)

    def covered(self, start: Ints, end: Ints) -> Ints:
        return self.covered_before(end) - self.covered_before(start)


def union(start: Ints, end: Ints) -> Spans:
    order = np.flatnonzero(end > start)
    order = order[np.argsort(start[order], kind="stable")]
    start, reach = start[order], np.maximum.accumulate(end[order])
    opens = np.ones(len(start), bool)
    opens[1:] = start[1:] > reach[:-1]
    return Spans(start[opens], reach[np.roll(opens, -1)])


class Pieces(NamedTuple):
    source: Ints  # the interval that it was cut from
    region: Ints  # how many of the boundaries lie at or before it
    start: Ints
    end: Ints


def cut(start: Ints, end: Ints, boundaries: Ints) -> Pieces:
    """Cuts intervals at sorted boundaries. Empty pieces are dropped."""
    first = np.searchsorted(boundaries, start, "right")
    counts = np.where(end > start, np.searchsorted(boundaries, end, "left") - first + 1, 0)
    source = np.repeat(np.arange(len(start)), counts)
    region = np.arange(len(source)) + (first - np.cumsum(counts) + counts)[source]
    edges = np.concatenate(([-FOREVER], boundaries, [FOREVER]))
    low, high = np.maximum(start[source], edges[region]), np.minimum(end[source], edges[region + 1])
    kept = high > low
    return Pieces(source[kept], region[kept], low[kept], high[kept])


def edges_of(spans: Spans) -> Ints:
    """As boundaries for `cut`: an odd region r lies inside span r // 2."""
    return np.column_stack(spans).ravel()


def subtract(spans: Spans, others: Spans) -> Spans:
    pieces = cut(*spans, edges_of(others))
    outside = pieces.region % 2 == 0
    return Spans(pieces.start[outside], pieces.end[outside])


def clamped_sums(add: Ints, low: Ints, high: Ints) -> Ints:
    """x[i] = clip(x[i - 1] + add[i], low[i], high[i]), from x[0] = low[0]. Needs low <= high.

    Two such steps make one of the same form, so pairs are merged and the loop is never run.
    """
    result = low.copy()
    if len(add) > 1:
        first, second = slice(0, len(add) - 1, 2), slice(1, None, 2)
        result[second] = clamped_sums(
            add[first] + add[second],
            np.clip(low[first] + add[second], low[second], high[second]),
            np.clip(high[first] + add[second], low[second], high[second]),
        )
        result[2::2] = np.clip(result[1:-1:2] + add[2::2], low[2::2], high[2::2])
    return result


def running_max(values: Ints, restarts: Mask) -> Ints:
    return clamped_sums(np.zeros_like(values), values, np.where(restarts, values, FOREVER))


def min_from_here_on(values: Ints, group_ends: Mask) -> Ints:
    return -running_max(-values[::-1], group_ends[::-1])[::-1]


def groups(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Each key, with the positions that hold it, in order."""
    order = np.argsort(keys, kind="stable")
    for positions in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(positions):
            yield int(keys[positions[0]]), positions


def renumbered(keys: Ints) -> Ints:
    """Equal keys get equal numbers, counted from 0. There are usually few, so none are sorted."""
    return np.searchsorted(np.sort(pl.Series(keys).unique().to_numpy()), keys)
