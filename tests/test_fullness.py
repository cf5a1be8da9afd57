"""How full a busy GPU is, what limits it, and what its launches could occupy."""

import ctypes
import sys

import made_up
import polars as pl
import pytest
import virtual_busy as busy
from support import TESTS, needs_gpu, report_on
from virtual import MS, device, table

from whyidle.findings.diagnosis import Diagnosis
from whyidle.findings.kernel_families import family_of
from whyidle.fixes.fix import Fix
from whyidle.fixes.python_remedies import Tf32
from whyidle.ledger.analysis import Analysis
from whyidle.ledger.occupancy import max_occupancy
from whyidle.machine.nvml_counters import NvmlCounters
from whyidle.recording.counters import Counters
from whyidle.recording.manifest import LaunchConfig, Trace
from whyidle.tuning.library_proposals import for_finding

CORPUS = TESTS.parent / "corpus/recordings"


@pytest.fixture
def report(tmp_path):
    def of(job):
        return report_on(
            made_up.saved(job.recording() if hasattr(job, "recording") else job, tmp_path / "r")
        )

    return of


@pytest.mark.parametrize(
    ("counters", "peak", "limit"),
    [
        (busy.WELL_USED, "80% of its float32", "Arithmetic limits the kernels: float32"),
        (
            {"sm": 990, "integer": 400, "memory_bandwidth": 850},
            "85% of its memory-",
            "Memory limits",
        ),
        ({"sm": 990, "tensor": 300, "memory_bandwidth": 500}, "50% of", "memory share the limit"),
        ({"sm": 100, "fp32": 50, "memory_bandwidth": 10}, "5% of", "10% of the multiprocessors"),
        (busy.STALLED, "10% of its memory-", "do not show what limits"),
        (
            busy.WELL_USED | {"clock_mhz": 1400, "max_clock_mhz": 2000, "clock_limits": 4},
            "80% of",
            "Power holds the clock at 1,400 of 2,000 MHz.",
        ),
    ],
)
def test_the_first_line_says_how_full_and_a_sentence_what_limits(report, counters, peak, limit):
    found = report(busy.looping(busy.on_card(**counters), busy.PRODUCT))
    assert f"steps), at {peak}" in found["headline"]
    assert limit in found["limit"]
    assert found["devices"][0]["fullness"]["sm"] == counters["sm"] / 1000
    assert found["findings"] == []


def test_with_no_counters_it_says_what_is_known(report):
    job = busy.on_card(capability=86, memory_load_percent=12)
    found = report(busy.looping(job, "work", takes={"registers": 255}))
    assert (found["devices"][0]["fullness"], found["findings"]) == (None, [])
    assert found["headline"].endswith("steps)")
    assert "is not known. Its memory was in use for 12% of the time." in found["limit"]
    assert found["limit"].endswith("work can reach an occupancy of 17% at most.")
    assert found["devices"][0]["kernels"][0]["max_occupancy"] == 8 / 48


def test_counters_from_outside_the_steady_state_do_not_count(report):
    job = busy.on_card(**busy.WELL_USED)
    job.compute(100 * MS)
    recording = busy.looping(job, "work", duration=10 * MS).recording()
    lagging = pl.when(pl.col("time") <= 140 * MS).then(0).otherwise("fp32")
    recording.tables["gpu_counters"] = recording.tables["gpu_counters"].with_columns(fp32=lagging)
    assert report(recording)["devices"][0]["fullness"]["fp32"] == 0.8


def test_counters_that_include_other_programs_are_not_used(report):
    recording = busy.looping(busy.on_card(**busy.WELL_USED), "work").recording()
    recording.tables["gpu_samples"] = table("gpu_samples", time=[50 * MS], processes=[2])
    assert report(recording)["devices"][0]["fullness"] is None


@pytest.mark.parametrize(
    ("api", "kernel", "trace", "command"),
    [
        ("cuda", "void sim::step<float>(int)", None, "-k step -c 1 ./job"),
        ("cuda", "step", Trace("torch.profiler"), None),
        ("opencl", "step", None, None),
    ],
)
def test_one_dominant_kernel_is_handed_over(report, tmp_path, api, kernel, trace, command):
    recording = busy.looping(busy.on_card(api), kernel).recording()
    recording.manifest.trace = trace
    assert report(recording)["profile_command"] == (
        command and f"ncu --set full --clock-control none {command}"
    )
    for flags in ([], ["--markdown"]):
        assert "gain lies inside step" in " ".join(
            made_up.report(tmp_path / "r", *flags).stdout.split()
        )


def test_a_librarys_kernel_is_not_handed_over(report):
    assert report(busy.looping(busy.on_card(), busy.PRODUCT))["profile_command"] is None


@pytest.mark.parametrize(
    "name", ["random_walks.flawed", "cloud_tiles.cured", "particle_density.flawed"]
)
def test_a_launchs_bound_is_near_the_occupancy_that_a_gpu_counted(name):
    (card,) = report_on(CORPUS / f"{name}.whyidle")["devices"]
    counted = card["fullness"]["occupancy"]
    assert counted <= card["kernels"][0]["max_occupancy"] <= 1.15 * counted


