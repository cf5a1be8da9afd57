"""Phases, marks and servers."""

import os
import pty
import shlex
import subprocess
import sys

import pytest
from support import TESTS, WHYIDLE, launches, rules

SERVER = [sys.executable, TESTS / "programs/server.py"]
CLIENT = shlex.join([sys.executable, str(TESTS / "programs/client.py")])


def summary(report):
    assert sum(p["end_s"] - p["start_s"] for p in report["phases"]) == pytest.approx(
        report["wall_s"]
    )
    long = [phase for phase in report["phases"] if phase["end_s"] - phase["start_s"] > 0.3]
    assert all(phase["end_s"] - phase["start_s"] < 0.65 for phase in long)
    return [(phase["name"], rules(phase)) for phase in long]


def test_phases_are_found(bench):
    assert summary(bench.run("flaws:stages").report()) == [
        ("spin", []),
        ("CPU stage", ["host-bound"]),
        ("other", ["host-sleep"]),
    ]


def test_a_uniform_run_has_no_phases(bench):
    assert bench.run("planted:sleeps_and_computes", 2).report()["phases"] == []


def test_marks_name_phases_and_the_output_passes_through(bench):
    run = bench.run("flaws:stages", flags=["--mark", r"stage: (\w+)"])
    assert run.stdout == "stage: prompt\nstage: sampling\nstage: generation\n"
    assert summary(run.report()) == [
        ("prompt", []),
        ("sampling", ["host-bound"]),
        ("generation", ["host-sleep"]),
    ]


def test_relayed_bytes_are_unchanged(bench):
    script = r"import os; os.write(1, b'\xff\r\nx' * 10000); os.write(2, b'no end')"
    command = [*WHYIDLE, "run", "--mark", "never", "--", sys.executable, "-c", script]
    result = subprocess.run(command, cwd=bench.folder, capture_output=True)
    assert result.stdout == b"\xff\r\nx" * 10000
    assert result.stderr.startswith(b"no end")


def test_a_terminal_stays_a_terminal(bench):
    ours, theirs = pty.openpty()
    command = [*WHYIDLE, "run", "--mark", "x", "--", "sh", "-c", "test -t 1 && echo terminal"]
    subprocess.run(command, cwd=bench.folder, stdout=theirs, check=True)
    assert os.read(ours, 100) == b"terminal\r\n"


@pytest.mark.parametrize(("nap", "expected"), [(0, []), (0.05, ["host-sleep"])])
def test_a_server_is_not_blamed_for_waiting_for_requests(bench, nap, expected):
    bench.env["PYOPENCL_NO_CACHE"] = "1"
    run = bench.run(*SERVER, nap, flags=["--ready", "listening", "--load", f"{CLIENT} 0.05"])
    report = run.report()
    assert run.stdout == "listening\n"
    assert (launches(report), report["exit_code"], rules(report)) == (12, None, expected)
    assert report["devices"][0]["steady_state"]["start_s"] > run.recording.manifest.ready_at / 1e9
    assert "waiting for requests" in run.stderr


def test_ready_that_never_comes_and_load_that_fails(bench):
    assert "No line of the output matched" in bench.run("true", flags=["--ready", "up"]).stderr
    assert "exit code 4" in bench.run("sleep", 9, flags=["--load", "exit 4"]).stderr
