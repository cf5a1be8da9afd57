"""Builds the CUDA test program, and the simulated driver and CUPTI that it can run on."""

import re
import subprocess
import sys
from pathlib import Path

from support import GPU, TESTS

DRIVERS = ["test", GPU]
HEADERS = next(
    folder
    for folder in (
        *(Path(packages, "nvidia/cu13/include") for packages in sys.path),
        Path("/usr/local/cuda/include"),
    )
    if (folder / "crt").exists()
)


def newest_records(headers):
    """Flags that name the latest version of each activity record."""
    text = (headers / "cupti_activity.h").read_text()
    names = {"KERNEL": "Kernel", "COPY": "Memcpy", "FILL": "Memset", "PEER": "MemcpyPtoP"}
    return [
        f"-D{macro}_RECORD=CUpti_Activity{name}"
        + max(re.findall(rf"}} CUpti_Activity{name}(\d+);", text), key=int)
        for macro, name in names.items()
    ]


def simulator(builder):
    """The folder of the two libraries."""
    folder = builder.folder / "cuda"
    folder.mkdir(exist_ok=True)
    flags = ["-shared", "-fPIC", "-isystem", HEADERS, *newest_records(HEADERS)]
    driver = builder.compile(
        "cuda/libcuda.so.1", *flags, "-Wl,-soname,libcuda.so.1", TESTS / "cuda/driver.c"
    )
    builder.compile("cuda/libcupti.so.13", *flags, TESTS / "cuda/tracer.c", driver)
    return folder


def compile_cuda(builder, source, is_linked=True):
    """Unless it is linked to the driver, it looks that up as CUDA's runtime does."""
    flags = ["-isystem", HEADERS, source, "-ldl", "-pthread"]
    name = str(source.relative_to(TESTS).with_suffix("")).removeprefix("programs/")
    linked = builder.compile(name, *flags, simulator(builder) / "libcuda.so.1")
    if is_linked:
        return linked
    names = re.findall(r"U (cu\w+)", subprocess.check_output(["nm", "-u", linked], text=True))
    functions = "-DFUNCTIONS=" + " ".join(f"X({each})" for each in names)
    return builder.compile(f"{name}-unlinked", functions, TESTS / "cuda/runtime.c", *flags)


def use_cuda(bench, driver="test", program="streamer", is_linked=True, **settings):
    """Returns the program. Settings are the simulator's: see cuda/simulator.h."""
    folder = simulator(bench.builder)
    if driver == "test":
        bench.env["LD_LIBRARY_PATH"] = str(folder)
        bench.env["WHYIDLE_CUPTI"] = str(folder / "libcupti.so.13")
    bench.env |= {f"TEST_{name.upper()}": str(value) for name, value in settings.items()}
    return compile_cuda(bench.builder, TESTS / f"programs/{program}.c", is_linked)
