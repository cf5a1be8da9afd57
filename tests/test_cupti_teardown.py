"""CUPTI is torn down between trace windows, where that is safe. The simulator aborts where not."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from cuda_support import DRIVERS, HEADERS, simulator, use_cuda
from made_up import report, saved
from support import TESTS, launches, needs_gpu
from test_cuda import transfers_of
from virtual import US, Program

from whyidle.ledger.analysis import Analysis
from whyidle.machine.cupti import installed_cuptis
from whyidle.recording.manifest import CUPTI_LEAVES, CUPTI_RETURNS

GONE, BACK = CUPTI_LEAVES, CUPTI_RETURNS


class Flood:
    def __init__(self, bench, driver, *words, flags=(), is_linked=False, **settings):
        program = use_cuda(bench, driver, "flooder", is_linked, **settings)
        self.run = bench.run(program, *words, flags=flags)
        (self.device,) = self.run.report()["devices"]
        self.calls, manifest = self.run.recording.tables["calls"], self.run.recording.manifest
        self.own = self.calls.with_row_index().filter(kind="collect")
        self.switches = [manifest.functions[each] for each in self.own["function"]]
        self.reason = manifest.processes[0].keeps_cupti

    @property
    def is_counted(self):
        return self.device["launches"] == int(self.run.stdout) and self.device["launches_exact"]


@pytest.mark.parametrize("driver", DRIVERS)
def test_it_returns_for_a_window_every_few_seconds(bench, driver):
    flood = Flood(bench, driver, "steadily", 6.5)
    assert flood.switches[:3] == [GONE, BACK, GONE]
    assert flood.is_counted and len(flood.switches) <= 5
    (kernel,) = flood.device["kernels"]
    assert kernel["name"] == "ns::spin<1>"
    timed, rows = flood.run.recording.tables["timings"]["call"], flood.own["index"]
    assert timed.is_between(rows[0], rows[1]).sum() == 0
    assert 1000 < timed.is_between(rows[1], rows[2]).sum() < 2000


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_new_kernel_is_named_and_timed_at_once(bench, driver):
    flood = Flood(bench, driver, "then_another_kernel")
    assert flood.switches == [GONE, BACK] and flood.is_counted
    (late,) = (each for each in flood.device["kernels"] if each["name"] == "long_spin")
    assert (late["timed"], late["total_s"]) == (1, pytest.approx(0.02, rel=0.05))


@pytest.mark.parametrize("driver", DRIVERS)
def test_it_returns_for_a_new_graph_and_leaves_again(bench, driver):
    flood = Flood(bench, driver, "around_a_graph")
    assert flood.switches[:2] == [GONE, BACK] and flood.is_counted and not flood.reason


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize(("graphs", "has_launches"), [(1, 0), (8, 0), (2, 1)])
def test_it_leaves_between_a_graphs_replays(bench, driver, graphs, has_launches):
    flood = Flood(bench, driver, "replaying", 1.5, graphs, has_launches)
    assert flood.switches[:1] == [GONE] and len(flood.switches) <= 3 and flood.is_counted
    (kernel,) = flood.device["kernels"]
    assert kernel["timed"] < 0.3 * kernel["launches"]
    if driver == "test":
        assert kernel["total_s"] / kernel["launches"] == pytest.approx(2e-6, rel=0.1)


@pytest.mark.parametrize("driver", DRIVERS)
def test_it_returns_to_time_a_graph(bench, driver):
    flood = Flood(bench, driver, "replaying", 7)
    assert flood.switches[:3] == [GONE, BACK, GONE] and flood.is_counted
    timed, rows = flood.run.recording.tables["timings"]["call"], flood.own["index"]
    assert timed.is_between(rows[0], rows[1]).sum() == 0 < timed.is_between(rows[1], rows[2]).sum()


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize(
    ("scenario", "leaves"),
    [
        ("with_a_stranded_graph", False),
        ("with_an_uploaded_graph", False),
        ("with_a_stranded_graph_destroyed", True),
    ],
)
def test_it_stays_while_a_graph_is_stranded(bench, driver, scenario, leaves):
    """It may leave after the flood, since a traced replay then frees the graph."""
    flood = Flood(bench, driver, scenario)
    launch = flood.run.recording.manifest.functions.index("cuLaunchKernel")
    end_of_flood = flood.calls.filter(function=launch)["start"].max()
    assert (flood.own["start"] < end_of_flood).any() == leaves and flood.is_counted


@pytest.mark.parametrize("driver", DRIVERS)
def test_threads_replay_their_graphs_as_it_comes_and_goes(bench, driver):
    flood = Flood(bench, driver, "replaying_from_threads")
    assert flood.switches[:2] == [GONE, BACK] and flood.is_counted


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("has_graph", [0, 1])
def test_the_programs_own_teardown_is_skipped_once_we_traced_a_graph(bench, driver, has_graph):
    log = bench.folder / "log"
    program = use_cuda(bench, driver, "flooder", False, cupti_log=log)
    assert bench.run(program, "then_a_profiler_that_finalizes", 0, has_graph).code == 0
    if driver == "test":
        assert ("finalize" in log.read_text().split()) == (not has_graph)


@needs_gpu
def test_the_driver_strands_a_graph_only_where_the_recorder_expects_it(bench):
    flags = ["-isystem", HEADERS, TESTS / "cuda/stranding.c", "-l:libcuda.so.1"]
    program = bench.builder.compile("stranding", *flags, installed_cuptis()[0])
    env = {"LD_LIBRARY_PATH": str(Path(installed_cuptis()[0]).parent)}
    heeded, ignored = (
        subprocess.run([program, "1", "1500", heeds], env=os.environ | env, capture_output=True)
        for heeds in "10"
    )
    assert heeded.returncode == 0 and int(heeded.stdout) > 30, heeded.stderr
    assert ignored.returncode != 0


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("is_destroyed", [0, 1])
def test_the_program_is_never_made_to_wait_for_another_stream(bench, driver, is_destroyed):
    flood = Flood(bench, driver, "beside_a_long_kernel", 0.3, is_destroyed)
    assert (flood.switches, "destroys a stream" in flood.reason) == ([], bool(is_destroyed))
    assert flood.is_counted


@pytest.mark.parametrize("driver", DRIVERS)
def test_threads_lose_no_launch_as_it_comes_and_goes(bench, driver):
    flood = Flood(bench, driver, "from_threads", 0.2)
    assert flood.switches[:3] == [GONE, BACK, GONE] and flood.is_counted


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("goes_on", [0, 1])
def test_a_linked_library_brings_it_back_and_puts_the_count_in_doubt(bench, driver, goes_on):
    builder = bench.builder
    source = builder.source("linked.c", "int cuInit(int); int start(void) { return cuInit(0); }")
    flags = ["-shared", "-fPIC", source, simulator(builder) / "libcuda.so.1"]
    library = builder.compile("liblinked.so", *flags)
    flood = Flood(bench, driver, "then_a_library", 0.3, library, goes_on)
    assert flood.switches[: 1 + goes_on] == [GONE, BACK][: 1 + goes_on]
    assert not flood.device["launches_exact"]


def test_a_call_that_passed_the_wrappers_by_puts_the_count_in_doubt(bench):
    flood = Flood(bench, "test", "then_directly")
    assert (flood.reason, flood.device["launches_exact"]) == ("calls the driver directly", False)


@pytest.mark.parametrize(
    ("scenario", "reason"),
    [
        ("after_a_host_function", "unsafe"),
        ("after_counters", "counters"),
        ("after_a_condition", "conditional node"),
        ("replaying 0.5 1 0 4", "a kernel may launch"),
    ],
)
def test_it_stays_where_leaving_could_harm(bench, scenario, reason):
    flood = Flood(bench, "test", *scenario.split())
    assert (flood.switches, reason in flood.reason, flood.is_counted) == ([], True, True)


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_call_under_the_loaders_lock_does_not_wait_for_ever(bench, driver):
    source = (
        "#include <signal.h>\n__attribute__((constructor)) void start(void) { raise(SIGUSR1); }"
    )
    flood = Flood(
        bench, driver, "then_two_loads", 0.3, bench.builder.library("libraises.so", source)
    )
    assert flood.switches == [GONE, BACK]


def test_the_programs_own_profiler_can_start_while_it_is_gone(bench):
    flood = Flood(bench, "test", "then_a_profiler")
    assert flood.switches == [GONE]
    assert "a profiler of its own" in flood.run.recording.manifest.processes[0].cuda_refusal


def test_if_it_cannot_return_the_program_runs_on_and_the_report_says_so(bench):
    flood = Flood(bench, "test", "then_another_kernel", cupti_once=1)
    assert flood.run.report()["verdict"] == "not-observed"
    assert "another profiler is attached" in flood.run.stderr


@pytest.mark.parametrize(
    ("options", "variables"),
    [
        ({"is_linked": True}, {}),
        ({"flags": ["--exact"]}, {}),
        ({"cupti_version": 26}, {}),
        ({}, {"WHYIDLE_KEEP_CUPTI": "1"}),
    ],
)
def test_where_it_stays_attached(bench, options, variables):
    bench.env |= variables
    flood = Flood(bench, "test", "steadily", **options)
    assert flood.switches == [] and flood.is_counted


def test_the_stated_cost_leaves_out_the_launches_without_it(bench):
    def fixed_cost_of_a_launch(**options):
        flood = Flood(bench, "test", "steadily", 1, **options)
        cost = Analysis(flood.run.recording).cost
        return (cost.total - cost.timing) / flood.device["launches"]

    assert fixed_cost_of_a_launch() < 0.6 * fixed_cost_of_a_launch(is_linked=True)


@pytest.mark.parametrize(("between", "is_said"), [(20 * US, True), (2000 * US, False)])
def test_the_report_says_why_it_stayed_where_that_costs(tmp_path, between, is_said):
    job = Program("cuda", python=True)
    job.manifest.processes[0].keeps_cupti = "ends a context"
    for _ in range(500):
        job.launch(2 * US), job.compute(between, at=1), job.finish()
    text = " ".join(report(saved(job.recording(), tmp_path / "job")).stdout.split())
    assert ("CUPTI had to stay attached, since the program ends a context." in text) == is_said


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize(("program", "scenario"), [("streamer", "counts"), ("copier", "every_way")])
def test_wrappers_record_what_cupti_does(bench, driver, program, scenario):
    def seen(is_linked):
        run = bench.run(use_cuda(bench, driver, program, is_linked), scenario)
        kernels = [
            (k["name"], k["launches"], k["timed"]) for k in run.report()["devices"][0]["kernels"]
        ]
        sizes = {(*c.global_size, *c.local_size) for c in run.recording.manifest.configs}
        return kernels, sizes, sorted(transfers_of(run))

    assert seen(is_linked=False) == seen(is_linked=True)


@needs_gpu
@pytest.mark.timeout(240)
@pytest.mark.parametrize("later", ["nothing", "graph", "graphed", "profiler", "compile", "nccl"])
def test_pytorch_computes_and_launches_the_same_as_with_cupti_kept(bench, later):
    words = sys.executable, TESTS / "real/torch_long.py", later
    run = bench.use("gpu").run(*words)
    manifest, found = run.recording.manifest, run.report()
    assert GONE in manifest.functions
    if later == "graphed":
        last_of = dict(run.recording.tables["calls"].select("function", "start").iter_rows())
        made = manifest.functions.index("cuStreamEndCapture")
        assert last_of[manifest.functions.index(GONE)] > last_of[made]
    bench.env["WHYIDLE_KEEP_CUPTI"] = "1"
    kept = bench.run(*words)
    assert run.stdout == kept.stdout
    if later != "compile":  # which tunes its kernels by timing them
        assert launches(found) == launches(kept.report())
        assert found["devices"][0]["launches_exact"] == (later != "profiler")
