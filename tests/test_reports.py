"""Every format gives the same virtual program's figures. test_perfetto.py has the trace's."""

import base64
import gzip
import json
import re
import sys

import polars as pl
import pytest
from made_up import report, saved
from virtual import CALL, MIB, MS, RETURN, ROUND_TRIP, SECOND, START, US, Program

import whyidle
from whyidle.reports import terminal
from whyidle.reports.page import Page

STEP = 20 * MS
EACH_STEP = {
    "kernel": 6 * MS,
    "host-wait": 8 * MS,
    "host-compute": 4 * MS - ROUND_TRIP,
    "transfer": 2 * MS,
    "launch": CALL + START,
    "sync": RETURN,
}
SHOWN = [
    ("kernel", "6 ms", "30%"),
    ("host-wait", "8 ms", "40%"),
    ("host-compute", "3.99 ms", "20%"),
    ("transfer", "2 ms", "10%"),
]
# The steady state ends as the last step starts, so it has 49 of the 50 gaps.
FINDINGS = [("host-sleep", 49 * 8 * MS, 14), ("host-bound", 49 * EACH_STEP["host-compute"], 13)]


def sleeper():
    """50 steps in just one second."""
    job = Program(python=True)
    for _ in range(50):
        job.launch(5 * MS, "force", at=10)
        job.launch(MS, "move", at=11)
        job.read(MIB, 2 * MS, at=12)
        job.compute(EACH_STEP["host-compute"], at=13, function="prepare")
        job.sleep(8 * MS, at=14)
    return job


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return saved(sleeper().recording(), tmp_path_factory.mktemp("reports") / "run.whyidle")


def shown(*words):
    result = report(*words)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def rows(text):
    """The cells of each line of the terminal's tables, without the bars."""
    return [
        tuple(re.split(" {2,}", re.sub("[▀-▟]", " ", line).strip())) for line in text.split("\n")
    ]


def nanoseconds(by_cause):
    return {cause: round(time * SECOND) for cause, time in by_cause.items() if time}


