"""The kernels are so short that the host cannot issue them fast enough.

Raised when, over at least 100 launches, issuing the next command leaves the device idle for a tenth
of the time, with no wait to blame.

Fix: fuse kernels, or give each launch more work.
"""

from collections.abc import Iterator

from whyidle.findings.finding import Finding
from whyidle.findings.idle_context import IdleContext
from whyidle.ledger.evidence import Evidence
from whyidle.units import show_time

NEEDS = (Evidence.KERNEL_TIMES,)


def find(context: IdleContext) -> Iterator[Finding]:
    lost, count = (
        context.idle.where(context.overhead & ~context.after_wait),
        context.account.kept_launch_count,
    )
    if count >= 100 and context.matters(cost := context.own_overhead(lost)):
        yield Finding(
            "The kernels are too short to keep the device fed",
            f"{count:,} launches of {show_time(context.typical_kernel)} each are followed "
            f"by {show_time(cost / count)} of issuing the next.",
            "Give each launch more work: a larger batch, or one launch for all the items of a "
            "loop. Or fuse kernels." + context.switches.text("launch"),
            cost,
            context.places_of_launches(),
            idle=lost,
            cuts_device_work=True,
        )
