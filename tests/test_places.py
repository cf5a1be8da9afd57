"""A finding names the program's own function, file and line."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import TESTS, WHYIDLE, finding_of

from whyidle.findings.places import describe
from whyidle.recording import archive
from whyidle.recording.manifest import Frame
from whyidle.spool.portable import demangling
from whyidle.spool.run_state import CPU_SAMPLE_PERIOD

PROGRAMS = TESTS / "programs"


def line_of(path, text):
    return next(n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def where(run, rule):
    print(run.stderr)
    return next(f for f in run.report()["findings"] if f["rule"] == rule)["where"]


def assert_at(place, path, text, function):
    assert (place["file"], place["line"]) == (str(path), line_of(path, text))
    assert place["function"] == function


def test_c(bench):
    place = where(bench.run("flaws:host_sleep"), "host-sleep")[0]
    assert_at(place, PROGRAMS / "flaws.c", "/* the sleep */", "host_sleep")


def test_stripped_program(bench):
    program = bench.builder.program("flaws", "-s", called="stripped")
    run = bench.run(program, "host_sleep")
    (place,) = where(run, "host-sleep")
    assert (place["module"], place["function"], place["line"]) == (str(program), None, None)
    assert f"stripped+{place['offset']:#x}" in run.stderr
    whole = bench.builder.program("flaws")
    found = subprocess.check_output(["addr2line", "-e", whole, hex(place["offset"])], text=True)
    assert f"flaws.c:{line_of(PROGRAMS / 'flaws.c', '/* the sleep */')}" in found


def test_cpp(bench):
    source = PROGRAMS / "stepper.cpp"
    program = bench.builder.compile("stepper", source, "-lOpenCL", compiler="g++")
    place = where(bench.run(program), "sync-every-step")[0]
    assert_at(place, source, "queue.finish()", "simulation::Stepper::step")


def test_names_are_demangled_without_binutils(monkeypatch):
    names = {
        "_ZN2ns4spinILi1EEEvm": "ns::spin<1>",
        "_ZNK2ns1A3getEPFviE": "ns::A::get",
        "_ZN12_GLOBAL__N_11fISt4pairIijEEEPKcT_.isra.0": (
            "(anonymous namespace)::f<std::pair<int, unsigned int> >"
        ),
        "_ZZ4mainENKUliE_clEi": "main::{lambda(int)#1}::operator()",
        "_ZN6napper9run_batch17h0123456789abcdefE": "napper::run_batch",
        "_ZN2nslsIiEEvT_": "ns::operator<< <int>",
        "_Zbroken": "_Zbroken",
    }
    monkeypatch.setattr(demangling, "_plain_names", {})
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert demangling.plain_names(names) == names


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_rust(bench):
    source, program = PROGRAMS / "napper.rs", bench.folder / "napper"
    subprocess.run(["rustc", "-g", "-o", program, source], check=True)
    place = where(bench.run(program), "host-sleep")[0]
    assert_at(place, source, "thread::sleep", "napper::run_batch")


def interpreter(version):
    candidates = [
        shutil.which(f"python{version}"),
        *Path.home().glob(f".pyenv/versions/{version}*/bin/python"),
    ]
    for path in filter(None, candidates):
        if subprocess.run([path, "-c", "import ctypes"], capture_output=True).returncode == 0:
            return path
    return pytest.skip(f"Python {version} is not installed")


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_python(bench, version):
    script = Path(shutil.copy(PROGRAMS / "napper.py", bench.folder / "étiquettes_标签.py"))
    run = bench.run(interpreter(version), script.name)
    assert_at(where(run, "host-sleep")[0], script, "time.sleep", "run_batch")
    assert len(run.recording.tables["calls"].filter(kind="sleep")) == 30


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_host_work_is_placed_at_its_python_line(bench, version):
    script = Path(shutil.copy(PROGRAMS / "trainer.py", bench.folder / "entraîne_标签.py"))
    # An emulated machine affords some ten samples a second, and a line needs eight.
    report = bench.run(interpreter(version), script, "computes", 3).report()
    finding = finding_of(report, "host-bound")
    assert not finding["where_is_before"]
    assert_at(finding["where"][0], script, "# the work", "décode")


def test_a_data_loader(bench):
    package = bench.folder / "site-packages/torch/utils/data"
    package.mkdir(parents=True)
    (package / "dataloader.py").write_text(
        "def DataLoader(fetch, count):\n    for _ in range(count):\n        yield fetch()"
    )
    bench.env["PYTHONPATH"], script = str(bench.folder / "site-packages"), PROGRAMS / "trainer.py"
    finding = finding_of(bench.run(sys.executable, script, "loads").report(), "starved-loader")
    assert_at(finding["where"][0], script, "# the loader", "loads")
    assert_at(finding["where"][1], script, "# the work", "décode")


def test_pyopencl_frames_are_skipped(bench):
    script = TESTS / "real/array_loop.py"
    report = bench.use("pocl").run(sys.executable, script, 5000, 4).report()
    # On a busy machine the kernels' time is too unsure for a finding to be a major one.
    places = [place for f in report["findings"] + report["minor_findings"] for place in f["where"]]
    assert {place["file"] for place in places if place["line"]} == {str(script)}
    assert line_of(script, "y = y * 0.5 + x") in {place["line"] for place in places}


@pytest.mark.alone
def test_cpu_functions_while_the_device_idled(bench):
    report = bench.run("flaws:host_bound").report()
    if report["cpu_sampling_refused"]:
        pytest.skip(report["cpu_sampling_refused"])
    hottest = report["devices"][0]["cpu_while_idle"][0]
    assert hottest["function"] == "work"  # not the driver, which spins while kernels run
    assert hottest["share"] > 0.7


@pytest.mark.alone
def test_a_program_that_keeps_starting_threads_is_sampled_in_spells(bench):
    two_cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    command = [*WHYIDLE, "run", "-o", "run", "--", *bench.command(["flaws:keeps_starting_threads"])]
    bench.plain("taskset", "-c", two_cores, *command, check=True)
    recording = archive.load(bench.folder / "run")
    if refusal := recording.manifest.cpu_sampling_refused:
        pytest.skip(refusal)
    samples = recording.tables["cpu_samples"]
    spells = samples.filter(samples["weight"] > CPU_SAMPLE_PERIOD)
    assert len(spells) > len(samples) / 2
    assert recording.manifest.frames[spells["frame"].mode()[0]].function == "work"
    usage = recording.tables["usage"].row(-1, named=True)
    assert samples["weight"].sum() == pytest.approx(usage["cpu"] - usage["system_cpu"], rel=0.5)


def test_forbidden_sampling_is_said(bench):
    forbid = bench.builder.compile("forbid_perf", PROGRAMS / "forbid_perf.c")
    command = [sys.executable, "-m", "whyidle", "run", "-o", "r", "--"]
    result = bench.plain(forbid, *command, *bench.command(["flaws:host_bound"]))
    assert "[host-bound" in result.stderr
    assert "The CPU was not sampled" in bench.report("r").stdout


def test_recurring_gaps_are_named_by_their_neighbours(bench):
    run = bench.run("flaws:small_readback", flags=["--exact"])
    device = run.report()["devices"][0]
    gap = device["gaps"][0]
    assert (gap["after"], gap["before"], gap["cause"]) == ("read", "spin", "sync")
    assert gap["count"] == pytest.approx(device["launches"], rel=0.3)
    assert "after read, before spin:" in bench.report(run.path).stdout


def test_host_work_of_a_compiled_program_is_placed_at_its_own_line(bench):
    run = bench.run("flaws:host_bound")
    if refusal := run.recording.manifest.cpu_sampling_refused:
        pytest.skip(refusal)
    finding = run.report()["findings"][0]
    assert (finding["path"][0]["function"], finding["where_is_before"]) == ("work", False)


@pytest.mark.parametrize(
    ("function", "file", "shown"),
    [
        ("hash<Scalar, UInt<UTerm, B1>>", "/a/gpu.rs", "gpu.rs:1 in hash"),
        ("{closure#0}<Scalar>", "/a/ocl/src/lib.rs", "ocl/lib.rs:1 in a closure"),
        ("<a::Tree<F> as a::Build<F>>::add", "/lib.rs", "lib.rs:1 in a::Tree::add"),
        ("Array<float>::get", "a.hpp", "a.hpp:1 in Array::get"),
        ("operator<<<int>", "a.hpp", "a.hpp:1 in operator<<<int>"),
        ("<module>", "/job/__main__.py", "job/__main__.py:1 in <module>"),
    ],
)
def test_names_are_shown_without_type_arguments(function, file, shown):
    assert describe(Frame("module", function, file, 1)) == shown
