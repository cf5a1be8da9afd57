"""The program builds the same source again and again.

Raised when builds of a source that was built before, with the same options for the same device,
leave the device idle for a twentieth of the run. So do ten or more variants of one source or
kernel in the steady state: that is usually a value written into the source or the options. So does
any compiling that takes a tenth of the time and goes on throughout the loop.

Fix: keep the built program and use it again. Pass values that change as kernel arguments.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from whyidle.arrays.basics import Ints
from whyidle.findings.finding import Finding
from whyidle.findings.idle_context import IdleContext
from whyidle.findings.places import places_of
from whyidle.ledger.causes import Cause
from whyidle.ledger.segments import Segments
from whyidle.recording.tables import Kind
from whyidle.units import show_count, show_time

NEEDS = ()


def find(context: IdleContext) -> Iterator[Finding]:
    calls = context.calls
    every = np.flatnonzero(calls.of_kind(Kind.BUILD) & calls.succeeded & (calls.subject >= 0))
    # Compiling and linking one source are two calls, and not a repeat.
    keys = calls.subject[every].astype(np.int64) * 2**16 + calls.function[every]
    repeats = np.delete(every, np.unique(keys, return_index=True)[1])
    wider = context.with_warm_up if len(repeats) else context
    repeats = repeats[wider.window.holds(calls.start[repeats])]
    lost = wider.idle.where(wider.caused_by(Cause.COMPILE) & np.isin(wider.idle.call, repeats))
    if len(repeats) >= 2 and wider.matters(lost.total, share=0.05):
        sources = show_count(len(np.unique(calls.subject[repeats])), "source")
        yield Finding(
            "The same source is built again and again",
            f"{len(repeats):,} builds repeat {sources}, at "
            f"{show_time(calls.duration[repeats].mean())} each.",
            "Keep the built program and its kernels, and use them again.",
            lost.total,
            places_of(context.recording, repeats),
            explains=("kernel-churn", "slow-warm-up"),
            idle=lost,
        )
        return
    builds, lost = context.rows(Kind.BUILD), context.idle.where(context.caused_by(Cause.COMPILE))
    in_loop = context.is_whole_run and context.analysis.steady
    if in_loop and _most_variants(context, builds) >= 10 and context.matters(lost.total):
        yield Finding(
            "The program keeps building new programs",
            f"{len(builds):,} builds, with differing sources or options, ran between its kernels.",
            "Pass the values that change as kernel arguments, so that one build serves.",
            lost.total,
            places_of(context.recording, builds),
            idle=lost,
        )
    elif context.steps and context.matters(lost.total) and _is_in_most_steps(context, lost):
        yield Finding(
            "The program compiles in its loop",
            f"Compiling and loading code left the device idle for {show_time(lost.total)}.",
            "Find what differs between steps, such as a size or a constant, and keep it fixed or "
            "pass it as an argument. If nothing does, keep the compiled code.",
            lost.total,
            context.places(lost),
            explains=("host-bound",),
            idle=lost,
        )


def _is_in_most_steps(context: IdleContext, lost: Segments) -> bool:
    """A loop may load what it needs in its first steps, or run another kernel in each."""
    if context.account.kept_launch_count < 2 * len(context.account.kernel_table):
        return False
    edges = np.linspace(*context.window, min(context.steps, 8) + 1).astype(np.int64)
    parts = lost.by_bin(edges)[1:-1].sum(axis=1)
    return bool((parts > parts.mean() / 4).mean() > 0.6)


def _most_variants(context: IdleContext, builds: Ints) -> int:
    """The most builds of one source or kernel. Building many kernels once each is fine."""
    known = context.calls.subject[builds][context.calls.subject[builds] >= 0]
    sources = Counter(context.manifest.builds[index].content_hash for index in known.tolist())
    kernels = Counter(context.calls.subject[context.rows(Kind.CREATE_KERNEL)].tolist())
    return min(len(builds), max([0, *sources.values(), *kernels.values()]))
