"""How long whyidle takes to start, and to report on runs of growing length on the test driver."""

import argparse
import contextlib
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from overhead import interval

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import WHYIDLE, Bench, Builder

_WORKLOADS = ["launches", "mixed", "paced", "reads"]  # see reporting.c


def start_up(bench: Bench, rounds: int) -> None:
    arms = {"--help": ["--help"], "run -- true": ["run", "--force", "-o", "true", "--", "true"]}
    times: dict[str, list[float]] = {arm: [] for arm in arms}
    for _ in range(rounds + 1):
        for arm, words in arms.items():
            start = time.monotonic()
            bench.whyidle(*words)
            times[arm].append(time.monotonic() - start)
    for arm, (_, *own) in times.items():
        print(f"{arm}: {statistics.median(own):.2f} s ({min(own):.2f} to {max(own):.2f})")


def measured(bench: Bench, python: str, *words: str) -> tuple[str, float, int]:
    """What whyidle printed, when it ended, and the peak memory of all its processes together."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [python, *WHYIDLE[1:], *words],
            cwd=bench.folder,
            env=bench.env,
            stdout=output,
            stderr=subprocess.DEVNULL,
        )
        whyidle, peak = psutil.Process(process.pid), 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with contextlib.suppress(psutil.Error):
                family = [whyidle, *whyidle.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.05)
        end, (_, status, usage) = time.time(), ended
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode == 0, words
        output.seek(0)
        # The system knows the largest one's peak, which samples may miss.
        return output.read(), end, max(peak, usage.ru_maxrss * 1024)


def report_on(bench: Bench, workload: str, commands: int, rounds: int, pythons: list[str]) -> None:
    """The shell stamps the program's end."""
    source = Path(__file__).with_name("reporting.c")
    program = bench.builder.compile("reporting", source, "-lOpenCL", "-pthread")
    run = ["run", "--force", "-o", "long", "--", "sh", "-c"]
    run.append(f"{program} {workload} {commands}; date +%s.%N")
    results = {arm: {python: [] for python in pythons} for arm in ("run", "report")}
    for _ in range(rounds):
        for python in random.sample(pythons, len(pythons)):
            stamp, end, peak = measured(bench, python, *run)
            results["run"][python].append((end - float(stamp), peak))
            start = time.time()
            _, end, peak = measured(bench, python, "report", "long")
            results["report"][python].append((end - start, peak))
    for arm, by_python in results.items():
        print(f"{workload}, {commands:,} commands, {arm}, at a load of {os.getloadavg()[0]:.1f}:")
        for python, own in by_python.items():
            times, peaks = zip(*own, strict=True)
            print(
                f"  {'this' if python == pythons[0] else 'other'} whyidle: "
                f"{statistics.median(times):.1f} s ({min(times):.1f} to {max(times):.1f}), "
                f"in {max(peaks) / 1e9:.2f} GB",
                flush=True,
            )
        if len(pythons) > 1:
            pairs = zip(*by_python.values(), strict=True)
            print(f"  this against other: {interval([a[0] / b[0] for a, b in pairs], 2)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--long-rounds", type=int, default=3)
    parser.add_argument("--commands", type=int, nargs="*", default=[10**6, 10**7])
    parser.add_argument("--workloads", nargs="*", default=_WORKLOADS[:2], choices=_WORKLOADS)
    parser.add_argument("--against", help="a Python with another whyidle, to take turns with")
    options = parser.parse_args()
    pythons = [WHYIDLE[0], *filter(None, [options.against])]
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(Path(name), Builder(Path(name))).use("test")
        start_up(bench, options.rounds)
        for workload, commands in itertools.product(options.workloads, options.commands):
            report_on(bench, workload, commands, options.long_rounds, pythons)


if __name__ == "__main__":
    main()