@pytest.mark.parametrize(
    ("takes", "group", "expected"),
    [
        ({}, 256, (1, "")),
        ({}, 32, (0.5, "local_size")),
        ({"registers": 33}, 256, (0.75, "registers")),  # which are given in eights
        ({"shared_bytes": 114 << 10}, 1024, (0.5, "shared_bytes")),  # and a block's own KiB
    ],
)
def test_occupancy(takes, group, expected):
    config = LaunchConfig(0, [1 << 24], [group], **takes)
    assert max_occupancy(config, device(capability=90, compute_units=132)) == expected
    assert max_occupancy(config, device(compute_units=132)) is None


@pytest.mark.parametrize(
    ("name", "family"),
    [
        (
            "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)",
            "collectives",
        ),
        ("sm90_xmma_wgrad_indexed_implicit_gemm_f32f32_tf32f32_f32_nhwckrsc", "convolutions"),
        ("cudnn_generated_fort_native_sdpa_sm90_flash_fprop_wgmma_f16", "attention"),
        ("Cijk_Ailk_Bljk_HHS_BH_MT128x128x32", "products"),
        (busy.ADD, "element-wise"),
        (busy.CAT, "layout changes"),
        ("cupy_cub_argmin", "reductions"),
        ("cupy_maximum__float32_float_float32", "element-wise"),
        ("reduceForces", "other"),
    ],
)
def test_families(name, family):
    assert family_of(name) == family


def test_a_lines_operators_forward_and_backward():
    (card,) = report_on(CORPUS / "plant_classifier.flawed.whyidle")["devices"]
    backward, forward = ({k["operator"] for k in line["kernels"]} for line in card["lines"][:2])
    assert {"conv2d", "batch_norm"} <= forward
    assert "cudnn_batch_norm_backward" in backward


class Nvml:
    """A GPU whose counters rise by 1% more in each interval, and which answers nothing else."""

    NVML_GPM_METRICS_GET_VERSION = 1

    def __init__(self, fails_at):
        import pynvml

        self.real, self.taken, self.fails_at = pynvml, 0, fails_at
        self.NVMLError, self.c_nvmlGpmMetricsGet_t = pynvml.NVMLError, pynvml.c_nvmlGpmMetricsGet_t

    def __getattr__(self, name):
        return getattr(self, f"_{name}") if "Gpm" in name else self.refuse

    def refuse(self, *_):
        raise self.NVMLError(self.real.NVML_ERROR_NOT_SUPPORTED)

    def _nvmlGpmQueryDeviceSupport(self, gpu):
        return self.real.c_nvmlGpmSupport_t(1, True)

    def _nvmlGpmSampleAlloc(self):
        return ctypes.cast(ctypes.pointer(ctypes.c_int()), self.real.c_nvmlGpmSample_t)

    def _nvmlGpmSampleGet(self, gpu, sample):
        self.taken += 1
        if self.taken == self.fails_at:
            self.refuse()
        ctypes.cast(sample, ctypes.POINTER(ctypes.c_int))[0] = sum(range(self.taken))

    def _nvmlGpmMetricsGet(self, query):
        first, last = (
            ctypes.cast(s, ctypes.POINTER(ctypes.c_int))[0] for s in (query.sample1, query.sample2)
        )
        for metric in query.metrics[: query.numMetrics]:
            is_sm = metric.metricId == self.real.NVML_GPM_METRIC_SM_UTIL
            metric.value = last - first if is_sm else float("nan")


def test_each_reading_covers_the_time_since_the_last_and_none_spans_a_failure():
    counters = NvmlCounters(Nvml(fails_at=4), None)
    assert [counters.read() for _ in range(6)] == [Counters(sm) for sm in (-1, 10, 20, -1, -1, 50)]


@needs_gpu
@pytest.mark.alone
def test_on_a_gpu(bench):
    pytest.importorskip("cupy")
    report = bench.run(sys.executable, CORPUS.parent / "programs/reaction_network.py").report()
    (card,) = report["devices"]
    assert (card["kernels"][0]["registers"], card["link"]["width"] > 0) == (32, True)
    assert card["kernels"][0]["private_bytes"] > 128


def test_a_program_seen_only_from_outside_gets_its_gpus_fullness(report, tmp_path):
    job = busy.on_card(**busy.WELL_USED)
    job.compute(500 * MS)
    recording = job.recording()
    recording.manifest.blind_spots = ["it was already running"]
    assert report(recording)["coarse"]["gpus"][0]["fullness"]["fp32"] == 0.8
    assert (
        "multiprocessors 98%, occupancy 60%, float32 80%" in made_up.report(tmp_path / "r").stdout
    )


@pytest.mark.parametrize("falls_back", [False, True])
def test_16_bits_are_not_advised_where_attention_would_widen_them_again(report, falls_back):
    masked = busy.ADD.replace("CUDAFunctor_add<float>", "isneginf_kernel_impl")
    card = busy.on_card(libraries=(busy.TORCH, busy.TORCH.replace("cuda", "python")))
    job = busy.looping(card, "ampere_sgemm_128x64_nn", *[masked] * falls_back)
    found = [each["cause"] or each["rule"] for each in report(job)["findings"]]
    assert found == ["attention-fallback" if falls_back else "tensor-cores-unused"]
    diagnosis = Diagnosis(Analysis(job.recording()))
    assert Fix.of(Tf32()) in for_finding(diagnosis.findings[0], diagnosis.context)
