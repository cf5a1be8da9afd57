"""What `tune` finds on a GPU, and what `apply` keeps of it.

Every ratio comes from shuffled, interleaved rounds, and has its 95% interval.
"""

import argparse
import random
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from kernel_share import JOB, WHYIDLE
from overhead import interval

ARRAY_LOOP = [sys.executable, str(Path(__file__).resolve().parents[1] / "tests/real/array_loop.py")]
LABELS = [sys.executable, "-m", "whyidle.demos.labels"]
APPLY = [*WHYIDLE, "apply", "fix.toml", "--"]


def whyidle(folder: Path, *words: str) -> None:
    subprocess.run([*WHYIDLE, *words], cwd=folder, check=True)


def tune(folder: Path, options: argparse.Namespace, metric: list[str], command: list[str]) -> None:
    flags = ["--yes", "--copies", "1", "--budget", options.budget]
    whyidle(folder, "tune", *flags, "--metric", *metric, "--", *command)


def compare(folder: Path, options: argparse.Namespace, metric: str, *arms: list[str]) -> None:
    flags = ["--runs", str(options.rounds), "--budget", "1s"]  # no time for recorded runs
    whyidle(folder, "compare", *flags, "--metric", metric, *map(shlex.join, arms))


def array_loop(folder: Path, options: argparse.Namespace) -> None:
    loop, metric = [*ARRAY_LOOP, "2000", "20"], r"([\d.]+) us per step"
    tune(folder, options, [metric], loop)
    compare(folder, options, metric, [*loop, "pool"], [*APPLY, *loop], loop)


def labels(folder: Path, options: argparse.Namespace) -> None:
    metric = [r"(\d+) labels/s", "--higher-is-better"]
    tune(folder, options, metric, [*LABELS, "--labels", "500000"])


def rate_and_cpu(folder: Path, command: list[str]) -> tuple[float, float]:
    """The share of a core is that of the last second but one half, which is past start-up."""
    samples = []
    with psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as job:
        while job.status() != psutil.STATUS_ZOMBIE:
            samples.append((time.monotonic(), time.clock_gettime(~job.pid << 3 | 2)))
            time.sleep(0.02)
        rate = float(re.findall(r"(\d+) labels/s", job.stdout.read())[0])
    first, *_, last = (each for each in samples if 0.5 < samples[-1][0] - each[0] < 1.5)
    return rate, (last[1] - first[1]) / (last[0] - first[0])


def spinning_wait(folder: Path, options: argparse.Namespace) -> None:
    (folder / "fix.toml").write_text('remedy = [{ name = "sleeping-waits" }]')
    command = [*LABELS, "--cured", "--seconds", "1.6"]
    arms = {"spinning": command, "sleeping": [*APPLY, *command]}
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in arms}
    for _ in range(options.rounds):
        for name in random.sample(list(arms), len(arms)):
            runs[name].append(rate_and_cpu(folder, arms[name]))
    for name, own in runs.items():
        shares = [share for _, share in own]
        spread = f"{min(shares):.1%} to {max(shares):.1%}"
        print(f"{name}: {statistics.median(shares):.1%} of a core ({spread})")
    print("speed:", interval([b[0] / a[0] for a, b in zip(*runs.values(), strict=True)]))


def openmm(folder: Path, options: argparse.Namespace) -> None:
    subprocess.run([*JOB, "--steps", "1"], cwd=folder, capture_output=True, check=True)
    tune(folder, options, [r'us_per_step": ([\d.]+)'], JOB)


def idle_apply(folder: Path, options: argparse.Namespace) -> None:
    """The file names a device, so the library is loaded and has no remedy to apply."""
    (folder / "fix.toml").write_text('proven = { device = "another", driver = "0" }')
    compare(folder, options, r'us_per_step": ([\d.]+)', JOB, [*APPLY, *JOB])


def main() -> None:
    parts = {
        each.__name__: each for each in (array_loop, labels, spinning_wait, openmm, idle_apply)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--budget", default="3m", help="for each tuning")
    options = parser.parse_args()
    for name in options.parts:
        print(f"\n== {name}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), options)


if __name__ == "__main__":
    main()
