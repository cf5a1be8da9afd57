"""Many machines' results as one table. Unlike jobs are kept apart."""

import csv
import io
import re
import statistics
from collections import defaultdict

from whyidle.experiments.result import Comparison, Result
from whyidle.reports.comparison_report import show_gain, show_value
from whyidle.reports.text import printable

_Row = tuple[Result, Comparison]


def _job(result: Result, comparison: Comparison) -> str:
    """The labels say what a job is. Without any, the commands must do."""
    labels = ", ".join(f"{name}={value}" for name, value in sorted(result.labels.items()))
    if not labels:
        labels = f"{result.arms[0].label} against {comparison.label}"
    elif len(result.arms) > 2:
        labels += f", arm {comparison.arm + 1}"
    return labels + (f", by {result.metric}" if result.metric else "")


def _machine(result: Result, comparison: Comparison) -> list[str]:
    arm = max(result.arms[comparison.arm], result.arms[0], key=lambda each: bool(each.device))
    gpu = arm.device or ", ".join(dict.fromkeys(result.gpus)) or "none"
    return [gpu, arm.driver_version or "", *(result.system.get(key, "") for key in ("cpu", "os"))]


def _by_job(results: list[Result]) -> dict[str, list[_Row]]:
    jobs: defaultdict[str, list[_Row]] = defaultdict(list)
    for result in results:
        for comparison in result.stage_comparisons:
            jobs[_job(result, comparison)].append((result, comparison))
    return {job: sorted(rows, key=lambda row: _machine(*row)) for job, rows in sorted(jobs.items())}


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#!~$@])", r"\\\1", printable(text))


def as_markdown(results: list[Result]) -> str:
    lines: list[str] = []
    for job, rows in _by_job(results).items():
        lines += f"### {_escaped(job)}", ""
        lines.append("| GPU | driver | CPU | OS | stage | before | after | gain | outcome |")
        lines.append("|---|---|---|---|---|---:|---:|---:|---|")
        for result, each in rows:
            values = (
                show_value(each.stage, result.arms[i].stages[each.stage]) for i in (0, each.arm)
            )
            cells = [*_machine(result, each), each.stage, *values, show_gain(each), each.outcome]
            lines.append(f"| {' | '.join(map(_escaped, cells))} |")
        lines.append("")
    return "\n".join(lines)


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return re.sub(r"^(?=\s*[=+\-@])", "'", printable(text))


def as_csv(results: list[Result]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    words = ["job", "gpu", "driver", "cpu", "os", "stage", "outcome"]
    writer.writerow([*words, "before", "after", "speedup", "low", "high"])
    for job, rows in _by_job(results).items():
        for result, each in rows:
            words = [job, *_machine(result, each), each.stage, each.outcome]
            values = (statistics.median(result.arms[i].stages[each.stage]) for i in (0, each.arm))
            writer.writerow([*map(_inert, words), *values, each.speedup, each.low, each.high])
    return text.getvalue()
