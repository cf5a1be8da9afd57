"""The device spends its time moving data.

Raised when transfers, with the gaps before them, take a fifth of the time. The report gives the
bandwidth reached, and the pattern: data that comes back to the device, many small transfers, or
little work for each byte that goes one way.

Fix: keep data on the device between kernels, join small transfers into one, or move less.
"""

from collections.abc import Iterator

from whyidle.findings.finding import Finding
from whyidle.findings.idle_context import IdleContext
from whyidle.findings.transfer_advice import transfer_advice
from whyidle.ledger.causes import Cause
from whyidle.ledger.evidence import Evidence
from whyidle.units import SECOND, show_bytes

NEEDS = (Evidence.KERNEL_TIMES,)
IS_INEFFICIENCY = True


def find(context: IdleContext) -> Iterator[Finding]:
    account, after = context.account, context.commands[context.after]
    transfers = account.transfers[~context.is_small_read(account.transfers)]
    all_time = account.time_of(account.transfers) or 1
    moving = account.ledger[Cause.TRANSFER] * (account.time_of(transfers) or 0) / all_time
    # A graph is launched at one cost, whatever it begins with.
    in_graph = after.nested & after.has_graphs
    is_before = context.overhead & ~(
        after.is_kernel | context.is_small_read(context.after) | in_graph
    )
    gaps = context.idle.where(is_before)
    is_enough = len(transfers) >= (20 if context.is_lenient else 1)
    if not is_enough or not context.matters(moving + gaps.total, share=0.2):
        return
    detail, fix, title = transfer_advice(context, transfers)
    if not title and moving < gaps.total / 10:  # fewer bytes would not shorten a wait's round trip
        gaps = context.idle.where(is_before & ~context.after_wait)
    if not context.matters(cost := moving + gaps.total, share=0.2):
        return
    rates = [
        f"{row.count:,} × {row.kind.label} moved {show_bytes(row.size)} at "
        f"{show_bytes(row.size / row.total * SECOND)}/s."
        for row in account.transfer_table[:2]
        if row.total and row.size
    ]
    yield Finding(
        title or "The device spends its time moving data",
        " ".join([*rates, detail]).strip(),
        fix,
        cost,
        context.places_of_commands(transfers),
        explains=("sync-every-step", "launch-bound"),
        commands=transfers,
        idle=gaps,
        cuts_device_work=True,
    )
