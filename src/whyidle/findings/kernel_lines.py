"""Kernel time by the user's line that launched it.

Few launches have a stack. A loop repeats itself, so one that lacks it takes that of a launch with
the same kernel, sizes and neighbours. Each kernel's total is then shared out among its lines."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from msgspec.structs import replace

from whyidle.arrays.basics import Ints, values_at
from whyidle.arrays.blocks import middle_of
from whyidle.arrays.intervals import groups
from whyidle.findings.operators import operators_by_line
from whyidle.findings.paths import Paths, heaviest
from whyidle.findings.places import sampled_amid
from whyidle.ledger.account import Account
from whyidle.ledger.command_classes import CommandClasses
from whyidle.recording.manifest import Frame
from whyidle.recording.tables import Recording
from whyidle.units import MILLISECOND

_MAX_LAUNCHES = 200_000  # from the middle of a longer run
_SAMPLE_READ = MILLISECOND // 4  # a sample shows where a thread was up to this much later
_MAX_BRIDGED = 16  # launches between two of one line that are taken to be its own


@dataclass
class KernelPart:
    name: str
    operator: str  # that was seen to launch it on this line, or empty
    launches: float
    time: float


@dataclass
class KernelLine:
    frame: Frame
    kernels: list[KernelPart]  # longest first

    @property
    def launches(self) -> int:
        return round(sum(each.launches for each in self.kernels))

    @property
    def time(self) -> int:
        return round(sum(each.time for each in self.kernels))


_known: WeakKeyDictionary[Account, list[KernelLine]] = WeakKeyDictionary()


def kernel_lines(account: Account) -> list[KernelLine]:
    """Longest first. Launches with no known line are left out."""
    if account not in _known:
        _known[account] = sorted(_lines(account), key=lambda each: -each.time)
    return _known[account]


def lines_of_kernels(account: Account, names: Container[str]) -> list[Frame]:
    """The lines that have a tenth of these kernels' time or more, longest first."""
    times = heaviest(
        (line.frame, part.time)
        for line in kernel_lines(account)
        for part in line.kernels
        if part.name in names
    )
    return [frame for frame, time in times if time >= 0.1 * sum(each[1] for each in times)]


def _lines(account: Account) -> Iterator[KernelLine]:
    commands = account.schedule.commands
    is_launch = account.started & commands.is_kernel
    middle = middle_of(is_launch, _MAX_LAUNCHES)
    if not len(launches := middle.start + np.flatnonzero(is_launch[middle])):
        return
    launches = launches[np.argsort(commands.row[launches], kind="stable")]
    frames, lines = _seen_lines(account.recording, commands.row[launches])
    table = _spread(account, launches, lines)
    operators = operators_by_line(account.recording.manifest, table)
    by_class = table.group_by("class", "line").agg(pl.col("time").sum(), count=pl.len())
    parts = (
        _by_kernel(by_class, commands.classes)
        .group_by("kernel", "line")
        .agg(pl.col("time", "count").sum())
        .with_columns(pl.col("time", "count") / pl.col("time", "count").sum().over("kernel"))
        .drop_nulls("line")
        .sort("line", "kernel")
    )
    names = [*account.recording.manifest.kernels, "(unnamed)"]
    totals = {row.name: row for row in account.kernel_table}
    for (line,), own in parts.group_by("line", maintain_order=True):
        kernels = [
            KernelPart(
                total.name,
                operators.get((line, kernel), ""),
                count * total.launches,
                time * (total.total or 0),
            )
            for kernel, _, time, count in own.rows()
            for total in [totals[names[kernel]]]
        ]
        yield KernelLine(frames[line], sorted(kernels, key=lambda each: -each.time))


