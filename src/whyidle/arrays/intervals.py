"""Arithmetic on arrays of half-open time intervals."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from whyidle.arrays.basics import Ints, Mask
from whyidle.arrays.blocks import blocks_of, in_parallel

FOREVER = 2**60
_FEW_GROUPS = 1000  # few enough for a Python loop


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

    def since(self, time: int) -> "Window":
        """The part from `time` on, or all of it if that leaves nothing."""
        return Window(time, self.end) if self.start < time < self.end else self

    @property
    def spans(self) -> "Spans":
        return Spans(np.array([self.start]), np.array([self.end]))


class Spans(NamedTuple):
    """Sorted intervals that do not overlap."""

    start: Ints
    end: Ints

    def complement(self, until: int, since: int = 0) -> "Spans":
        start, end = np.append([since], self.end), np.append(self.start, [until])
        return Spans(start[end > start], end[end > start])

    def holds(self, times: Ints) -> Mask:
        return np.searchsorted(self.start, times, "right") > np.searchsorted(
            self.end, times, "right"
        )

    def covered_before(self, times: Ints) -> Ints:
        total = np.append([0], np.cumsum(self.end - self.start))
        begun = np.searchsorted(self.start, times, "right")
        still_to_come: Ints = np.maximum(np.append([0], self.end)[begun] - times, 0)
        return np.asarray(total[begun] - still_to_come)

    def covered(self, start: Ints, end: Ints) -> Ints:
        return self.covered_before(end) - self.covered_before(start)


class Visits(Window):
    """Several intervals that count as one window. As a pair of times, it is their hull."""

    _spans: Spans

    @staticmethod
    def of(spans: Spans) -> Window:
        hull = int(spans.start[0]), int(spans.end[-1])
        if len(spans.start) == 1:
            return Window(*hull)
        visits = Visits(*hull)
        visits._spans = spans
        return visits

    @property
    def spans(self) -> Spans:
        return self._spans

    @cached_property
    def length(self) -> int:
        return int((self._spans.end - self._spans.start).sum())

    def overlap(self, start: Ints, end: Ints) -> Ints:
        return self._spans.covered(start, end)

    def holds(self, times: Ints) -> Mask:
        return self._spans.holds(times)

    def since(self, time: int) -> Window:
        start, end = self._spans
        if not self.start < time < self.end:
            return self
        return Visits.of(union(np.maximum(start, time), end))


def union(start: Ints, end: Ints) -> Spans:
    if not (lasts := end > start).all():
        start, end = start[lasts], end[lasts]
    if not (start[1:] >= end[:-1]).all():
        # Which end belongs to which start does not change what is covered.
        start, end = np.sort(start, kind="stable"), np.sort(end, kind="stable")
    if (is_apart := start[1:] > end[:-1]).all():
        return Spans(start, end)
    gaps = np.flatnonzero(is_apart)
    return Spans(start[np.append([0], gaps + 1)], end[np.append(gaps, [-1])])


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
    if spans is others or not len(spans.start):
        return Spans(spans.start[:0], spans.end[:0])
    pieces = cut(*spans, edges_of(others))
    outside = pieces.region % 2 == 0
    return Spans(pieces.start[outside], pieces.end[outside])


def clamped_sums(add: Ints, low: Ints, high: Ints) -> Ints:
    """x[i] = clip(x[i - 1] + add[i], low[i], high[i]), from x[0] = low[0]. Needs low <= high."""
    sums = np.cumsum(add, dtype=np.int64)
    return np.asarray(_running_clip(low - sums, high - sums) + sums)


def _running_clip(low: Ints, high: Ints) -> Ints:
    """x[i] = clip(x[i - 1], low[i], high[i]), from x[0] = low[0].

    Two such steps compose into one of the same form, so this is a parallel prefix scan."""
    result = np.empty_like(low)
    result[:1] = low[:1]
    if len(low) > 1:
        first, bounds = slice(0, len(low) - 1, 2), (low[1::2], high[1::2])
        odd = _running_clip(_clipped(low[first], *bounds), _clipped(high[first], *bounds))
        result[1::2] = odd
        result[2::2] = _clipped(odd[: (len(low) - 1) // 2], low[2::2], high[2::2])
    return result


def _clipped(values: Ints, low: Ints, high: Ints) -> Ints:
    """Without the cost of each call to `np.clip`."""
    raised = np.maximum(values, low)
    return np.asarray(np.minimum(raised, high, out=raised))


def running_max(values: Ints, restarts: Mask) -> Ints:
    if np.count_nonzero(restarts) > _FEW_GROUPS:
        return _running_clip(values, np.where(restarts, values, FOREVER))
    result = np.empty_like(values)
    for first, last in pairwise([0, *np.flatnonzero(restarts), len(values)]):
        np.maximum.accumulate(values[first:last], out=result[first:last])
    return result


def min_from_here_on(values: Ints, group_ends: Mask) -> Ints:
    negated = running_max(-values[::-1], group_ends[::-1])
    return np.asarray(np.negative(negated, out=negated)[::-1])


def groups(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Each key, with the positions that hold it, in order."""
    if len(keys) and keys.min() == keys.max():
        yield int(keys[0]), np.arange(len(keys))
        return
    order = np.argsort(keys, kind="stable")
    for positions in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(positions):
            yield int(keys[positions[0]]), positions


def positions_by(keys: Ints, wanted: Mask) -> dict[int, Ints]:
    """As `groups`, for the wanted positions of a whole run."""

    def of_block(block: slice) -> list[tuple[int, Ints]]:
        here = np.flatnonzero(wanted[block]) + block.start
        return [(key, here[own].astype(np.int32)) for key, own in groups(keys[here])]

    parts: dict[int, list[Ints]] = {}
    for found in in_parallel(of_block, blocks_of(len(keys))):
        for key, positions in found:
            parts.setdefault(key, []).append(positions)
    return {key: np.concatenate(parts.pop(key)) for key in sorted(parts)}


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """`np.unique` with its inverse, fast for small non-negative keys."""
    if (largest := int(keys.max(initial=0))) > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    occurs = np.zeros(largest + 1, bool)
    occurs[keys] = True
    return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[keys]
