"""Whether test suites that others wrote end the same plainly, recorded, and under the remedies that
cannot change results. The environment picks the driver.

Debian's `piglit` and `clblast-tests` are found where they are installed."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

CLBLAST_SAMPLE = ("xaxpy", "xcopy", "xdot", "xscal", "xger")
FIX = '[[remedy]]\nname = "flush-before-waits"\n[[remedy]]\nname = "sleeping-waits"\n'


def output_of(*command: str | Path, seconds: float) -> tuple[str, str]:
    """With how it ended."""
    try:
        result = subprocess.run(command, capture_output=True, errors="replace", timeout=seconds)
    except subprocess.TimeoutExpired:
        return "", "hung"
    return result.stdout, f"exit {result.returncode}"


def piglit() -> dict[str, str]:
    outcomes = {}
    for program in sorted(Path("/usr/lib").glob("*/piglit/bin/cl-api-*")):
        text, ending = output_of(program, seconds=120)
        outcomes[program.name] = next(iter(re.findall(r'"result": "(\w+)"', text)), ending)
    return outcomes


def clblast() -> dict[str, str]:
    outcomes = {}
    for name in CLBLAST_SAMPLE:
        if program := shutil.which(f"clblast_test_{name}"):
            text, ending = output_of(program, seconds=600)
            counts: Counter[str] = Counter()
            for count, what in re.findall(r"(\d+) test\(s\) (\w+)", text):
                counts[what] += int(count)
            outcomes[name] = f"{ending}: {dict(counts)}"
    return outcomes


def pyopencl(files: list[str]) -> dict[str, str]:
    # In workers, so that a crash ends one test only.
    flags = ["-v", "-nauto", "--max-worker-restart", "99", "--timeout", "120", "--tb", "no"]
    text, _ = output_of(sys.executable, "-m", "pytest", *flags, *files, seconds=7200)
    found = re.findall(r"^\[gw\d+\] \[ *\d+%\] (\w+) (.*)$", text, re.MULTILINE)
    return {re.sub(r"0x\w+", "", name).strip(): outcome.lower() for outcome, name in found}


def differences_from(plain: dict[str, str], arm: str, command: list[str]) -> int:
    outcomes = json.loads(subprocess.check_output(command))
    differing = [name for name in plain | outcomes if plain.get(name) != outcomes.get(name)]
    print(f"{arm}: {len(differing)} of {len(plain)} differ", flush=True)
    for name in differing:
        print(f"  {name}: {plain.get(name)} plainly, and {outcomes.get(name)}", flush=True)
    return len(differing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["piglit", "clblast", "pyopencl"])
    parser.add_argument("files", nargs="*", help="of pyopencl's tests, from its source archive")
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.once:
        suites = {"piglit": piglit, "clblast": clblast, "pyopencl": lambda: pyopencl(options.files)}
        print(json.dumps(suites[options.suite]()))
        return
    once = [sys.executable, __file__, "--once", options.suite, *options.files]
    with tempfile.TemporaryDirectory() as folder:
        (fix := Path(folder, "fix.toml")).write_text(FIX)
        whyidle = [sys.executable, "-m", "whyidle"]
        arms = {
            "recorded": [*whyidle, "run", "-o", f"{folder}/run.whyidle", "--", *once],
            "remedies": [*whyidle, "apply", str(fix), "--", *once],
        }
        plain = json.loads(subprocess.check_output(once))
        print(f"plain: {dict(Counter(plain.values()))}", flush=True)
        differences = sum(differences_from(plain, arm, words) for arm, words in arms.items())
    sys.exit(bool(differences or not plain))


if __name__ == "__main__":
    main()
