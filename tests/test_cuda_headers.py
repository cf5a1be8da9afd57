"""The recorder declares NVIDIA's interfaces itself. These hold it to their header wheels."""

import re
import subprocess
import sys

import pytest
from cuda_support import HEADERS, newest_records
from support import TESTS

NATIVE = TESTS.parent / "native"
TABLE = (NATIVE / "cuda/functions.c").read_text()
ROWS = re.findall(r'\{"(cu\w+)", .*, (\w+), (\w+), (\w+)\}', TABLE)
UNREAD = "PLAIN", "START", "LOAD", "KEEPS_CUPTI"
FUNCTIONS = [(name, stream, size) for name, role, stream, size in ROWS if role not in UNREAD]
SIZES = "ByteCount|N|bytesize|sizes?|count|Width|Height"
OLDER = [pytest.param(version, marks=pytest.mark.slow) for version in ("12.1", "11.8")]


@pytest.fixture(scope="module", params=["newest", *OLDER])
def headers(request, tmp_path_factory):
    if request.param == "newest":
        return HEADERS
    folder = tmp_path_factory.mktemp("wheels")
    version = f"cu{request.param[:2]}=={request.param}.*"
    names = [f"nvidia-{name}-{version}" for name in ("cuda-cupti", "cuda-runtime", "nvtx")]
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder]
    subprocess.run([*install, *names], check=True)
    for part in folder.glob("nvidia/*/include"):
        subprocess.run(["cp", "-r", part, folder], check=True)
    (folder / "include/crt").symlink_to(HEADERS / "crt")  # CUDA 12 has these only with its compiler
    return folder / "include"


def compile_with(headers, *arguments):
    flags = ["-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-isystem", headers]
    flags += [f"-I{NATIVE}", f"-I{NATIVE}/os/linux"]
    result = subprocess.run(
        ["gcc", *flags, *newest_records(headers), *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_the_recorder_builds_against_the_headers(headers, tmp_path):
    sources = [TESTS / "cuda/abi_check.c", *sorted((NATIVE / "cuda").glob("*.c"))]
    compile_with(headers, "-shared", "-fPIC", "-o", tmp_path / "recorder.so", *sources)


def test_each_functions_stream_and_size(headers, tmp_path):
    meta = (headers / "generated_cuda_meta.h").read_text()
    lines, missing = ["#include <cupti.h>", "#include <stddef.h>"], set()
    for name, stream, size in FUNCTIONS:
        if not (found := re.search(rf"struct {name}_params_st \{{(.*?)\}}", meta, re.DOTALL)):
            missing.add(name)
            continue
        for offset, fields in ((stream, "hStream"), (size, SIZES)):
            if offset != "NONE":
                field = re.search(rf"\b({fields});", found[1])[1]
                lines.append(f'_Static_assert(offsetof({name}_params, {field}) == {offset}, "");')
    assert len(lines) > 40
    if headers == HEADERS:  # the rest have no parameters, or are newer than a toolkit may be
        missing -= {"cuCtxSynchronize", "cuGraphInstantiate_v2"}
        assert missing <= {"cuMemcpyWithAttributesAsync", "cuMemcpy3DWithAttributesAsync"}
    (tmp_path / "offsets.c").write_text("\n".join(lines))
    compile_with(headers, "-fsyntax-only", tmp_path / "offsets.c")


def test_every_function_that_moves_data_is_recorded():
    text = (HEADERS / "cupti_driver_cbid.h").read_text()
    movers = re.findall(r"CBID_(cuMem(?:cpy|set|\w*Prefetch)\w*?)(?:_pt..)? ", text)
    listed = {name for name, *_ in ROWS}
    # One that has a _v2 and no entry of its own is from before CUDA 3.2, with 32-bit addresses.
    assert {name for name in movers if not {name, f"{name}_v2"} & listed} == set()
    assert len(set(movers)) > 60
