"""The recorder, the drivers under it and a stress program, all built with each sanitizer."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda_support import compile_cuda, simulator
from support import TESTS, Bench, Builder, launches, report_on
from test_places import interpreter

from whyidle.capture.injection import recording_environment
from whyidle.capture.recovery import recover
from whyidle.fixes import remedies

NATIVE = TESTS.parent / "native"
# As in CMakeLists.txt, which the tests cannot count on having CMake for.
OWN_LIBRARIES = ("audit.c", "guard.c", "writes.c", "main.c")
OWN_FLAGS = {"linker.c": ["-O2", "-foptimize-sibling-calls", "-fno-sanitize=all"]}
OPTIONS = {
    # The drivers keep their objects for good.
    "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0:detect_stack_use_after_return=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1:atexit_sleep_ms=20",
}
# A site that is never met still has every call look its stack up.
NO_SITE = "stress+0x1"
REMEDIES = [
    remedies.Device(platform="Test"),
    remedies.Flush("after", kernel="other"),
    remedies.Flush("before", site=NO_SITE),
    remedies.FlushBeforeWaits(),
    remedies.ReuseBuffers(),
    remedies.ReusePrograms(),
    remedies.LocalSize("spin", 2),
    remedies.MaxAllocation(0.5),
    remedies.SleepingWaits(),
    remedies.ShortenSleep(NO_SITE, 0.5),
    remedies.PreciseSleep(),
    remedies.DropWait(NO_SITE),
    remedies.DropWait("frames.py:1"),
    remedies.ProvenOn("Test GPU", "1.0"),
    remedies.HashReads("."),
]
WITH_REMEDIES = {"WHYIDLE_REMEDIES": "\n".join(remedy.for_recorder() for remedy in REMEDIES)}
MODES = {
    "sampled": {"TEST_DRIVER_SWITCHES": "1"},
    "exact": {"WHYIDLE_EXACT": "1"},
    # The schedule's lock orders the threads, and so hides races.
    "lockless": {"TEST_DRIVER_DOES_NOTHING": "1"},
    "remedies": WITH_REMEDIES,
}


class SanitizingBuilder(Builder):
    def __init__(self, folder, sanitizers):
        super().__init__(folder)
        self.sanitizers = sanitizers
        self.flags = [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"]

    def compile(self, name, *arguments, compiler="gcc"):
        return super().compile(name, *self.flags, *arguments, compiler=compiler)

    def recorder(self):
        found = [*NATIVE.glob("*/*.c"), *NATIVE.glob("*/linux/*.c")]
        sources = [path for path in found if path.name not in OWN_LIBRARIES]
        with ThreadPoolExecutor(2) as pool:
            objects = list(pool.map(self._object, sources))
        linking = "-Wl,-z,now,-Bsymbolic,-e,whyidle_wrap_entry_point"
        return self.compile("libwhyidle.so", "-shared", linking, *objects)

    def runtime(self):
        """For a program that was built without it."""
        name = "libtsan.so" if self.sanitizers == "thread" else "libasan.so"
        return subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()

    def _object(self, source):
        flags = ["-c", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE"]
        flags += [f"-I{NATIVE}", f"-I{NATIVE}/os/linux"]
        flags += ["-DCL_TARGET_OPENCL_VERSION=300", *OWN_FLAGS.get(source.name, ["-O0", "-g1"])]
        return self.compile("-".join(source.relative_to(NATIVE).parts) + ".o", *flags, source)


@pytest.fixture(scope="module", params=["address,undefined", "thread"])
def sanitizing_builder(request, shared_folder):
    return SanitizingBuilder(shared_folder / request.param.partition(",")[0], request.param)


@pytest.fixture
def sanitized(tmp_path, sanitizing_builder):
    bench = Bench(tmp_path, sanitizing_builder)
    hooks = ("LD_PRELOAD", "CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH")
    bench.env |= OPTIONS | dict.fromkeys(hooks, str(sanitizing_builder.recorder()))
    return bench


def record(bench, words, variables):
    """The spool, and the program's own count of its launches."""
    spool = bench.folder / "spool"
    spool.mkdir()
    environment = recording_environment("sh", spool, exact=False, base=bench.env) | variables
    try:
        result = bench.plain(*words, env=environment, timeout=60)
    except subprocess.TimeoutExpired as stuck:
        pytest.fail(f"it hangs: {stuck.stderr}")
    assert (result.stderr, result.returncode) == ("", 0), result.stderr
    return spool, int(result.stdout.split()[-1])


def recorded_launches(spool):
    return len(recover(spool).tables["calls"].filter(kind="kernel", error=0))


def check_opencl(bench, scenario, variables):
    spool, made = record(bench.use("test", spins=0), [f"stress:{scenario}"], variables)
    assert recorded_launches(spool) == made


@pytest.mark.parametrize("mode", MODES)
def test_opencl(sanitized, mode):
    check_opencl(sanitized, "crowd", MODES[mode])


def test_no_lock_is_held_where_a_callback_may_run(sanitized):
    driver = {"TEST_DRIVER_CALLBACK_THREAD": "0", "TEST_DRIVER_FORGETS_QUEUES": "1"}
    check_opencl(sanitized, "callbacks_that_meet", WITH_REMEDIES | driver)


