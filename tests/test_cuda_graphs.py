"""CUDA graphs, whose replays are mostly recorded whole. The program is `replays` in streamer.c."""

import json

import polars as pl
import pytest
from cuda_support import DRIVERS, use_cuda
from support import rules
from virtual import US, Program

from whyidle.ledger.recording_cost import cost_of_graphs
from whyidle.recording.limits import DamageError
from whyidle.recording.manifest import GRAPH_NODE, Graph, GraphKernel
from whyidle.recording.manifest_checks import check_manifest
from whyidle.reports.caveats import caveats

UNCHANGED, UPDATED, REMADE, PAUSING, CONDITIONAL, SECRETLY_CHANGED, AMID_LAUNCHES, KILLED = range(8)
STEPS = 3000


def whole_replays(run):
    recording = run.recording
    replays = [graph.config for graph in recording.manifest.graphs]
    calls = recording.tables["calls"]
    return len(calls.filter(pl.col("subject").is_in(replays), kind="kernel"))


def counted_device(run):
    (device,) = run.report()["devices"]
    assert device["launches"] == json.loads(run.stdout)["launches"]
    assert device["launches"] == sum(kernel["launches"] for kernel in device["kernels"])
    assert device["launches_exact"]
    return device


def mean_times(device):
    return {each["name"]: each["total_s"] / each["launches"] for each in device["kernels"]}


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("how", [UNCHANGED, AMID_LAUNCHES])
def test_whole_replays_count_as_their_nodes(bench, driver, how):
    run = bench.run(use_cuda(bench, driver, cupti_node_gap=200), "replays", how)
    device, recording = counted_device(run), run.recording
    assert whole_replays(run) > 0.7 * STEPS
    kernels = {kernel["name"]: kernel for kernel in device["kernels"]}
    assert set(kernels) == {"long_spin", "ns::spin<1>"}
    assert kernels["long_spin"]["launches"] == STEPS > kernels["long_spin"]["timed"] > 2
    for name, each in (("long_spin", 101e-6), ("ns::spin<1>", 3e-6)):
        mean = kernels[name]["total_s"] / kernels[name]["launches"]
        assert mean == pytest.approx(each, rel=0.03 if driver == "test" else 0.3)
    (fills,) = device["transfers"]
    assert (fills["kind"], fills["count"], fills["bytes"]) == ("fill", STEPS, 100 * STEPS)
    in_table = sum(kernel["total_s"] for kernel in kernels.values())
    assert device["ledger_s"]["kernel"] == pytest.approx(in_table, rel=0.01)
    assert device["ledger_error_s"]["kernel"] < 0.1 * in_table
    assert device["ledger_s"]["transfer"] > 0
    assert device["steady_state"]["steps"] > 0.7 * STEPS
    assert not {"missing-graph", "transfer-bound"} & set(rules(run.report()))
    node = recording.manifest.functions.index(GRAPH_NODE)
    assert len(recording.tables["calls"].filter(function=node)) < 0.3 * device["launches"]


def test_a_long_kernel_loses_no_more_for_the_tracing_than_a_tiny_one(bench):
    run = bench.run(use_cuda(bench), "replays", UNCHANGED)
    assert whole_replays(run) > 0.7 * STEPS
    expected = {"long_spin": 100.8e-6, "ns::spin<1>": 2.8e-6}
    assert mean_times(counted_device(run)) == pytest.approx(expected, rel=0.01)


