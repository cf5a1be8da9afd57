"""PyTorch, CuPy, JAX and CUDA C++: from recordings made on an H100, and live where there is a GPU.

Some of the recordings were made beside other work on that GPU. They name lines of the programs in
`real`, so those lines must stay where they are."""

import json
import re
import sys

import numpy as np
import pytest
from support import GPU, TESTS, launches, needs_gpu, report_on, rules
from virtual import CALL, US, Program

from whyidle.ledger.analysis import Analysis
from whyidle.ledger.causes import Cause
from whyidle.ledger.recording_cost import recording_cost
from whyidle.ledger.steady_state import evenly_paced
from whyidle.recording import archive

REAL = TESTS / "real"
TRAIN = REAL / "torch_train.py"


@pytest.fixture(params=["recorded", GPU])
def report(request, tmp_path):
    def get(name, program, *arguments, flags=()):
        if request.param == "recorded":
            return report_on(TESTS / "recordings" / f"{name}.whyidle")
        bench = request.getfixturevalue("bench").use("gpu")
        if program.suffix == ".cu":
            bench.plain("nvcc", "-g", "-O1", "-o", tmp_path / name, program, check=True)
        start = [tmp_path / name] if program.suffix == ".cu" else [sys.executable, program]
        return bench.run(*start, *arguments, flags=flags).report()

    return get


def assert_at(place, path, remark):
    lines = path.read_text().splitlines()
    assert place["file"].endswith(f"/{path.name}")
    assert lines[place["line"] - 1].endswith(remark)


@pytest.mark.parametrize(
    ("name", "command", "count"),
    [
        ("torch-graphs", [TRAIN, "fixed_graphs"], None),
        ("cupy", [REAL / "cupy_steps.py"], 520),
        ("jax", [REAL / "jax_steps.py"], 500),
        ("saxpy", [REAL / "saxpy.cu"], 1000),
    ],
)
def test_every_launch_is_counted_and_timed(report, name, command, count):
    (device,) = report(name, *command, flags=["--exact"])["devices"]
    assert (device["api"], device["launches_exact"]) == ("cuda", True)
    assert device["launches"] == sum(kernel["timed"] for kernel in device["kernels"]) > 300
    assert count in (None, device["launches"])


@needs_gpu
def test_a_graph_outlives_jaxs_profiler(bench):
    run = bench.run(sys.executable, REAL / "jax_profiled.py")
    assert run.stdout.split()[:2] == ["True", "True"]
    assert "cuGraphLaunch" in run.recording.manifest.functions


@needs_gpu
@pytest.mark.parametrize("scenario", ["fixed_eager", "fixed_graphs"])
def test_the_count_is_that_of_torchs_profiler(bench, scenario):
    theirs = bench.run(sys.executable, TRAIN, f"profiled_{scenario}")
    assert theirs.report()["verdict"] == "not-observed"
    ours = bench.run(sys.executable, TRAIN, scenario, flags=["--exact"])
    assert launches(ours.report()) == json.loads(theirs.stdout)["launches"]


@pytest.mark.parametrize(
    ("name", "scenario", "rule", "remarks"),
    [
        ("torch-loader", "slow_loader", "starved-loader", ["the loader", "the decoding"]),
        ("torch-workers", "slow_workers", "starved-loader", ["the loader"]),
        ("torch-item", "item", "small-readback", ["the read"]),
        ("torch-eager", "eager", "missing-graph", ["the backward pass"]),
        ("torch-on-cpu", "on_cpu", "gpu-path-off", ["the backward pass", "the forward pass"]),
    ],
)
def test_the_top_finding_and_its_line(report, name, scenario, rule, remarks):
    findings = report(name, TRAIN, scenario)["findings"]
    # The loop that reads also multiplies in float32, which comes first where that makes it busy.
    finding = next(each for each in findings if each["rule"] != "tensor-cores-unused")
    assert finding["rule"] == rule
    assert not finding["where_is_before"]
    for place, remark in zip(finding["where"], remarks, strict=False):
        assert_at(place, TRAIN, remark)
    assert len(finding["where"]) >= len(remarks)
    assert ("PyTorch" in finding["fix"]) != ("num_workers" in finding["fix"])


def test_large_products_are_busy(report):
    found = report("torch-products", TRAIN, "products")
    assert (found["verdict"], rules(found)) == ("busy", [])


def test_a_line_of_cuda_cpp(report):
    found = report("saxpy", REAL / "saxpy.cu")
    every = {each["rule"]: each for each in found["findings"] + found["minor_findings"]}
    assert_at(every["small-readback"]["where"][0], REAL / "saxpy.cu", "the read")


def test_both_apis_on_one_gpu_get_one_ledger(report):
    found = report("both-apis", REAL / "both_apis.py")
    (device,) = found["devices"]
    kernels = {k["name"]: k for k in device["kernels"]}
    assert (kernels["cuda"]["launches"], kernels["opencl"]["launches"]) == (30, 20)
    assert kernels["cuda"]["total_s"] / 30 == pytest.approx(kernels["opencl"]["total_s"] / 20, 0.1)
    assert (found["verdict"], device["api"]) == ("busy", "cuda")


@pytest.mark.parametrize("name", ["torch-eager", "torch-item"])
def test_what_a_timing_is_said_to_cost_is_what_it_slowed_the_launches(name):
    """These runs have stretches with and without timing, so each is its own experiment."""
    recording = archive.load(TESTS / "recordings" / f"{name}.whyidle")
    analysis = Analysis(recording)
    main = analysis.main  # its first steps are all timed, and are slower for being the first
    paced = evenly_paced(main.timeline.kernels(main.window), main.ledger[Cause.KERNEL])
    launched = analysis.schedule.commands[main.during(paced).launches]
    order = np.argsort(launched.entered)
    periods, is_timed = np.diff(launched.entered[order]), launched.timed[order][1:]
    observed = periods[is_timed].mean() - periods[~is_timed].mean()

    count = len(recording.tables["timings"])
    usual = recording_cost(analysis.schedule.commands, loop=None).timing / count
    assert observed / 1.5 < usual < observed * 1.5
    assert analysis.cost.timing_is_measured
    assert abs(analysis.cost.timing - observed * count) < 0.01 * recording.manifest.wall


@pytest.mark.parametrize(
    ("arm", "timed"), [("whyidle with CUPTI kept", 0), ("whyidle `--exact`", 1)]
)
def test_the_cost_said_for_the_benchmarks_loop_is_within_two_points_of_what_was_measured(
    arm, timed
):
    """The loop has 54 tiny kernels in a step of 1.9 ms."""
    page = (TESTS.parent / "docs/performance.md").read_text().partition("\n## CUDA\n")[2]
    row = re.search(rf"\| {re.escape(arm)} \| ([\d.]+)×", page)
    job = Program("cuda", timed=lambda _: timed, python=True)
    for _ in range(20 * 54):
        job.launch(2 * US)
        job.compute(1900 * US // 54 - CALL, at=1)
    assert 1 + job.analysis().recording_cost / job.now == pytest.approx(float(row[1]), abs=0.02)


def test_imports_are_not_blamed():
    """This run spent 14 s of its 20 importing PyTorch, on a loaded machine."""
    found = report_on(TESTS / "recordings/torch-graphs.whyidle")
    costs = {finding["rule"]: finding["cost_s"] for finding in found["findings"]}
    assert found["devices"][0]["ledger_s"]["host-compute"] > 16
    assert costs.get("host-bound", 0) < 5