@pytest.mark.parametrize("sanitizing_builder", ["address,undefined"], indirect=True)
def test_every_command_on_a_real_driver(sanitized):
    """Not for threads: PoCL is not built with the sanitizer, which would miss its atomics."""
    spool = sanitized.use("pocl").folder
    environment = recording_environment("sh", spool, exact=True, base=sanitized.env)
    result = sanitized.plain("surface:every_command", env=environment)
    assert result.returncode == 0, result.stderr
    assert recorded_launches(spool) == 3


@pytest.mark.parametrize(
    ("source", "scenario", "is_linked"),
    [
        ("cuda/stress.c", "crowd", True),
        ("cuda/stress.c", "stalled_launch", True),
        ("programs/flooder.c", "from_threads", False),
    ],
)
def test_cuda(sanitized, source, scenario, is_linked):
    folder = simulator(sanitized.builder)
    program = compile_cuda(sanitized.builder, TESTS / source, is_linked)
    found = {"LD_LIBRARY_PATH": str(folder), "WHYIDLE_CUPTI": str(folder / "libcupti.so.13")}
    spool, made = record(sanitized, [program, scenario], found)
    report = report_on(spool)
    assert launches(report) == made
    assert report["devices"][0]["launches_exact"]


def test_nvrtc(sanitized):
    source = "int nvrtcCompileProgram(void *program, int count) { return count + %d; }"
    versions = [sanitized.builder.library(f"libnvrtc.so.{i}", source % i) for i in range(3)]
    spool, _ = record(sanitized, ["stress:nvrtc", *versions], {})
    assert len(recover(spool).tables["calls"].filter(kind="load-program")) == 2 * 6 * 50


def test_the_audit_hook(sanitized):
    hook = [NATIVE / "hook/linux/audit.c", f"-I{NATIVE}", "-D_GNU_SOURCE="]
    program = sanitized.builder.program("auditing", *hook)
    record(sanitized, [program, "binds", sanitized.builder.driver()], {})


@pytest.mark.parametrize("version", [None, pytest.param("3.10", marks=pytest.mark.slow)])
def test_pythons_frames(sanitized, version):
    builder = sanitized.builder
    (source := sanitized.folder / "steps.c").write_text(
        f'#include "{TESTS}/programs/common.h"\n'
        "void start(void) { set_up(); }\nvoid step(void) { launch(), finish(), usleep(2000); }"
    )
    library = builder.compile("libsteps.so", "-w", "-shared", "-fPIC", source, "-lOpenCL")
    preloaded = {"LD_PRELOAD": f"{builder.recorder()}:{builder.runtime()}"}
    variables = WITH_REMEDIES | preloaded | {"PYTHONMALLOC": "malloc", "WHYIDLE_EXACT": "1"}
    words = (
        interpreter(version) if version else sys.executable,
        "-s",
        TESTS / "programs/frames.py",
        library,
    )
    spool, made = record(sanitized.use("test", spins=0), words, variables)
    assert recorded_launches(spool) == made
    functions = {frame.function for frame in recover(spool).manifest.frames}
    assert functions > {"deep", "generator", "coroutine", "__del__", "<lambda>", "é" * 510}


def test_no_call_goes_straight_through_an_atomic_pointer():
    """GCC 12 reads it with a plain load: a race that the sanitizer sees only now and then."""
    sources = {path: path.read_text() for path in NATIVE.rglob("*.[ch]")}
    declared = {
        path: set(re.findall(r"_Atomic\(.*?\) (\w+)(?:\[.*\])?[;,]", text))
        for path, text in sources.items()
    }
    shared = {name for path, names in declared.items() if path.suffix == ".h" for name in names}
    assert "next_dlsym" in shared
    called = [
        f"{path.name}: {name}"
        for path, names in declared.items()
        for name in names | shared
        if re.search(rf"\b{name}(\[.*\])?\(", sources[path])
    ]
    assert called == []


@pytest.mark.parametrize(
    "mode", [pytest.param("sampled", marks=pytest.mark.slow), "exact", "remedies"]
)
def test_memory_does_not_grow_with_calls_objects_or_threads(bench, mode):
    """By its size: a leak checker would miss what is mapped, and what is still in a list."""
    spool = bench.use("test", spins=0).folder
    environment = recording_environment("sh", spool, exact=False, base=bench.env) | MODES[mode]
    result = bench.plain("stress:rounds", 40, env=environment | {"MALLOC_ARENA_MAX": "1"})
    assert result.returncode == 0, result.stderr
    sizes = np.loadtxt(result.stdout.splitlines()[:-1])
    # Caches fill now and then, but a leak grows over every stretch.
    allocated, mapped, resident = (sizes[4:] - sizes[:-4]).min(axis=0)
    assert (allocated < 1000, mapped <= 0, resident < 16_000) == (True,) * 3, result.stdout


@pytest.mark.parametrize(
    "scenario", ["forks_in_a_crowd", "forks_during_a_library_walk", "forks_to_load_a_library"]
)
def test_a_forked_child_needs_no_lock_that_it_inherited(bench, scenario):
    """Without a sanitizer, whose own locks would be among them."""
    check_opencl(bench, scenario, WITH_REMEDIES)
