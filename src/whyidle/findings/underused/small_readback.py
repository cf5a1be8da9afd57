"""The program reads a few bytes back at every step, and waits for them.

The bytes cost nothing, but the wait empties the queue. Raised when the gaps around at least 20 such
reads, of up to 1 KiB each, take a tenth of the time.

Fix: make the decision on the device, or read without blocking and look at the value a step later.
"""

from collections.abc import Iterator

import numpy as np

from whyidle.arrays.basics import Ints, Mask
from whyidle.arrays.run_length import Latest
from whyidle.findings.finding import Finding
from whyidle.findings.idle_context import IdleContext
from whyidle.ledger.evidence import Evidence
from whyidle.units import MICROSECOND, show_bytes, show_time

NEEDS = (Evidence.KERNEL_TIMES,)
IS_INEFFICIENCY = True
_TINY_KERNEL = 10 * MICROSECOND


def find(context: IdleContext) -> Iterator[Finding]:
    transfers, small = context.account.transfers, context.is_small_read
    reads = transfers[small(transfers)]
    waits = context.account.waits_for(reads)
    if len(waits) < 20:
        return
    lost = context.idle.where(
        context.after_wait & (small(context.before) | small(context.after))
        | context.overhead & _follows(context, waits)
    )
    if not context.matters(idle := context.own_overhead(lost)):
        return
    cost = idle + (context.account.time_of(reads) or 0)
    size = np.median(context.calls.amount[context.commands.row[reads]])
    yield Finding(
        f"A small read at every step empties the {context.api.queue}",
        f"{len(reads):,} reads of {show_bytes(size)} each cost {show_time(cost / len(reads))}. "
        f"A kernel takes {show_time(context.typical_kernel)}.",
        "Decide on the device, read less often, or use the value a step later without waiting."
        + " The kernels are tiny too, so handle many items in each step."
        * (context.typical_kernel < _TINY_KERNEL)
        + context.switches.text("small-readback"),
        cost,
        context.places_of_commands(reads),
        explains=("sync-every-step", "launch-bound"),
        idle=lost,
        cuts_device_work=context.typical_kernel < _TINY_KERNEL,
    )


def _follows(context: IdleContext, waits: Ints) -> Mask:
    """The idle segments that end in the first command after a wait. An async read's wait may come
    later than the read."""
    rows = context.commands.row[context.account.gaps.after]
    previous = Latest(context.account.issuers)[rows - 1]
    follows = np.searchsorted(waits, previous) < np.searchsorted(waits, rows)
    return np.asarray(follows[context.idle.gap])
