"""The environment that gets the recorder into a program."""

import os
import re
import shutil
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

from whyidle.capture.executables import foreign_loader
from whyidle.errors import UserError

# Only these are recorded: the rest of an environment may hold secrets.
_VARIABLES = (
    *("OCL_ICD_*", "OPENCL_VENDOR_PATH", "OPENCL_LAYERS", "RUSTICL_*", "POCL_DEVICES"),
    *("*_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK", "NVIDIA_DRIVER_CAPABILITIES"),
    *("CONDA_PREFIX", "LD_LIBRARY_PATH"),
)


def users_environment() -> dict[str, str]:
    """Ours, less the locale that Python sets for itself in a C locale."""
    environment = dict(os.environ)
    if "LC_CTYPE" in environment and (start := Path("/proc/self/environ")).exists():
        del environment["LC_CTYPE"]
        if given := re.search(rb"(?:^|\0)LC_CTYPE=([^\0]*)", start.read_bytes()):
            environment["LC_CTYPE"] = os.fsdecode(given[1])
    return environment


def recording_environment(
    program: str, spool: Path, exact: bool, variables: Iterable[str] = ()
) -> dict[str, str]:
    environment = users_environment()
    hook = environment.get("WHYIDLE_HOOK", "preload")
    if hook not in ("preload", "audit"):
        raise UserError(f"WHYIDLE_HOOK is {hook!r}, and must be preload or audit")
    if foreign_loader(shutil.which(program) or program):
        return environment  # it would complain about the recorder, or die of it

    def prepend(name: str, value: str) -> None:
        environment[name] = f"{value}:{old}" if (old := environment.get(name)) else value

    prepend("LD_PRELOAD", _library("libwhyidle.so", spool))
    # AddressSanitizer refuses to start behind any preloaded library.
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0")
    if hook == "audit":
        prepend("LD_AUDIT", _library("libwhyidle-audit.so", spool))
        # Under audit, glibc sizes thread-local storage before it has seen the program's libraries.
        prepend("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=65536")
    environment["WHYIDLE_SPOOL"] = str(spool)
    environment["WHYIDLE_VARIABLES"] = ",".join((*_VARIABLES, *variables))
    environment.pop("WHYIDLE_EXACT", None)
    return environment | ({"WHYIDLE_EXACT": "1"} if exact else {})


def _library(name: str, spool: Path) -> str:
    path = Path(str(resources.files("whyidle") / "lib" / name))
    if not path.exists():
        raise UserError(f"the recorder is missing from {path.parent}: reinstall whyidle")
    if not re.search(r"[\s:$]", str(path)):
        return str(path)
    (spool / name).symlink_to(path)  # LD_PRELOAD has no way to quote
    return str(spool / name)