def _by_kernel(sums: pl.DataFrame, classes: CommandClasses) -> pl.DataFrame:
    """Names each class's kernel. A graph's whole replays become its kernels."""
    nodes = classes.graph_nodes
    singles = np.setdiff1d(np.arange(len(classes)), nodes.replay)
    parts = pl.DataFrame(
        {
            "class": np.append(singles, nodes.replay),
            "kernel": classes.kernel[np.append(singles, nodes.kernel)],
            "nodes": np.append(np.ones(len(singles)), nodes.count),
            "share": np.append(np.ones(len(singles)), np.maximum(nodes.share, 1e-9)),
        }
    )
    return (
        sums.cast({"class": pl.Int64})
        .join(parts, "class")
        .with_columns(pl.col("time") * pl.col("share"), pl.col("count") * pl.col("nodes"))
    )


def _seen_lines(recording: Recording, rows: Ints) -> tuple[list[Frame], Ints]:
    """The lines, and each call's index among them or -1."""
    manifest, paths, calls = recording.manifest, Paths(recording), recording.calls
    frames: dict[Frame, int] = {}

    def line_of(site: int) -> int:
        stack = [manifest.frames[i] for i in manifest.sites[site].frames] if site >= 0 else []
        if not (users := next(filter(paths.is_users, stack), None)):
            return -1
        offset = None if users.line else users.offset
        return frames.setdefault(replace(users, call=None, offset=offset), len(frames))

    def lines_of(sites: Ints) -> Ints:
        distinct, positions = np.unique(sites, return_inverse=True)
        return np.asarray(np.array(list(map(line_of, distinct.tolist())), np.int64)[positions])

    lines = lines_of(calls.site[rows])
    times, tids, sites = (recording.column("python_samples", n) for n in ("time", "tid", "site"))
    for thread, own in groups(calls.thread[rows]) if len(times) else ():
        last = np.searchsorted(calls.start[rows[own]], times, "right") - 1
        if (lines[own] >= 0).any():
            inside = times + _SAMPLE_READ < values_at(calls.end_of(rows[own]), last)
            caught = inside & (tids == manifest.threads[thread].tid) & (lines[own[last]] < 0)
            lines[own[last[caught]]] = lines_of(sites[caught])
            continue
        # A library's own thread, such as autograd's, works for the line that waits for it.
        caught = sampled_amid(recording, thread) & (last >= 0)
        seen = lines_of(sites[caught])
        counts = np.bincount(seen[seen >= 0], minlength=1)
        if counts.max() >= max(2, 0.8 * counts.sum()):
            lines[own] = counts.argmax()
        else:
            lines[own[last[caught]]] = seen
    return list(frames), lines


def _spread(account: Account, launches: Ints, lines: Ints) -> pl.DataFrame:
    c, calls = account.schedule.commands, account.recording.calls
    rows = c.row[launches]
    table = pl.DataFrame(
        {
            "thread": calls.thread[rows],
            "start": calls.start[rows],
            "class": c.command_class[launches],
            "kernel": account.kernel_of(launches),
            "time": np.maximum(account.schedule.time_spent(launches), 1),
            "line": lines,
            "site": calls.site[rows],
        }
    ).sort("thread", maintain_order=True)
    line, kind, place = pl.col("line"), pl.col("class"), pl.int_range(pl.len())
    table = table.with_columns(
        line.replace(-1, None),
        before=kind.shift(1),
        after=kind.shift(-1),
        # The recorder favours a call after a pause, whose line must not spread to others.
        paused=pl.col("start").diff() > 2 * MILLISECOND,
    )
    # The next one's, so that lines which share a key keep their proportions.
    borrowed = line.backward_fill().forward_fill()
    table = table.with_columns(borrowed.over("thread", "class", "before", "after", "paused"))
    known_at = pl.when(line.is_not_null()).then(place)
    is_near = known_at.backward_fill() - known_at.forward_fill() <= _MAX_BRIDGED
    is_between = is_near & (line.backward_fill() == line.forward_fill())
    table = table.with_columns(pl.when(is_between).then(line.forward_fill()).over("thread"))
    return table.with_columns(borrowed.over("thread", "class"))
