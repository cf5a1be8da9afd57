"""Options that several commands share."""

import math
import re
from typing import Annotated

import typer

from whyidle.capture.job import Job
from whyidle.errors import UserError

Command = Annotated[list[str], typer.Argument(metavar="-- CMD...", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
Duration = Annotated[
    float | None,
    typer.Option(metavar="S", help="Stop the program after this many seconds (from --ready)."),
]
Ready = Annotated[
    str | None, typer.Option(metavar="REGEX", help="Judge only what follows this line of output.")
]
Load = Annotated[
    str | None,
    typer.Option(metavar="CMD", help="Run this once the program is ready, then stop the program."),
]


def pattern(option: str, text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError) as error:
        raise UserError(f"{option} {text!r} is not a regular expression: {error}") from None


def job(duration: float | None, ready: str | None, load: str | None, marks: list[str]) -> Job:
    if duration is not None and not 0 < duration < math.inf:
        raise UserError(f"--duration must be a positive number of seconds, not {duration:g}")
    return Job(
        duration,
        None if ready is None else pattern("--ready", ready),
        load,
        [pattern("--mark", mark) for mark in marks],
    )