def test_a_long_runs_traced_replays_are_one_step_each(bench, monkeypatch):
    run = bench.run(use_cuda(bench), "replays", UNCHANGED)
    steps = run.report()["devices"][0]["steady_state"]["steps"]
    monkeypatch.setattr("whyidle.ledger.loop._MAX_COMMANDS", STEPS // 2)
    assert run.report()["devices"][0]["steady_state"]["steps"] == pytest.approx(steps, rel=0.05)


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("driver", DRIVERS)
def test_a_million_replays_keep_their_times(bench, driver):
    program = use_cuda(bench, driver, cupti_node_gap=200)
    exact = counted_device(bench.run(program, "replays", UNCHANGED, 1000, 49, flags=["--exact"]))
    device = counted_device(bench.run(program, "replays", UNCHANGED, 10**6, 49))
    # Up to 0.2 µs a kernel is taken off for the tracing.
    assert mean_times(device) == pytest.approx(mean_times(exact), rel=0.02, abs=0.21e-6)
    off = abs(device["ledger_s"]["kernel"] - 1000 * exact["ledger_s"]["kernel"])
    assert off <= device["ledger_error_s"]["kernel"]
    assert device["steady_state"]["steps"] == pytest.approx(10**6, rel=0.01)
    if driver == "test":  # whose times are known
        expected = {"long_spin": 101e-6, "ns::spin<1>": 3e-6}
        assert mean_times(device) == pytest.approx(expected, rel=0.03)
        assert device["ledger_s"]["kernel"] == pytest.approx(10**6 * (101e-6 + 49 * 3e-6), rel=0.03)


def test_replays_that_are_queued_ahead(bench):
    run = bench.run(use_cuda(bench, cupti_node_gap=200), "floods", 1, 3, 0)
    device, calls = counted_device(run), run.recording.tables["calls"]
    assert len(run.recording.tables["timings"].filter(submitted=1)) < len(calls.filter(kind="fill"))
    assert device["ledger_s"]["kernel"] / device["launches"] == pytest.approx(1e-6, rel=0.03)


@pytest.mark.parametrize("how", [UPDATED, REMADE])
def test_a_changed_graph_is_learned_again(bench, how):
    run = bench.run(use_cuda(bench), "replays", how)
    counted_device(run)
    assert len(run.recording.manifest.graphs) == 2


def test_a_change_that_no_call_shows_makes_the_count_inexact(bench):
    run = bench.run(use_cuda(bench), "replays", SECRETLY_CHANGED, 6000)
    assert not run.report()["devices"][0]["launches_exact"]


@pytest.mark.parametrize(
    ("how", "flags", "settings"),
    [
        (UNCHANGED, ["--exact"], {}),
        (UNCHANGED, [], {"cupti_version": 22}),
        (CONDITIONAL, [], {}),
        (PAUSING, [], {}),
    ],
)
def test_where_every_replay_is_traced_node_by_node(bench, how, flags, settings):
    run = bench.run(use_cuda(bench, **settings), "replays", how, 1000, flags=flags)
    assert all(kernel["timed"] == kernel["launches"] for kernel in counted_device(run)["kernels"])


def test_no_time_is_one_that_a_later_replay_wrote_over(bench):
    run = bench.run(use_cuda(bench), "replays", AMID_LAUNCHES, 8000)
    timings = run.recording.tables["timings"]
    assert (timings["ended"] - timings["started"]).max() < 400_000  # a whole replay's


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_kill_loses_no_whole_replay(bench, driver):
    run = bench.run(use_cuda(bench, driver), "replays", KILLED, code=137)
    (device,) = run.report()["devices"]
    lost = json.loads(run.stdout)["launches"] - device["launches"]
    assert whole_replays(run) > 0.7 * STEPS
    assert 0 <= lost < 2000  # the nodes of a last sample
    assert device["launches_exact"] == (lost == 0)


@pytest.mark.parametrize(
    "graph",
    [
        Graph(9, 1, [GraphKernel(0, 1, 1)]),
        Graph(0, 1, [GraphKernel(0, 1, 1)]),
        Graph(1, 0, [GraphKernel(0, 1, 1)]),
        Graph(1, 1, [GraphKernel(0, 2**40, 1)]),
        Graph(1, 1, []),
    ],
)
def test_an_impossible_graph_is_damage(graph):
    job = Program("cuda")
    job.launch(1000, "first"), job.launch(1000, "second")
    job.manifest.graphs = [graph]
    with pytest.raises(DamageError, match="a graph's"):
        check_manifest(job.recording().manifest)


@pytest.mark.parametrize("library", ["xla_cuda_plugin.so", "libother.so"])
def test_cupti_is_not_flushed_under_xla(bench, library):
    program = use_cuda(bench, cupti_log=bench.folder / "log")
    bench.env["LD_PRELOAD"] = str(bench.builder.library(library))
    counted_device(bench.run(program, "replays", UNCHANGED, 400))
    assert ("flush" in (bench.folder / "log").read_text().split()) == ("xla" not in library)


@pytest.mark.parametrize(("nodes", "blamed"), [(500, []), (10, ["sync-every-step"])])
def test_a_program_is_not_blamed_for_what_cupti_adds_to_a_graph(nodes, blamed):
    job = Program("cuda", return_delay=140 * US)
    job.launch(US, "node")
    for _ in range(400):
        job.launch(500 * US, "graph", at=10)
        job.finish(at=11)
    job.manifest.functions.append(GRAPH_NODE)
    job.manifest.graphs = [Graph(1, 500 * US, [GraphKernel(0, nodes, 500 * US)])]
    assert [finding.rule for finding in job.diagnosis().findings] == blamed
    is_named = any("CUPTI slows the launch of a graph" in note for note in caveats(job.diagnosis()))
    assert is_named == (not blamed)


@pytest.mark.parametrize(("launch", "of_node"), [(8 * US, 0), (58 * US, 100), (900 * US, 300)])
def test_what_cupti_adds_to_a_graph_is_read_from_its_untraced_launches(launch, of_node):
    job = Program("cuda", timed=lambda number: number < 10)
    job.launch(US, "node")
    for _ in range(100):
        job.launch(1000 * US, "graph", lasts=launch), job.finish()
    job.manifest.functions.append(GRAPH_NODE)
    job.manifest.graphs = [Graph(1, 1000 * US, [GraphKernel(0, 500, 1000 * US)])]
    assert cost_of_graphs(job.analysis().main) == 100 * 500 * of_node


def test_graphs_of_one_name_in_two_processes(bench):
    script = f"$0 replays {UNCHANGED} 1000; $0 floods 1"
    run = bench.run("sh", "-c", script, use_cuda(bench))
    made = sum(json.loads(line)["launches"] for line in run.stdout.splitlines())
    kernels = {k["name"]: k["launches"] for k in run.report()["devices"][0]["kernels"]}
    assert kernels == {"long_spin": 1000, "ns::spin<1>": made - 1000}
    assert len(run.recording.manifest.graphs) == 2


@pytest.mark.parametrize("flag", ["--html", "--perfetto"])
def test_exports_name_a_whole_replay(bench, flag):
    run = bench.run(use_cuda(bench), "replays", UNCHANGED, 1000)
    done = bench.whyidle("report", run.path, flag, "out")
    assert done.returncode == 0, done.stderr
    assert (bench.folder / "out").stat().st_size
