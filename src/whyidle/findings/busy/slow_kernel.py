"""A library runs a kernel that is known to be a slow way to its result.

Raised when the kernels that a known cause names take so much time that its fix should save a tenth.

Fix: as that cause says.
"""

from collections.abc import Iterator

from whyidle.findings.busy_context import BusyContext
from whyidle.findings.finding import Finding
from whyidle.findings.known_causes import KnownCause, known_causes, pattern
from whyidle.ledger.evidence import Evidence

NEEDS = (Evidence.KERNEL_TIMES,)


def _blame(context: BusyContext, cause: KnownCause) -> Iterator[Finding]:
    kernels = context.named(pattern(cause.kernels))

    def has(names: str) -> bool:
        return context.named(pattern(names)).time > 0.05 * kernels.time

    if (cause.beside and not has(cause.beside)) or (cause.unless and has(cause.unless)):
        return
    yield from context.blame(
        kernels,
        cause.saves,
        lambda: Finding(
            cause.title,
            f"{cause.about} These kernels take {context.shown_share(kernels)}, most of all in "
            f"{kernels.top_name}.",
            cause.fix,
            replaces=cause.replaces,
            cause=cause.name,
        ),
    )


def find(context: BusyContext) -> Iterator[Finding]:
    for cause in known_causes():
        if "kernel" in cause.classes and cause.kernels:
            yield from _blame(context, cause)
