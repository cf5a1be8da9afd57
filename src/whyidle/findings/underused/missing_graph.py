"""The same run of tiny CUDA kernels is launched again and again, one by one.

A CUDA graph launches them all with one call. Raised when issuing the next launch leaves the device
idle for a tenth of the time, over at least 1,000 launches outside any graph, and nine in ten of
those follow from the eight before them. whyidle cannot see whether a capture would succeed: the
step must keep its buffers and sizes, and must not wait for the device.

Fix: give each launch more work, or capture one step in a graph and replay it.
"""

from collections.abc import Iterator

import numpy as np

from whyidle.arrays.basics import Ints
from whyidle.arrays.blocks import gathered, positions_of
from whyidle.findings.finding import Finding
from whyidle.findings.idle_context import IdleContext
from whyidle.ledger.evidence import Evidence
from whyidle.units import show_time

NEEDS = (Evidence.KERNEL_TIMES,)
_MIN_LAUNCHES, _MAX_SCANNED, _CONTEXT = 1000, 100_000, 8
_MIN_BETWEEN_WAITS = 4


def find(context: IdleContext) -> Iterator[Finding]:
    c = context.commands
    if not c.has_graphs.any():
        return
    is_single = c.is_kernel & c.has_graphs & ~c.nested
    is_single &= ~np.isin(c.command_class, c.classes.graph_nodes.replay)
    single = positions_of(is_single & context.account.started)
    if len(single) < max(_MIN_LAUNCHES, _MIN_BETWEEN_WAITS * len(context.account.waits)):
        return
    lost = context.idle.where(context.overhead & ~context.after_wait & is_single[context.after])
    configs = context.calls.subject[np.sort(gathered(c.row, single))[-_MAX_SCANNED:]]
    if context.matters(lost.total) and _share_that_repeats(configs) >= 0.9:
        yield Finding(
            "The same tiny kernels are launched one by one",
            f"{len(single):,} launches of {show_time(context.typical_kernel)} each repeat one "
            f"pattern, and each leaves the device idle for {show_time(lost.total / len(single))}.",
            "Give each launch more work: a larger batch, or one operation on all the items of a "
            f"loop. Or capture one step in a {context.api.title} graph and replay it."
            + context.switches.text("missing-graph"),
            lost.total,
            context.places_of_commands(single),
            explains=("launch-bound",),
            idle=lost,
            cuts_device_work=True,
        )


def _share_that_repeats(configs: Ints) -> float:
    """The share of launch config n-grams that repeat an earlier one."""
    runs = np.lib.stride_tricks.sliding_window_view(configs.astype(np.uint64), _CONTEXT + 1)
    hashes = runs @ np.cumprod(np.full(_CONTEXT + 1, 1_000_003, np.uint64))
    return 1 - len(np.unique(hashes)) / len(hashes)
