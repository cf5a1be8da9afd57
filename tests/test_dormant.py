"""`run --dormant`, and `watch` waking it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import psutil
import pytest
from cuda_support import DRIVERS, use_cuda
from support import GPU, TESTS, WHYIDLE, launches, needs_gpu, one_line, report_on, rules, wait_until

from whyidle.recording.archive import load

PROGRAM = TESTS / "programs/until_told.py"


@contextlib.contextmanager
def dormant(bench, *words, flags=()):
    """whyidle's process, and the program's id. Nothing may be left behind."""
    (spools := bench.folder / "spools").mkdir()
    bench.env["TMPDIR"] = str(spools)
    command = [*WHYIDLE, "run", "--dormant", *flags, "--", *bench.command(words)]
    options = {"cwd": bench.folder, "env": bench.env, "start_new_session": True, "text": True}
    with (
        (bench.folder / "out").open("w") as out,
        subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE, **options) as runner,
    ):
        try:
            yield runner, int(runner.stderr.readline().split()[-1])
        finally:
            if runner.poll() is None:
                runner.terminate()
    assert list(spools.glob("whyidle-*")) + list(bench.folder.glob("*.whyidle")) == []


def watch(bench, pid, seconds=0.5, *flags):
    done = bench.whyidle("watch", pid, "--json", "--duration", seconds, *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def has_begun(bench):
    return wait_until(lambda: (bench.folder / "out").stat().st_size)


def spool_of(bench):
    return next((bench.folder / "spools").glob("whyidle-*"))


@pytest.mark.timeout(300)
@pytest.mark.parametrize("driver", ["pocl", GPU])
@pytest.mark.parametrize("wakes", [3, pytest.param(50, marks=pytest.mark.slow)])
def test_waking_gives_a_full_report_and_changes_no_output(bench, driver, wakes):
    source = PROGRAM.read_text().splitlines()
    bench.env["PYTHONWARNINGS"] = "ignore"  # PyOpenCL warns of NVIDIA's build log
    with dormant(bench.use(driver), sys.executable, PROGRAM) as (runner, pid):
        has_begun(bench)
        assert not list(spool_of(bench).glob("*.live"))
        for number in range(wakes):
            report = watch(bench, (pid, runner.pid)[number % 2], 0.7, "-o", "w", "--force")
            (device,) = report["devices"]
            assert 3 * 4 < device["launches"] <= 3 * (report["wall_s"] / 0.01 + 1)
            finding = next(each for each in report["findings"] if each["rule"] == "host-sleep")
            assert "the sleep" in source[finding["where"][0]["line"] - 1]
            assert (report["blind_spots"], report["withheld"]) == ([], [])
        assert report_on(bench.folder / "w") == report
        (bench.folder / "stop").touch()
        assert (runner.wait(), runner.stderr.read()) == (0, "")
    printed = (bench.folder / "out").read_text()
    assert printed == bench.plain(sys.executable, PROGRAM, printed.count("\n")).stdout


@pytest.mark.timeout(300)
@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("wakes", [3, pytest.param(50, marks=pytest.mark.slow)])
def test_cuda(bench, driver, wakes):
    with dormant(bench, use_cuda(bench, driver), "sleeps", 0, 280) as (runner, pid):
        wait_until(lambda: watch(bench, pid, 0.1)["devices"])
        for _ in range(wakes):
            report = watch(bench, pid, 0.7)
            (device,) = report["devices"]
            assert (report["verdict"], rules(report)[0]) == ("underused", "host-sleep")
            assert device["kernels"][0]["timed"] >= device["launches"] - 2 > 4
            assert device["launches_exact"]
        assert runner.poll() is None


def maps_once_cuda_runs(pid):
    """The recorder has then started its thread, and the program has had time to make its graph."""
    process = psutil.Process(pid)
    wait_until(lambda: process.num_threads() > 1 and sum(process.cpu_times()[:2]) > 0.1)
    return Path(f"/proc/{pid}/maps").read_text()


def switches(bench):
    """What the simulated CUPTI has ever had turned on or off, and whether it is on now."""
    path = bench.folder / "cupti.log"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return {name: on == "1" for name, on in map(str.split, lines)}


@pytest.mark.parametrize("flags", [[], ["--exact"]])
@pytest.mark.parametrize("has_graph", [0, 1])
def test_cupti_traces_nothing_while_asleep(bench, has_graph, flags):
    program = use_cuda(bench, cupti_log=bench.folder / "cupti.log")
    with dormant(bench, program, "floods", has_graph, 280, flags=flags) as (_, pid):
        assert "libcupti" not in maps_once_cuda_runs(pid)
        for _ in range(2):
            (device,) = watch(bench, pid, 0.6)["devices"]
            assert device["launches"] > 100
            assert device["launches_exact"] != has_graph  # which was made unseen
            wait_until(lambda: not switches(bench)["kernels"])


def test_a_cuda_call_may_be_under_way_as_the_job_wakes_or_falls_asleep(bench):
    program = use_cuda(bench, cupti_log=bench.folder / "cupti.log")
    with dormant(bench, program, "waits_long", 0, 280) as (_, pid):
        maps_once_cuda_runs(pid)
        for _ in range(3):
            (device,) = watch(bench, pid, 0.8, "-o", "w", "--force")["devices"]
            calls = load(bench.folder / "w").tables["calls"].filter(pl.col("kind") != "sleep")
            assert (device["launches"] > 0, device["launches_exact"]) == (True, True)
            assert not calls["nested"].any()
            wait_until(lambda: not switches(bench)["kernels"])
            assert switches(bench)["cuStreamSynchronize"]  # or the thread's correlation sticks


def test_a_cupti_that_fails_at_the_first_wake(bench):
    with dormant(bench, use_cuda(bench, cupti_taken=1), "sleeps", 0, 280) as (runner, pid):
        maps_once_cuda_runs(pid)
        report = watch(bench, pid, 0.5)
        assert report["verdict"] == "not-observed"
        assert "another profiler is attached" in " ".join(report["blind_spots"])
        assert runner.poll() is None


@needs_gpu
@pytest.mark.slow
@pytest.mark.timeout(300)
def test_fifty_wakes_change_no_bit_of_a_pytorch_jobs_output(bench):
    program = TESTS / "real/torch_until_told.py"
    with dormant(bench, sys.executable, program) as (runner, pid):
        wait_until(lambda: (bench.folder / "out").read_text())
        reports = [watch(bench, pid, 0.3) for _ in range(50)]
        (bench.folder / "stop").touch()
        assert runner.wait() == 0
    printed = (bench.folder / "out").read_text()
    assert printed == bench.plain(sys.executable, program, printed.count("\n")).stdout
    for report in reports[1:]:  # the first wake loads CUPTI
        assert (launches(report) > 50, report["verdict"]) == (True, "underused")


def test_vulkan(lavapipe, vulkan_job):
    with dormant(lavapipe, vulkan_job, "sleeps", 100_000) as (_, pid):
        wait_until(lambda: watch(lavapipe, pid, 0.1)["devices"])
        for _ in range(2):
            report = watch(lavapipe, pid, 1)
            (kernel,) = report["devices"][0]["kernels"]
            assert kernel["timed"] >= kernel["launches"] - 2 > 4
            assert "host-sleep" in rules(report)


def test_kernels_from_before_the_wake_are_not_taken_for_idle_time(bench):
    script = f"""if 1:
        import runpy, sys
        sys.argv[1:] = "none", "0"
        job, events = runpy.run_path({str(PROGRAM.with_name("regressed.py"))!r}), []
        print("ready", flush=True)
        while True:
            events.append(job["spin"](job["queue"], (1,), None, job["np"].uint64(1e8), job["out"]))
            if len(events) > 6:
                events.pop(0).wait()"""
    with dormant(bench, sys.executable, "-c", script) as (_, pid):
        has_begun(bench)
        report = watch(bench, pid, 1.5)
    assert report["devices"][0]["ledger_s"]["kernel"] > 0.95 * report["wall_s"]


def test_the_program_ends_while_it_is_watched(bench):
    script = "until [ -e $WHYIDLE_SPOOL/wake.awake ]; do sleep 0.02; done; $0 counts; exit 7"
    with dormant(bench, "sh", "-c", script, use_cuda(bench, "test")) as (runner, pid):
        report = watch(bench, pid, 60)
        assert (runner.wait(), report["exit_code"]) == (7, 7)
    assert report["devices"][0]["launches"] > 0


def test_with_no_launch_it_does_not_say_that_the_gpu_is_unused(bench):
    with dormant(bench, "sleep", 60) as (_, pid):
        report = watch(bench, pid, 0.2)
    assert (report["verdict"], report["findings"]) == ("not-observed", [])
    assert "earlier ones may have been running" in report["headline"]


def test_one_watcher_at_a_time_and_one_that_is_killed(bench):
    with dormant(bench, "sleep", 60) as (_, pid):
        command = [*WHYIDLE, "watch", str(pid), "--duration", "60"]
        with subprocess.Popen(command, env=bench.env) as first:
            wait_until((spool_of(bench) / "wake.awake").exists)
            one_line(bench.whyidle("watch", pid), f"process {first.pid} is watching")
            first.kill()
        wait_until(lambda: (spool_of(bench) / "all.awake").read_bytes() == b"\0")
        assert "that it was awake" in watch(bench, pid, 0.1)["headline"]


def test_if_whyidle_is_killed_the_job_runs_on_and_is_watched_coarsely(bench):
    bench.env["TMPDIR"] = str(bench.folder)
    command = [*WHYIDLE, "run", "--dormant", "--", "sleep", "60"]
    with subprocess.Popen(command, env=bench.env, stderr=subprocess.PIPE) as runner:
        pid = int(runner.stderr.readline().split()[-1])
        runner.kill()
    try:
        assert "was already running" in watch(bench, pid, 0.1)["headline"]
    finally:
        os.kill(pid, signal.SIGKILL)


def test_what_does_not_apply(bench):
    one_line(bench.whyidle("run", "--dormant", "-o", "x", "--", "true"), "-o does not apply")
    one_line(bench.whyidle("run", "--dormant", "--", "no-such"), "no-such", code=127)
