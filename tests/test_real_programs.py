"""Launch counts against the driver's own trace of the same run. Each program binds its own way."""

import shutil
import subprocess
import sys

import pytest
from support import TESTS, VALIDATION, complaints, launches

slow = pytest.mark.slow
HASHCAT = ["hashcat", "--force", "--quiet", "--potfile-disable", "-O", "-m", 0, "-a", 3]
MD5_OF_ABCD = "e2fc714c4727ee9395f324cd2e7f331f"


def python(name, *arguments):
    return [sys.executable, TESTS / "real" / name, *arguments]


@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    "command",
    [
        pytest.param(python("array_loop.py", 2000, 10), id="pyopencl"),
        pytest.param(python("opencv_blur.py"), id="opencv"),
        pytest.param(["clpeak", "--kernel-latency"], id="clpeak"),
        pytest.param(python("openmm_chain.py"), id="openmm"),
        pytest.param([*HASHCAT, MD5_OF_ABCD, "?l?l?l?l"], id="hashcat", marks=slow),
        pytest.param(python("clblast_gemm.py"), id="pyclblast", marks=slow),
        pytest.param(python("lightgbm_train.py"), id="lightgbm", marks=slow),
        pytest.param(python("llama_generate.py"), id="llama.cpp", marks=slow),
    ],
)
def test_launch_count_is_exact(bench, command):
    trace = bench.folder / "pocl.trace"
    bench.use("pocl").env |= {
        "POCL_TRACING": "text",
        "POCL_TRACING_OPT": str(trace),
        "OPENCV_OPENCL_DEVICE": ":CPU:",
        "HOME": str(bench.folder),
    }
    report = bench.run(*command).report()
    lines = trace.read_text().splitlines()
    independent = sum("ndrange_kernel" in line and "queued" in line for line in lines)
    print(f"{independent} launches")
    assert launches(report) == independent > 0
    assert report["verdict"] == "cpu-device"


FLIP = "-v error -init_hw_device vulkan -f lavfi -i testsrc=d=1:s=128x128 -f framemd5 -vf".split()  # noqa: SIM905
ON_VULKAN = [
    pytest.param(python("wgpu_steps.py"), id="wgpu"),
    pytest.param(python("ncnn_infer.py"), id="ncnn", marks=slow),
    pytest.param(
        ["ffmpeg", *FLIP, "format=nv12,hwupload,hflip_vulkan,hwdownload,format=nv12", "-"],
        id="ffmpeg",
        marks=slow,
    ),
    pytest.param(["llama-simple", "-m", "tiny.gguf", "-n", "16", "Hi"], id="llama.cpp", marks=slow),
]


def run_plainly(bench, command):
    if command[0] == "llama-simple":
        if not shutil.which("llama-simple"):
            pytest.skip("needs a Vulkan build of llama.cpp, such as conda-forge's")
        subprocess.run(python("tiny_llama.py"), cwd=bench.folder, check=True)
        bench.env["GGML_VK_VISIBLE_DEVICES"] = "0"  # or it passes over a CPU device
    options = {"cwd": bench.folder, "env": bench.env, "errors": "replace"}
    return subprocess.run(command, capture_output=True, check=True, **options)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("command", ON_VULKAN)
def test_dispatch_count_is_exact(lavapipe, command):
    plain = run_plainly(lavapipe, command)
    trace = lavapipe.folder / "gallium.trace"
    # wgpu tries OpenGL too, whose driver would write a trace of its own over this one.
    no_opengl = "__EGL_VENDOR_LIBRARY_FILENAMES=none"
    run = lavapipe.run("env", f"GALLIUM_TRACE={trace}", no_opengl, *command)
    assert trace.read_bytes().count(b"</trace>") <= 1
    independent = trace.read_bytes().count(b"method='launch_grid'")
    print(f"{independent} dispatches")
    assert launches(run.report()) == independent > 0
    assert (run.report()["verdict"], run.stdout) == ("cpu-device", plain.stdout)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("command", ON_VULKAN)
def test_validation_finds_nothing_new(lavapipe, command):
    lavapipe.env |= VALIDATION
    plain, run = run_plainly(lavapipe, command), lavapipe.run(*command)
    print(complaints(plain.stdout + plain.stderr))
    assert complaints(run.stdout + run.stderr) == complaints(plain.stdout + plain.stderr)
    libraries = " ".join(run.recording.manifest.processes[0].libraries)
    assert "libVkLayer_khronos_validation" in libraries
    assert launches(run.report()) > 0