@pytest.mark.parametrize(("flags", "steps"), [([], 50), (["--from", 0.2, "--to", 0.6], 20)])
def test_json(path, flags, steps):
    whole = json.loads(shown(path, "--json", *flags))
    (device,) = whole["devices"]
    assert (whole["verdict"], whole["wall_s"]) == ("underused", steps * STEP / SECOND)
    assert nanoseconds(device["ledger_s"]) == {c: steps * time for c, time in EACH_STEP.items()}
    keys = "name", "launches", "timed", "total_s"
    assert [{key: each[key] for key in keys} for each in device["kernels"]] == [
        {"name": "force", "launches": steps, "timed": steps, "total_s": steps * 5 / 1000},
        {"name": "move", "launches": steps, "timed": steps, "total_s": steps / 1000},
    ]
    assert device["transfers"] == [
        {"kind": "read", "count": steps, "bytes": steps * MIB, "total_s": steps * 2 / 1000}
    ]
    gap = {"after": "read", "before": "force", "count": steps - 1, "cause": "host-wait"}
    assert device["gaps"] == [gap | {"total_s": (steps - 1) * 12 / 1000}]
    assert (device["steady_state"]["steps"], device["steady_state"]["step_s"]) == (steps, 0.02)
    assert device["cpu_while_idle"] == [{"module": "/opt/job", "function": "prepare", "share": 1}]
    assert [(f["rule"], f["cost_s"], f["where"][0]["line"]) for f in whole["findings"]] == [
        (rule, cost // 49 * (steps - 1) / SECOND, line) for rule, cost, line in FINDINGS
    ]


def test_terminal(path):
    text = shown(path)
    assert re.match(r"GPU underused: Test gpu .* 30% of each 20 ms step \(50 steps\)\n", text)
    assert [row[:3] for row in rows(text)[2:6]] == SHOWN
    assert [row[-1][-17:] for row in rows(text)[3:5]] == ["job.py:14 in main", "job.py:13 in main"]
    assert re.findall(
        r"(?s)up to (\S+)× .*?\[([\w-]+)\].*?Where: (\S+).*?costs (.*?s) a", text
    ) == [
        ("2.1", "host-sleep", "job.py:14", "8 ms"),  # the small transfer may go too
        ("1.25", "host-bound", "job.py:13", "3.99 ms"),
    ]
    assert {
        ("kernel", "300 ms", "30%", "83% of it from job.py:10 in main"),
        ("force", "50", "50", "250 ms", "5 ms"),
        ("move", "50", "50", "50 ms", "1 ms"),
        ("read", "50", "50 MiB", "100 ms"),
        ("after read, before force:", "49 × 12 ms", "host-wait"),
        ("prepare in job", "100%"),
    } <= set(rows(text))


def test_markdown(path):
    text = shown(path, "--markdown")
    cells = [tuple(line.strip("| ").split(" | ")) for line in text.splitlines() if line[:1] == "|"]
    assert [row[:3] for row in cells[2:6]] == SHOWN
    assert ("`force`", "50", "50", "250 ms", "5 ms") in cells
    assert re.search(r"(?s)`host-sleep`.*job\.py:14.* 8 ms.*1\.25×.*`host-bound`.*job\.py:13", text)


def test_html(path, tmp_path):
    shown(path, "--html", tmp_path / "page")
    page = (tmp_path / "page").read_text()
    ledger = r'(?s)<tr class="([\w-]+)">.*?"number">(.*?)<.*?"number">(.*?)<'
    assert re.findall(ledger, page)[:4] == SHOWN
    assert re.search(
        r"(?s)faster without\s*<code[^>]*>host-sleep<.*?<code>job\.py:14 in main<", page
    )
    packed = re.search(r'<script id="data"[^>]*>(.*?)<', page)[1]
    data = json.loads(gzip.decompress(base64.b64decode(packed)))
    (queue,) = (lane for lane in data["lanes"] if lane["role"] == "queue")
    assert queue["length"] == [5 * MS, MS, 2 * MS] * 50
    assert queue["pause"] == [CALL + START, 0, 0] + [12 * MS, 0, 0] * 49
    assert [data["texts"][name] for name in queue["name"]] == ["force", "move", "read"] * 50


def test_tables(path, tmp_path):
    shown(path, "--parquet", tmp_path)
    tables = dict(whyidle.load(path).tables)
    for name, table in tables.items():
        assert pl.read_parquet(tmp_path / name).select(table.columns).equals(table), name
    totals = {cause: 50 * time for cause, time in EACH_STEP.items()}
    assert tables["runs"].select("verdict", "wall_s", "launches").rows() == [("underused", 1, 100)]
    assert nanoseconds(dict(tables["ledger"].select("cause", "total_s").rows())) == totals
    assert tables["kernels"].rows() == [(0, "force", 50, 50, 0.25), (0, "move", 50, 50, 0.05)]
    assert tables["findings"].select("rule", "cost_s", "place").rows() == [
        (rule, cost / SECOND, f"job.py:{line} in main") for rule, cost, line in FINDINGS
    ]
    assert tables["commands"].select("call", "start_ns", "duration_ns").rows() == [
        (command.row, command.start, command.duration) for command in sleeper().commands
    ]
    assert tables["calls"].select("start_ns", "duration_ns").row(-1) == (SECOND - 8 * MS, 8 * MS)
    idle = tables["idle"].group_by("cause").agg(pl.col("duration_ns").sum())
    assert dict(idle.rows()) | {"kernel": 300 * MS, "transfer": 100 * MS} == totals


def first_screen(job, capsys):
    page = Page(sys.stdout)
    terminal.render(job.diagnosis(), page, saved_as=None, brief=True)
    page.show()
    return capsys.readouterr().out


def copying(transfer, pause=0):
    job = Program()
    for _ in range(50):
        job.write(MIB, transfer)
        job.launch(10 * MS)
        job.finish(at=10)
        job.compute(pause)
    return job


@pytest.mark.parametrize(
    ("job", "named", "is_healthy"),
    [
        (copying(10 * US), [], True),
        (copying(700 * US, 700 * US), [], True),
        (copying(2 * MS), [], True),
        (copying(10 * US, 2 * MS), ["host-bound"], False),
    ],
)
def test_a_busy_runs_first_screen_names_only_what_is_dear(capsys, job, named, is_healthy):
    screen = first_screen(job, capsys)
    assert screen.startswith("GPU busy")
    assert (re.findall(r"\[([\w-]+)\]", screen), "Nothing keeps" in screen) == (named, is_healthy)


def test_the_terminal_tells_a_call_before_the_flaw(capsys):
    assert "Where: after job.c:10 in main" in first_screen(copying(200 * US, 20 * MS), capsys)


def test_minor_findings_are_left_to_the_full_report(capsys, tmp_path):
    job = copying(200 * US, 20 * MS)
    assert "too cheap" not in first_screen(job, capsys)
    full = shown(saved(job.recording(), tmp_path / "run"))
    assert re.search(r"too cheap.*\n.*\[transfer-bound\]", full)


def test_the_headline_names_the_step_that_its_rows_are_for(tmp_path):
    """Even where a sliver of unknown time is more than the kernels have."""
    job = Program()
    for _ in range(30):
        job.launch(20 * US), job.finish(), job.compute(50 * MS, at=1)
    job.manifest.processes[0].stopped_at = job.now
    job.compute(5 * MS)
    text = shown(saved(job.recording(), tmp_path / "run"))
    assert "<1% of each 50 ms step (30 steps)" in text.splitlines()[0]
    assert rows(text)[2][:2] == ("kernel", "20 µs")
