"""Each flaw is the top finding of a program that has it, and its cured twin gets no blame."""

import os
import re
import subprocess
import sys
from pathlib import Path

import made_up
import pytest
from support import TESTS, rules

from whyidle.findings.diagnosis import Diagnosis
from whyidle.findings.error_names import error_name
from whyidle.ledger.analysis import Analysis
from whyidle.reports import terminal
from whyidle.reports.page import Page

FLAWS = [
    ("host_sleep", "host-sleep", r"sleeps of 1[5-7]\b", {}),
    ("host_bound", "host-bound", "Host work kept it idle", {}),
    ("host_bound_on_another_thread", "host-bound", "Host work kept it idle", {}),
    ("lock_wait", "lock-wait", "unknown", {}),
    ("io_bound", "io-bound", "a pipe", {}),
    ("io_bound_on_cached_file", "io-bound", "file cache", {}),
    ("sync_every_step", "sync-every-step", "mostly clFinish", {}),
    ("small_readback", "small-readback", "reads of 4 B", {}),
    ("small_readback_awaited_later", "small-readback", "reads of 4 B", {}),
    ("missing_flush", "missing-flush", r"held a command for 9", {"holds": 1}),
    ("launch_bound", "launch-bound", "launches of", {}),
    ("repeated_build", "repeated-build", "repeat 1 source", {}),
    ("builds_for_each_value", "repeated-build", "differing sources or options", {}),
    ("kernel_churn", "kernel-churn", "creations of 1 kernel", {}),
    ("buffer_churn", "buffer-churn", "in 1 size", {}),
    ("transfer_bound", "transfer-bound", r"at 9\.3\d GiB/s.*write of the same size", {}),
    ("many_small_writes", "transfer-bound", "transfers a launch, typically of 64 B", {}),
    ("narrow_kernel", "narrow-kernel", "128 work-items", {}),
    ("poor_local_size", "poor-local-size", "groups of 1 ", {}),
    ("prime_global_size", "poor-local-size", "65,537", {}),
    ("allocation_capped", "allocation-capped", "limit of 256 MiB", {}),
    ("memory_pressure", "memory-pressure", r"1\.13 GiB of 1 GiB", {}),
    ("spin_wait", "spin-wait", "status", {}),
    ("slow_warm_up", "slow-warm-up", r"host-compute 1\.\d+ s", {}),
    ("idle_device", "idle-device", "stayed idle", {"devices": "gg"}),
    ("failed_build", "fallback-after-error", r"(?s)CL_BUILD_PROGRAM_FAILURE.*cl_khr_fp64", {}),
    ("failed_allocation", "fallback-after-error", r"CL_INVALID_BUFFER_SIZE \(-61\) for 1 TiB", {}),
    ("host_offload", "host-offload", "sgemm_kernel|not sampled", {}),
]


@pytest.mark.parametrize(
    ("scenario", "rule", "evidence", "settings"), FLAWS, ids=[f[0] for f in FLAWS]
)
def test_flaw_and_cure(bench, scenario, rule, evidence, settings):
    flawed = bench.use("test", **settings).run(f"flaws:{scenario}")
    print(flawed.stderr)
    top = flawed.report()["findings"][0]
    assert top["rule"] == rule
    assert re.search(evidence, top["evidence"])
    assert f"[{rule}]" in flawed.stderr
    cured = bench.run(f"flaws:{scenario}", 1)
    print(cured.stderr)
    assert rules(cured.report()) == []


@pytest.mark.parametrize("scenario", ["healthy", "harmless_trial_build"])
def test_a_healthy_run_is_called_so_and_nothing_else(bench, scenario):
    run = bench.run(f"flaws:{scenario}")
    assert (run.report()["verdict"], rules(run.report())) == ("busy", [])
    assert "healthy" in run.stderr


def test_a_spinning_driver_is_blamed_only_when_cores_are_short(bench):
    cores = max(2, len(os.sched_getaffinity(0)))
    busy = "timeout 0.55 sh -c 'while :; do :; done' & " * (cores - 1)
    command = ["sh", "-c", f"{busy} {bench.builder.program('flaws')} healthy; wait"]
    run = bench.run(*command)
    if run.recording.column("usage", "cpu")[-1] < 0.8 * cores * run.recording.manifest.wall:
        pytest.skip("other programs are using this machine's cores")
    assert "spin-wait" in rules(run.report())
    assert "spin-wait" not in rules(bench.use("test", spins=0).run(*command).report())


