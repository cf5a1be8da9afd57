"""The number by which a run is judged."""

import math
import re
import statistics

from whyidle.errors import UserError

WALL_TIME, METRIC = "wall time", "metric"
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


def read_metric(pattern: re.Pattern[str], output: str) -> dict[str, float]:
    """A value for each stage. Samples of one run are not independent, so they make one: their
    median, which also sets a slow first sample aside."""
    stages: dict[str, str | int] = {name: name for name in pattern.groupindex}
    stages = stages or {METRIC: min(pattern.groups, 1)}
    matches = list(pattern.finditer(output))
    values = {}
    for stage, group in stages.items():
        samples = [_number(match[group]) for match in matches if match[group] is not None]
        if not samples:
            what = "--metric" if stage == METRIC else f"the group {stage!r} of --metric"
            raise UserError(f"{what} matched nothing in its output")
        values[stage] = statistics.median(samples)
        if not 0 < values[stage] < math.inf:
            raise UserError(f"--metric gave {values[stage]:g}, and a ratio needs a positive number")
    return values


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)
    except ValueError:
        message = f"--metric matched {text[:40]!r}, which is not a number: put () around the number"
        raise UserError(message) from None
