"""Estimates how long each untimed command took, from timed ones of its sort and its time."""

from dataclasses import dataclass

import numpy as np

from whyidle.ledger.commands import Commands
from whyidle.recording.tables import Floats, Ints, Mask
from whyidle.units import MILLISECOND

# A kernel may be short now and long later, so samples are pooled only with their neighbours.
_BLOCK = 64
_LONGEST_BURST = 32


@dataclass
class Estimates:
    """`block` is per command, and -1 where no sample speaks for it. The rest are per block, with
    a last entry of zero that serves -1."""

    block: Ints
    mean: Floats
    variance: Floats
    shortest: Floats
    longest: Floats
    samples: Floats

    def variance_of_total(self, commands: Ints) -> float:
        """Of the summed estimates for these untimed commands."""
        counts = np.bincount(self.block[commands] % len(self.mean), minlength=len(self.mean))
        per_command = np.where(self.samples > 1, self.variance, self.mean**2 / 4)
        return float((per_command * (counts**2.0 / np.maximum(self.samples, 1) + counts)).sum())


def estimate(commands: Commands, measured: Ints) -> Estimates:
    c = commands
    sort = _sorts_with_samples(c)
    fair = c.timed & ~c.is_first & ~c.recording.calls.chosen[c.row]
    # A long run from a time when everything was timed says nothing of those that were not.
    untimed_so_far = np.cumsum(c.is_work & ~c.timed, dtype=np.int32)
    long = np.flatnonzero(fair & (measured >= MILLISECOND))
    fair[long] = untimed_so_far[long] > untimed_so_far[np.maximum(long - _LONGEST_BURST, 0)]
    is_sample = _or_else(sort, _or_else(sort, fair, c.timed & ~c.is_first), c.timed)
    position = sort * len(c.of_row) + c.row
    samples = np.flatnonzero(is_sample)
    samples = samples[np.argsort(position[samples])]

    sample_sort = sort[samples]
    begins = np.searchsorted(sample_sort, sample_sort, "left")
    count = np.searchsorted(sample_sort, sample_sort, "right") - begins
    part = (np.arange(len(samples)) - begins) * np.maximum(count // _BLOCK, 1) // count
    firsts = np.flatnonzero(np.diff(begins + part, prepend=-1))
    # A sort's first block also serves the commands before its first sample.
    block_start = np.where(
        part[firsts] == 0, sample_sort[firsts] * len(c.of_row), position[samples[firsts]]
    )
    block = np.searchsorted(block_start, position, "right") - 1
    block[np.append(sample_sort[firsts], -1)[block] != sort] = -1

    values = measured[samples].astype(float)
    sizes = np.diff(firsts, append=len(samples)).astype(float)
    mean = np.add.reduceat(values, firsts) / sizes
    squares = np.maximum(np.add.reduceat(values**2, firsts) - sizes * mean**2, 0)
    variance = squares / np.maximum(sizes - 1, 1)
    shortest, longest = np.minimum.reduceat(values, firsts), np.maximum.reduceat(values, firsts)
    columns = (mean, variance, shortest, longest, sizes)
    return Estimates(block, *(np.append(column, 0.0) for column in columns))


def _sorts_with_samples(c: Commands) -> Ints:
    """Small numbers. If one of a kernel's shapes was never timed, its shapes share one sort."""
    names = c.recording.kernel_of_shape()[
        np.where(c.is_kernel, c.recording.calls.subject[c.row], -1)
    ]
    sorts, first, compact = np.unique(c.sort, return_index=True, return_inverse=True)
    never_timed = np.bincount(compact[c.timed], minlength=len(sorts)) == 0
    family = np.where(names[first] >= 0, names[first] * 2**15 + c.device[first], -1)
    pooled = np.isin(family, family[never_timed]) & (family >= 0)
    merged: Ints = np.unique(np.where(pooled, -1 - family, sorts), return_inverse=True)[1]
    return merged[compact]


def _or_else(sort: Ints, preferred: Mask, fallback: Mask) -> Mask:
    served = np.bincount(sort[preferred], minlength=sort.max(initial=0) + 1) > 0
    return preferred | (fallback & ~served[sort])
