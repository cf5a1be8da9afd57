"""CUPTI is torn down between trace windows, where that is safe. The simulator aborts where not."""

import sys

import pytest
from cuda_support import DRIVERS, simulator, use_cuda
from made_up import report, saved
from support import TESTS, launches, needs_gpu
from test_cuda import transfers_of
from virtual import US, Program

from whyidle.ledger.analysis import Analysis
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
def test_it_stays_for_good_once_there_is_a_graph(bench, driver):
    flood = Flood(bench, driver, "around_a_graph")
    assert (flood.switches, flood.reason) == ([GONE, BACK], "uses graphs")
    assert flood.is_counted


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
    ("scenario", "reason"), [("after_a_host_function", "unsafe"), ("after_counters", "counters")]
)
def test_it_stays_where_leaving_could_harm(bench, scenario, reason):
    flood = Flood(bench, "test", scenario)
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


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize("has_graph", [0, 1])
def test_the_programs_own_teardown_is_skipped_once_we_traced_a_graph(bench, driver, has_graph):
    log = bench.folder / "log"
    program = use_cuda(bench, driver, "flooder", False, cupti_log=log)
    assert bench.run(program, "around_a_profiler_that_finalizes", has_graph).code == 0
    if driver == "test":
        assert ("finalize" in log.read_text().split()) == (not has_graph)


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


@pytest.mark.parametrize(
    ("between", "leaves", "is_said"),
    [(20 * US, False, True), (2000 * US, False, False), (20 * US, True, False)],
)
def test_the_report_says_why_it_stayed_where_that_costs(tmp_path, between, leaves, is_said):
    """A reason may come only as the program ends."""
    job = Program("cuda", python=True)
    job.manifest.processes[0].keeps_cupti = "uses graphs"
    for step in range(500):
        if leaves and step == 100:
            job.call("collect", function=GONE)
        job.launch(2 * US), job.compute(between, at=1), job.finish()
    text = " ".join(report(saved(job.recording(), tmp_path / "job")).stdout.split())
    assert ("CUPTI had to stay attached, since the program uses graphs." in text) == is_said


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
    bench.env["WHYIDLE_KEEP_CUPTI"] = "1"
    kept = bench.run(*words)
    assert run.stdout == kept.stdout
    if later != "compile":  # which tunes its kernels by timing them
        assert launches(found) == launches(kept.report())
        assert found["devices"][0]["launches_exact"] == (later != "profiler")
