"""Makes one finding of each cause, and puts what recurs before what is paid once."""

from dataclasses import replace

import numpy as np

from whyidle.arrays.basics import is_in
from whyidle.findings.finding import Finding
from whyidle.findings.idle_context import IdleContext
from whyidle.findings.known_causes import (
    BREADTHS,
    HOST_RULES,
    LAUNCH_RULES,
    SETUP_RULES,
    WAIT_RULES,
    KnownCause,
    known_cause,
    rules_of,
)
from whyidle.findings.places import describe
from whyidle.ledger.causes import Cause

_MIN_OCCASIONS = 3
_MIN_JOINT_GAIN = 1.5  # times that of the largest part alone
_GENERAL = BREADTHS.index("general")


def _known(finding: Finding) -> KnownCause | None:
    return known_cause(finding.cause) if finding.cause else None


def _overlap(finding: Finding, other: Finding) -> float:
    """The share of `other`'s time that `finding` blames too. Parts of one finding share none."""
    if finding.rule == other.rule:
        return 0
    if finding.commands is not None and other.commands is not None:
        return float(is_in(other.commands, finding.commands).mean())
    if finding.idle is not None and other.idle is not None:
        shared = other.idle.where(is_in(other.idle.start, finding.idle.start))
        return shared.total / max(other.idle.total, 1)
    return 0


def _is_symptom(other: Finding, finding: Finding) -> bool:
    if not finding.cost or not other.cost or finding.recurs != other.recurs:
        return False
    cause, others = _known(finding), _known(other)
    if cause and cause is others:
        return True
    if others and finding.rule in rules_of(others.symptom_of):
        return True
    if other.rule in finding.explains and {finding.rule, other.rule} <= {*SETUP_RULES}:
        return finding.cost >= other.cost / 3
    if _precedence(other) < _precedence(finding) or (
        cause and other.rule in rules_of(cause.symptom_of)
    ):
        return False
    if other.rule in finding.explains and _overlap(finding, other) >= 0.5:
        return True
    if others and others.breadth != "general":  # a line that calls a framework may have two causes
        return False
    if cause and other.rule in rules_of(cause.absorbs):
        return finding.cost >= other.cost / 4
    if cause and cause.is_of_scheduler and other.rule not in WAIT_RULES:
        return False  # the thread loses its core at whatever line takes its time
    # Parts of one finding are different work, as a conversion and a product on one line are.
    least = other.cost if cause and finding.rule == other.rule else other.cost / 3
    return _line_of(finding) == _line_of(other) != "" and finding.cost >= least


def _line_of(finding: Finding) -> str:
    return next(
        (describe(frame) for frame in (finding.path or finding.where)[:1] if frame.line), ""
    )


def _precedence(finding: Finding) -> int:
    cause = _known(finding)
    return BREADTHS.index(cause.breadth) if cause else len(BREADTHS)


def merged(findings: list[Finding]) -> list[Finding]:
    """`findings` are in the rules' order, which has causes before their symptoms. The narrowest
    known causes pick theirs first."""
    kept = sorted(map(replace, findings), key=_precedence)
    for finding in kept.copy():
        for other in kept.copy():
            if finding in kept and other is not finding and _is_symptom(other, finding):
                kept.remove(other)
                counted = max(_overlap(each, other) for each in (finding, *finding.symptoms))
                finding.cost = (finding.cost or 0) + (other.cost or 0) * (1 - counted)
                finding.symptoms = [*finding.symptoms, other, *other.symptoms]
                finding.cuts_device_work |= (
                    other.cuts_device_work and _precedence(finding) >= _GENERAL
                )
    return kept


def recurs(finding: Finding, context: IdleContext) -> bool:
    """Whether it is paid again and again in the steady state. One long pause there is not."""
    steady = context.analysis.steady
    if finding.idle is None or finding.commands is not None:
        return bool(steady) and (
            finding.commands is None or len(finding.commands) >= _MIN_OCCASIONS
        )
    lost = finding.idle.within(steady.window) if steady else finding.idle
    if 2 * lost.total < finding.idle.total or not lost.total:
        return False
    if context.steps == 1:  # a trace's only step stands for all
        return True
    by_gap = np.bincount(lost.gap + 1, lost.length)
    return bool(by_gap.max() < (0.8 if steady else 0.1) * lost.total)


def with_gains(findings: list[Finding], context: IdleContext) -> list[Finding]:
    """Adds what each costs a step, and how much faster a step could be."""
    recurring = [f for f in findings if f.recurs and f.cost and context.analysis.steady]
    window = context.window.length
    lost = window - context.account.ledger[Cause.KERNEL]
    host_saved = 0.0
    for finding in recurring:
        cost = saved = _cost_in_window(finding, context)
        if 2 * cost >= lost and not _blames_kernels(finding, context):
            # Without its main stall the host runs ahead, which hides the small delays too.
            stalls = (f for f in recurring if f.cause or f.rule not in LAUNCH_RULES + WAIT_RULES)
            cost = min(cost, lost)
            saved = max(cost, lost - sum(f.cost or 0 for f in stalls if f is not finding))
        finding.speedup = _speedup(window, saved)
        if finding.rule == "host-bound":
            host_saved += saved
        if context.steps:
            finding.per_step = cost / context.steps
            is_stall = (
                finding.rule in HOST_RULES and finding.idle and finding.idle.total < 1.3 * cost
            )
            pauses = finding.idle.main_gaps() if finding.idle and is_stall else context.steps
            finding.every = max(round(context.steps / pauses), 1)
    if parts := [f for f in recurring if f.rule == "host-bound"]:
        _add_joint_gain(parts, _speedup(window, min(host_saved, lost)))
    return findings


def _speedup(window: float, saved: float) -> float:
    return window / max(window - saved, window / 10_000)


def _add_joint_gain(parts: list[Finding], joint: float) -> None:
    """The parts of the host's work share no time, and each caps the gain of curing the others."""
    first = max(parts, key=lambda part: part.speedup or 1)
    if joint >= _MIN_JOINT_GAIN * (first.speedup or 1):
        first.joint_speedup = joint


def _cost_in_window(finding: Finding, context: IdleContext) -> float:
    """A rule may count the warm-up too."""
    if finding.idle is None or finding.commands is not None:
        return finding.cost or 0
    share = finding.idle.within(context.window).total / max(finding.idle.total, 1)
    return share * (finding.cost or 0)


def _blames_kernels(finding: Finding, context: IdleContext) -> bool:
    return finding.commands is not None and bool(context.commands.is_kernel[finding.commands].any())
