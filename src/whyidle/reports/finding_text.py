"""The words that every format puts around a finding."""

from whyidle.findings.finding import Finding
from whyidle.findings.places import describe
from whyidle.units import show_time

_MAX_SPEEDUP = 1000


def heading(finding: Finding) -> str:
    """The title, with what a cure could gain."""
    if finding.speedup:
        return f"{finding.title}: {_gain(finding.speedup, finding.cuts_device_work)}"
    if finding.cost is None:
        return finding.title
    return f"{finding.title} (up to {show_time(finding.cost)}{'' if finding.recurs else ', once'})"


def _gain(speedup: float, cuts_device_work: bool) -> str:
    if speedup >= _MAX_SPEEDUP:
        return f"over {_MAX_SPEEDUP:,}× faster without"
    digits = 2 if speedup < 1.5 else 1 if speedup < 10 else 0
    more = ", and more if the device's work shrinks too" * cuts_device_work
    return f"up to {speedup + 0.4999 * 10**-digits:.{digits}f}× faster without{more}"


def label(finding: Finding) -> str:
    return ": ".join(filter(None, (finding.rule, finding.cause)))


def places(finding: Finding) -> list[str]:
    """The path and the user's other lines, or else the rule's places."""
    if finding.path_text and not finding.where_is_before:
        return [finding.path_text, *(f"also {describe(frame)}" for frame in finding.also_at[:2])]
    found = list(map(describe, finding.where[:3]))
    return [f"after {each}" for each in found[:1]] + found[1:] if finding.where_is_before else found


def evidence(finding: Finding) -> str:
    if not finding.per_step:
        return finding.evidence
    cost = f"It costs {show_time(finding.per_step)} a step"
    if finding.every > 1:
        pause = show_time(finding.per_step * finding.every)
        cost += f", in pauses of {pause} about every {finding.every:,} steps"
    text = f"{cost}. {finding.evidence}".strip()
    if finding.joint_speedup:
        gain = _gain(finding.joint_speedup, cuts_device_work=False)
        text += f" Together with the other {finding.rule} work: {gain}."
    return text
