"""What recording costs OpenMM, and whether the kernel share agrees with NVML.

Each round runs every arm once, in a shuffled order and a fresh process. A ratio is the
geometric mean over rounds of the arm's time per step to the untraced run's.
"""

import argparse
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pynvml
from scipy import stats

from whyidle.recording.archive import load

WHYIDLE = [sys.executable, "-m", "whyidle"]
RECORD = [*WHYIDLE, "run", "--force", "-o", "run.whyidle"]
JOB = [sys.executable, str(Path(__file__).resolve().with_name("openmm_job.py")), "box.json"]


def run_job(folder: str, prefix: list[str], steps: int) -> dict[str, float]:
    command = [*prefix, *JOB, "--steps", str(steps)]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def interval(ratios: list[float]) -> str:
    logs = [math.log(ratio) for ratio in ratios]
    middle, half = statistics.mean(logs), stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs)
    low, ratio, high = (math.exp(middle + side * half) for side in (-1, 0, 1))
    return f"{ratio:.3f}× [{low:.3f}, {high:.3f}], {len(logs)} pairs"


def compare_speed(folder: str, options: argparse.Namespace) -> None:
    quick = {"untraced": [], "untraced again": [], "whyidle": [*RECORD, "--"]}
    slow = {"whyidle --exact": [*RECORD, "--exact", "--"]}
    if options.peer:
        slow["Intercept Layer -d"] = [options.peer, "-d"]
        slow["Intercept Layer -cdt -ccl"] = [options.peer, "-cdt", "-ccl", "--dump-dir", folder]
    times: dict[str, list[float]] = {name: [] for name in quick | slow}
    for number in range(options.rounds):
        arms = list((quick | slow if number < options.slow_rounds else quick).items())
        for name, prefix in random.sample(arms, len(arms)):
            times[name].append(run_job(folder, prefix, options.steps)["us_per_step"])
    for name, values in times.items():
        ratios = [value / base for value, base in zip(values, times["untraced"], strict=False)]
        versus = "" if name == "untraced" else interval(ratios)
        print(f"{name:26} {statistics.median(values):7.1f} µs a step  {versus}", flush=True)


def untraced_load(folder: str, steps: int) -> tuple[float, float]:
    gpu, samples = pynvml.nvmlDeviceGetHandleByIndex(0), []
    command = [*JOB, "--steps", str(steps)]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as job:
        while job.poll() is None:
            samples.append((time.monotonic(), pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu))
            time.sleep(0.1)
        loop = json.loads(job.communicate()[0])
    # NVML averages over up to a second.
    inside = [load for at, load in samples if loop["start"] + 1 < at < loop["end"]]
    return statistics.mean(inside), loop["us_per_step"]


def compare_share(folder: str, steps: int) -> None:
    nvml, step = untraced_load(folder, steps)
    recorded = run_job(folder, [*RECORD, "--"], steps)
    path = Path(folder, "run.whyidle")
    device = json.loads(subprocess.check_output([*WHYIDLE, "report", "--json", path]))["devices"][0]
    steady = device["steady_state"]
    length = steady["end_s"] - steady["start_s"]
    share, error = (100 * steady[key]["kernel"] / length for key in ("ledger_s", "ledger_error_s"))
    calls = len(load(path).calls)
    print(
        f"kernel share {share:.1f}% ± {error:.1f}, NVML untraced {nvml:.1f}%; "
        f"{path.stat().st_size / device['launches']:.1f} bytes a launch ({calls:,} calls); "
        f"{recorded['us_per_step']:.0f} µs a step against {step:.0f}; "
        f"inflation {device['event_inflation_s'] * 1e6:.1f} µs",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="the path of the Intercept Layer's cliloader")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--slow-rounds", type=int, default=4, help="for the arms that cost most")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--share-rounds", type=int, default=3)
    options = parser.parse_args()
    pynvml.nvmlInit()
    name = pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(0))
    print(f"{name}, driver {pynvml.nvmlSystemGetDriverVersion()}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        run_job(folder, [*RECORD, "--"], options.steps)  # fills every cache
        compare_speed(folder, options)
        for _ in range(options.share_rounds):
            compare_share(folder, 15000)


if __name__ == "__main__":
    main()
