"""PyTorch, CuPy, JAX and CUDA C++: from recordings made on an H100, and live where there is a GPU.

Some of the recordings were made beside other work on that GPU. They name lines of the programs in
`real`, so those lines must stay where they are."""

import json
import sys

import pytest
from support import GPU, TESTS, launches, needs_gpu, report_on, rules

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
    finding = report(name, TRAIN, scenario)["findings"][0]
    assert finding["rule"] == rule
    assert not finding["where_is_before"]
    for place, remark in zip(finding["where"], remarks, strict=False):
        assert_at(place, TRAIN, remark)
    assert len(finding["where"]) >= len(remarks)
    assert ("PyTorch" in finding["fix"]) == (scenario != "slow_workers")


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


def test_the_cost_to_pytorch_is_the_benchmarks():
    """On this loop it finds 2.6 µs a launch with few of them timed, and 5.5 µs with all."""
    found = report_on(TESTS / "recordings/torch-eager.whyidle")
    timed = sum(kernel["timed"] for kernel in found["devices"][0]["kernels"])
    expected = 5.5e-6 * timed + 2.6e-6 * (launches(found) - timed)
    assert found["recording_cost_s"] == pytest.approx(expected, rel=0.2)


def test_imports_are_not_blamed():
    """This run spent 14 s of its 20 importing PyTorch, on a loaded machine."""
    found = report_on(TESTS / "recordings/torch-graphs.whyidle")
    costs = {finding["rule"]: finding["cost_s"] for finding in found["findings"]}
    assert found["devices"][0]["ledger_s"]["host-compute"] > 16
    assert costs.get("host-bound", 0) < 5
