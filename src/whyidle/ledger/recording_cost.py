"""What recording cost the program. docs/performance.md gives the method and its limits."""

from dataclasses import dataclass

import numpy as np

from whyidle.arrays.basics import Ints, Mask
from whyidle.arrays.blocks import count_by_block, positions_where
from whyidle.ledger.account import Account
from whyidle.ledger.commands import Commands
from whyidle.ledger.loop import Loop
from whyidle.recording.manifest import CUPTI_LEAVES, CUPTI_RETURNS, GRAPH_NODE
from whyidle.recording.tables import TRANSFERS, Kind, Recording
from whyidle.units import MICROSECOND

# No step goes without these, so a run cannot show what they cost.
_COST_OF_CALL = 200
_COST_OF_STACK = 10 * MICROSECOND
# Per command, and extra per timed command. Under Python, CUPTI runs with cold caches.
_COSTS_UNDER_CUPTI = 600, 700
_COSTS_UNDER_CUPTI_IN_PYTHON = 2400, 2900  # as in eager PyTorch
_COST_OF_WRAPPER_IN_PYTHON = 900  # per command while CUPTI is torn down
_COST_OF_EVENT = 7 * MICROSECOND
# For each kernel of a graph's replay, and extra if it is timed.
_COSTS_OF_NODE = 250, 850
# Without CUPTI, a graph with no branches is launched in this time, whatever its size.
_BARE_GRAPH_LAUNCH = 8 * MICROSECOND
_MAX_COST_OF_NODE = 300  # the rest is the driver's own work, or a full queue

_MAX_CALLS = 200_000  # from the middle of a longer run
_LATENCY = 10 * MICROSECOND  # from a launch's return until the device could start it

_MIN_STEPS = 8  # with timings, and without
_NEIGHBOURS = 16  # steps without timings, on either side
_MAX_ERROR = 0.005  # of the run, as a standard error


@dataclass
class RecordingCost:
    total: int
    timing: int  # the part that is for timing commands
    timing_is_measured: bool
    cupti_stayed: bool  # for most commands


def cost_of_graphs(account: Account) -> int:
    """What CUPTI adds to the launches of graphs in the window, however few replays it traces."""
    manifest = account.recording.manifest
    if manifest.trace or GRAPH_NODE not in manifest.functions:
        return 0
    c, started = account.schedule.commands, account.started
    nested = count_by_block(len(c), lambda b: started[b] & c.is_kernel[b] & c.nested[b])
    nodes = nested * account.api.has_graphs + account.tally.kernels_in_replays
    return nodes * _cost_of_node(account.recording)


def _cost_of_node(recording: Recording) -> int:
    """CUPTI spends it within a graph's launch, so the replays that were not traced show it."""
    calls, sizes = recording.calls, _graph_sizes(recording)
    if not sizes.any():
        return _COSTS_OF_NODE[0]
    middle = _middle_calls(recording)
    rows = middle.start + np.flatnonzero(calls.kind[middle] == Kind.KERNEL)
    rows = rows[calls.succeeded[rows] & (sizes[calls.subject[rows]] > 0)]
    rows = np.setdiff1d(rows, recording.column("timings", "call"))
    if len(rows) < _MIN_STEPS:
        return _COSTS_OF_NODE[0]
    each = (calls.duration[rows].astype(int) - _BARE_GRAPH_LAUNCH) / sizes[calls.subject[rows]]
    return int(np.clip(np.median(each), 0, _MAX_COST_OF_NODE))


def _graph_sizes(recording: Recording) -> Ints:
    """The kernels of each launch config that is a whole replay. The last is 0, for no config."""
    sizes = np.zeros(len(recording.manifest.configs) + 1, np.int64)
    for graph in recording.manifest.graphs:
        sizes[graph.config] = sum(each.count for each in graph.kernels)
    return sizes


