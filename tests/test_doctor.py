import json
import shutil

import pytest
from support import GPU, rules


def doctor(bench, *flags):
    result = bench.whyidle("doctor", "--json", *flags)
    assert result.returncode == 0
    return json.loads(result.stdout)


def names(entry):
    return [device["name"] for device in entry["devices"]]


def test_a_sound_machine(bench):
    report = doctor(bench.use("test", devices="gi"))
    assert len(report["loaders"]) >= 2  # the system's and pyopencl's
    assert all(names(loader) == ["Test GPU", "Test integrated GPU"] for loader in report["loaders"])
    assert [d["shares_host_memory"] for d in report["drivers"][0]["devices"]] == [False, True]
    assert report["findings"] == []
    assert "1 GiB dedicated" in bench.whyidle("doctor").stdout


def test_a_conda_prefix_that_cannot_be_looked_into(bench):
    bench.use("test").env["CONDA_PREFIX"] = "/" + "x" * 300
    assert doctor(bench)["findings"] == []


def test_an_unregistered_driver_and_a_dead_file(bench):
    shutil.copy(bench.builder.driver(), bench.folder / "libnvidia-opencl.so.1")
    (bench.folder / "vendors/test.icd").write_text("libgone.so\n")
    bench.env["LD_LIBRARY_PATH"] = str(bench.folder)
    report = doctor(bench)
    assert [(d["failure"], names(d)) for d in report["drivers"]] == [
        ("does not exist", []),
        (None, ["Test GPU"]),
    ]
    assert set(rules(report)) == {"no-driver"}
    assert "libnvidia-opencl.so.1 PROGRAM" in report["findings"][-1]["command"]


@pytest.mark.parametrize(
    ("setting", "failure"),
    [("crashes", "crashed"), pytest.param("hangs", "hung", marks=pytest.mark.slow)],
)
def test_a_driver_that_crashes_or_hangs(bench, setting, failure):
    (bench.folder / "vendors/pocl.icd").write_text("libpocl.so.2\n")
    report = doctor(bench.use("test", **{setting: 1}))
    pocl, broken = report["drivers"]
    assert names(pocl)
    assert broken["failure"].startswith(failure)
    assert all(loader["failure"] for loader in report["loaders"])
    assert "test.icd.off" in report["findings"][0]["command"]


@pytest.mark.alone
@pytest.mark.timeout(240)
@pytest.mark.parametrize("driver", ["pocl", GPU])
def test_measure(bench, driver):
    """On a CPU the device is the host, so its plain kernel must lose to BLAS."""
    # Or the test would fill gigabytes, and compile each kernel again for each size.
    bench.env |= {"POCL_MEMORY_LIMIT": "1", "POCL_WORK_GROUP_SPECIALIZATION": "0"}
    # One thread each, since several would wait for one another on a busy machine.
    bench.env |= {"OPENBLAS_NUM_THREADS": "1", "POCL_MAX_PTHREAD_COUNT": "1"}
    speeds = doctor(bench.use(driver), "--measure")["measurements"][0]
    print(speeds)
    assert speeds["failures"] == []
    for figure in ("launch_latency_s", "sync_latency_s", "memory_bytes_per_s", "flops"):
        assert speeds[figure] > 0
    assert speeds["largest_buffer_bytes"] >= 64 << 20
    assert speeds["largest_matrix_tried"] >= 256
    assert (speeds["beats_host_with_transfers_from"] is None) == (driver == "pocl")


def test_shell_completion(bench):
    bench.env |= {"_WHYIDLE_COMPLETE": "complete_bash", "COMP_CWORD": "2"}
    bench.env["COMP_WORDS"] = "whyidle run --re"
    assert bench.whyidle().stdout.split() == ["--require-gpu", "--ready"]