def test_host_offload_on_pocl_names_the_blas_function(bench):
    report = bench.use("pocl").run("flaws:host_offload", 0, 1e-6).report()
    if report["cpu_sampling_refused"]:
        pytest.skip(report["cpu_sampling_refused"])
    assert rules(report)[0] == "host-offload"
    assert report["findings"][0]["where"][-1]["function"].startswith("sgemm_kernel")


def test_opencv_trial_builds_raise_nothing(bench):
    bench.use("pocl").env |= {
        "OPENCV_OPENCL_DEVICE": ":CPU:",
        "OPENCV_DNN_OPENCL_ALLOW_ALL_DEVICES": "1",
    }
    run = bench.run(sys.executable, TESTS / "real/opencv_dnn.py")
    assert any(build.status for build in run.recording.manifest.builds)
    assert not {"fallback-after-error", "repeated-build"} & set(rules(run.report()))


def test_error_names_match_the_headers():
    header = Path("/usr/include/CL/cl.h").read_text()
    codes = re.findall(r"#define (CL_\w+)\s+(-\d+)", header)
    named = {
        name: int(code)
        for name, code in codes
        if not name.startswith("CL_BUILD_") or "FAIL" in name
    }
    assert len(named) > 55
    assert all(error_name(code) == f"{name} ({code})" for name, code in named.items())


def test_explain(bench):
    assert "clFlush" in bench.whyidle("explain", "missing-flush").stdout
    assert len(bench.whyidle("explain").stdout.splitlines()) >= 26
    assert "did you mean host-sleep?" in bench.whyidle("explain", "host_sleep").stderr


def test_the_rule_reference_is_current():
    written = subprocess.check_output([sys.executable, TESTS.parent / "scripts/rule_reference.py"])
    assert written == (TESTS.parent / "docs/rules.md").read_bytes(), "run `make docs`"


def test_a_part_with_no_kernel_is_not_explained_as_an_unused_gpu(bench):
    report = bench.run("flaws:healthy").report(0, 0.001)
    assert (report["verdict"], rules(report)) == ("not-used", [])


def test_importing_modules_is_not_called_io_bound(bench):
    run = bench.use("pocl").run(sys.executable, TESTS / "real/array_loop.py", 3, 4)
    assert "io-bound" not in rules(run.report())


def test_building_many_kernels_once_each_is_no_repeat(bench):
    assert "repeated-build" not in rules(bench.run("flaws:builds_each_kernel_once").report())


def test_cached_reads_are_not_also_called_host_work(bench):
    run = bench.run("flaws:io_bound_on_cached_file")
    assert rules(run.report()) == ["io-bound"]
    assert "Where: after " in run.stderr


def test_a_habit_that_costs_little_is_named_and_not_blamed(bench):
    run = bench.run("tunable:round_trips")
    minor = {each["rule"]: each["evidence"] for each in run.report()["minor_findings"]}
    assert rules(run.report()) == ["host-bound"]
    assert "in 1 size" in minor["buffer-churn"]
    assert "launches are round trips" in minor["transfer-bound"]
    assert "too cheap to blame" in run.stderr
    assert bench.run("flaws:healthy").report()["minor_findings"] == []


@pytest.mark.parametrize(
    ("kernel", "pause", "is_shown"), [(500_000, 80_000, True), (2_000_000, 300_000, False)]
)
def test_a_busy_runs_first_screen_names_only_a_dear_habit(capsys, kernel, pause, is_shown):
    diagnosis = Diagnosis(Analysis(made_up.loop(kernel, pause, steps=2000)))
    page = Page(sys.stdout)
    terminal.render(diagnosis, page, saved_as=None, brief=True)
    page.show()
    screen = capsys.readouterr().out
    assert screen.startswith("GPU busy")
    assert [finding.rule for finding in diagnosis.minor_findings] == ["sync-every-step"]
    assert ("[sync-every-step]" in screen) == is_shown