def _middle_calls(recording: Recording) -> slice:
    first = max((len(recording.calls) - _MAX_CALLS) // 2, 0)
    return slice(first, first + _MAX_CALLS)


def exposed_share(account: Account) -> float:
    """Of the launches, those whose cost on the host delays the device: it runs dry at one of them
    or at a later one, before the host has waited for it."""
    commands, middle = account.schedule.commands, _middle_calls(account.recording)
    rows = commands.row
    launches = positions_where(
        len(rows),
        lambda b: commands.is_kernel[b] & (rows[b] >= middle.start) & (rows[b] < middle.stop),
    )
    launches = launches[commands[launches].device == account.index]
    if not len(launches):
        return 1
    launches = launches[np.argsort(rows[launches], kind="stable")]
    c = commands[launches]
    free_at = np.append([0], np.maximum.accumulate(account.schedule.end[launches])[:-1])
    dry_at = np.append(c.entered[c.returned + _LATENCY > free_at], [np.iinfo(np.int64).max])
    # A side stream is seldom waited for itself.
    waited_at = np.minimum.accumulate(c.deadline[::-1])[::-1]
    return float(np.mean(dry_at[np.searchsorted(dry_at, c.entered)] < waited_at))


def recording_cost(commands: Commands, loop: Loop | None, exposed: float = 1) -> RecordingCost:
    recording, c = commands.recording, commands
    calls, manifest = recording.calls, recording.manifest
    is_python = not recording.tables["python_samples"].is_empty()
    per_command, per_timing = _COSTS_UNDER_CUPTI_IN_PYTHON if is_python else _COSTS_UNDER_CUPTI
    in_graphs = count_by_block(len(c), lambda b: c.nested[b] & c.is_kernel[b] & c.has_graphs[b])
    if len(nodes := c.classes.graph_nodes):
        by_class = np.bincount(c.command_class, minlength=len(c.classes))
        in_graphs += int(by_class[nodes.replay] @ nodes.count)
    timed = recording.column("timings", "call")

    def is_traced(at: Ints | slice) -> Mask:
        return np.asarray(c.has_tracer[at] & c.is_work[at] & ~c.nested[at])

    traced = count_by_block(len(c), is_traced)
    if without := _commands_without_cupti(recording):
        # The steps with timings are then set against steps that have no CUPTI at all.
        traced -= int(is_traced(np.flatnonzero(c.timed)).sum())
        per_timing += per_command
    with_cupti = max(traced - without, 0)
    with_stacks = count_by_block(len(calls), lambda b: (calls.site[b] >= 0) & ~calls.nested[b])
    fixed = exposed * (
        (len(calls) - np.count_nonzero(calls.nested)) * _COST_OF_CALL
        + with_cupti * per_command
        + without * _COST_OF_WRAPPER_IN_PYTHON * is_python
        + in_graphs * _cost_of_node(recording)
        + with_stacks * _COST_OF_STACK
        + calls.duration[calls.of_kind(Kind.COLLECT)].sum()
    )
    usual = _usual_costs(recording, timed, per_timing)
    detail = max(manifest.wall - manifest.folded_until, 1)
    factor = _measured_factor(c, loop, timed, usual, _MAX_ERROR * detail) if loop else None
    timing = int(usual.sum() * (exposed if factor is None else factor))
    total, timing = (manifest.wall * each // detail for each in (int(fixed) + timing, timing))
    return RecordingCost(total, timing, factor is not None, with_cupti > without)


def _commands_without_cupti(recording: Recording) -> int:
    calls, manifest = recording.calls, recording.manifest
    if CUPTI_LEAVES not in manifest.functions and CUPTI_RETURNS not in manifest.functions:
        return 0
    process_of = np.array([each.process for each in manifest.threads])
    rows = np.flatnonzero(calls.of_kind(Kind.COLLECT))
    gone_since: dict[int, int] = {}
    stretches = []
    for row, process in zip(rows.tolist(), process_of[calls.thread[rows]].tolist(), strict=True):
        if (function := manifest.functions[calls.function[row]]) == CUPTI_LEAVES:
            gone_since[process] = row
        elif function == CUPTI_RETURNS:  # its leaving may have been folded away
            stretches.append((process, slice(gone_since.pop(process, 0), row)))
    stretches += [(process, slice(row, None)) for process, row in gone_since.items()]
    is_work = calls.of_kind(Kind.KERNEL, *TRANSFERS)
    return sum(
        int(np.count_nonzero((process_of == process)[calls.thread[part]] & is_work[part]))
        for process, part in stretches
    )


def _usual_costs(recording: Recording, timed: Ints, per_timing: int) -> Ints:
    """For each of the timed calls."""
    calls, devices = recording.calls, recording.manifest.devices
    per_event = [d.calibration.event_cost_ns if d.calibration else _COST_OF_EVENT for d in devices]
    traced, has_graphs = (
        np.append(recording.queues_where(holds), False)[calls.queue[timed]]
        for holds in (lambda api: api.has_tracer, lambda api: api.has_graphs)
    )
    is_kernel = calls.kind[timed] == Kind.KERNEL
    nodes = _graph_sizes(recording)
    of_call = per_timing + nodes[np.where(is_kernel, calls.subject[timed], -1)] * _COSTS_OF_NODE[1]
    of_traced = np.where(calls.nested[timed], _COSTS_OF_NODE[1] * (has_graphs & is_kernel), of_call)
    return np.where(traced, of_traced, np.append(per_event, [0])[calls.device[timed]])


def _measured_factor(
    commands: Commands, loop: Loop, timed: Ints, usual: Ints, max_error: float
) -> float | None:
    """How many times their usual cost the timings took. Each step that has some is set against the
    nearest steps that have none. None if there are too few of either, or they are too uneven."""
    calls = commands.recording.calls
    if len(loop.openers) <= 2 * _MIN_STEPS:
        return None
    edges = np.maximum.accumulate(commands[loop.openers].entered)

    def by_step(rows: Ints, amounts: Ints) -> Ints:
        before = np.append([0], np.cumsum(amounts))
        return np.diff(before[np.searchsorted(calls.start[rows], edges)])

    reads = np.flatnonzero(calls.of_kind(Kind.COLLECT))  # which are counted by themselves
    took = np.diff(edges) - by_step(reads, calls.duration[reads])
    order = np.argsort(timed, kind="stable")
    expected = by_step(timed[order], usual[order])
    # Rare timings wait for their budget, so a step that is long anyway gets more than its share.
    is_fair = took < 2 * (np.median(took) + 4 * expected)
    # The host may run ahead, and meet a cost only in the next step.
    is_off: Mask = (expected == 0) & (np.roll(expected, 1) == 0)
    on, off = np.flatnonzero(~is_off & is_fair), np.flatnonzero(is_off & is_fair)
    if min(int(np.count_nonzero(expected[on])), len(off)) < _MIN_STEPS:
        return None
    place, sums = np.searchsorted(off, on), np.append([0], np.cumsum(took[off]))
    first, last = np.maximum(place - _NEIGHBOURS, 0), np.minimum(place + _NEIGHBOURS, len(off))
    extra = took[on] - (sums[last] - sums[first]) / (last - first)
    factor = extra.sum() / expected[on].sum()
    # Steps that share their neighbours share an error too, so they count as one.
    misses = np.bincount(place, extra - factor * expected[on])
    sizes = np.bincount(place)
    variance = misses @ misses + (sizes @ sizes) * took[off].var() / (2 * _NEIGHBOURS)
    error = np.sqrt(variance) / expected[on].sum() * usual.sum()
    return max(float(factor), 0) if error <= max_error else None
