"""Whether OpenMM's kernel share agrees with the load that NVML reads in an untraced run."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pynvml

WHYIDLE = [sys.executable, "-m", "whyidle"]
JOB = [sys.executable, str(Path(__file__).resolve().with_name("openmm_job.py")), "box.json"]


def run_recorded(folder: str, steps: int) -> dict[str, float]:
    command = [*WHYIDLE, "run", "--force", "-o", "run.whyidle", "--", *JOB, "--steps", str(steps)]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return json.loads(output)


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
    recorded = run_recorded(folder, steps)
    path = Path(folder, "run.whyidle")
    device = json.loads(subprocess.check_output([*WHYIDLE, "report", "--json", path]))["devices"][0]
    steady = device["steady_state"]
    length = steady["end_s"] - steady["start_s"]
    share, error = (100 * steady[key]["kernel"] / length for key in ("ledger_s", "ledger_error_s"))
    print(
        f"kernel share {share:.1f}% ± {error:.1f}, NVML untraced {nvml:.1f}%; "
        f"{recorded['us_per_step']:.0f} µs a step against {step:.0f}; "
        f"inflation {device['event_inflation_s'] * 1e6:.1f} µs",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=15000)
    options = parser.parse_args()
    pynvml.nvmlInit()
    with tempfile.TemporaryDirectory() as folder:
        run_recorded(folder, 1)  # fills every cache
        for _ in range(options.rounds):
            compare_share(folder, options.steps)


if __name__ == "__main__":
    main()
