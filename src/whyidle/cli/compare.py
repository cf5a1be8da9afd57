import contextlib
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whyidle.cli import options, output_file
from whyidle.errors import UserError, readable
from whyidle.reports.page import Page
from whyidle.reports.text import shortened

if TYPE_CHECKING:
    from whyidle.experiments.result import Result

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}


def compare(
    commands: Annotated[
        list[str], typer.Argument(metavar="'CMD A' 'CMD B'...", show_default=False)
    ],
    metric: Annotated[
        str | None, typer.Option(metavar="REGEX", help="Judge by this number in the output.")
    ] = None,
    higher_is_better: Annotated[
        bool, typer.Option("--higher-is-better", help="The metric is a rate.")
    ] = False,
    budget: Annotated[str, typer.Option(metavar="TIME", help="Such as 90s, 5m or 2h.")] = "5m",
    runs: Annotated[int | None, typer.Option(min=1, help="Exactly this many rounds.")] = None,
    prepare: Annotated[str | None, typer.Option(metavar="CMD", help="Before each run.")] = None,
    cleanup: Annotated[str | None, typer.Option(metavar="CMD", help="After each run.")] = None,
    duration: options.Duration = None,
    ready: options.Ready = None,
    load: options.Load = None,
    save: Annotated[
        Path | None, typer.Option(metavar="RESULT.json", help="Save it for `whyidle table`.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace RESULT.json.")] = False,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Say what the job is.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Time shell commands against the first, or set saved recordings side by side."""
    import msgspec

    from whyidle.experiments import comparison
    from whyidle.experiments.trial import Method
    from whyidle.reports import comparison_report

    if len(commands) < 2 or not all(command.strip() for command in commands):
        raise UserError("compare needs at least two commands, each quoted as one word")
    if higher_is_better and metric is None:
        raise UserError("--higher-is-better needs --metric: less wall time is always better")
    if duration is not None and metric is None and load is None:
        raise UserError("--duration needs --metric: every run would take the same time")
    pattern = None if metric is None else options.pattern("--metric", metric)
    job = options.job(duration, ready, load, [])
    method = Method(job, pattern, higher_is_better, _seconds(budget), runs, prepare, cleanup)
    labels = dict(map(_label, label or []))
    if save:
        output_file.check_writable(save, may_exist=force)

    if not any(map(_is_recording, commands)):
        result = comparison.compare_commands(commands, method, _say)
        _say("")
    elif method != Method():
        raise UserError("recordings are compared as they are: the options for running do not apply")
    else:
        result = comparison.compare_recordings(commands)
    result.labels = labels
    result.relabel(readable)
    if as_json:
        print(msgspec.json.format(msgspec.json.encode(result)).decode())
    else:
        page = Page(sys.stdout)
        comparison_report.render(result, page)
        page.show()
    if save:
        _save(result, save, force)
    raise typer.Exit(130 if result.interrupted else 0)


def _is_recording(word: str) -> bool:
    with contextlib.suppress(OSError, ValueError):
        if Path(word).is_file() and not os.access(word, os.X_OK):
            return True
    return word.endswith(".whyidle") and " " not in word


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d*\.?\d+) ?([smh]?)", text.strip())
    if not match or not float(match[1]):
        raise UserError(f"--budget {text!r} is not a time such as 90s, 5m or 2h")
    return float(match[1]) * _UNITS[match[2]]


def _label(text: str) -> tuple[str, str]:
    name, equals, value = readable(text).partition("=")
    if not name or not equals:
        raise UserError(f"--label {text!r} is not NAME=VALUE")
    return name, value


def _say(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{shortened(text, 78)}", end="", file=sys.stderr, flush=True)


def _save(result: "Result", path: Path, force: bool) -> None:
    import msgspec

    from whyidle.experiments.anonymous import anonymous

    result.relabel(anonymous)
    text = msgspec.json.format(msgspec.json.encode(result)) + b"\n"
    if (saved_as := output_file.save(path, lambda file: file.write(text), force)) != path:
        print(f"whyidle: saved as {saved_as}", file=sys.stderr)
