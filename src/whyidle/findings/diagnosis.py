"""Everything that a report says."""

from dataclasses import dataclass, field

from whyidle.findings.finding import Finding
from whyidle.ledger.analysis import Analysis


@dataclass
class Diagnosis:
    analysis: Analysis
    findings: list[Finding] = field(default_factory=list)


def diagnose(analysis: Analysis) -> Diagnosis:
    return Diagnosis(analysis)
