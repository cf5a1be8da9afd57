"""The recorder's own time for a launch, its memory, and the size of what is saved. Needs no GPU.

Each round runs every arm once, plain and recorded, in a shuffled order and a fresh process. Time is
the launching threads' CPU time, over a driver that does nothing. It includes copying full chunks
out, and the few launches that are timed.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from cuda_support import HEADERS, simulator, use_cuda
from support import TESTS, Bench, Builder, launches, report_on

from whyidle.capture.injection import recording_environment

SOURCE = Path(__file__).with_suffix(".c")


def measure(bench: Bench, job: list[object], is_recorded: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as spool:
        recording = recording_environment(str(job[0]), Path(spool), exact=False, base=bench.env)
        result = bench.plain(*job, env=recording if is_recorded else bench.env, check=True)
        if any(Path(spool).glob("*.stopped")):
            sys.exit("the recorder stopped early: ask for fewer launches")
    return json.loads(result.stdout)


def added(bench: Bench, jobs: dict[str, list[object]], rounds: int) -> dict[str, dict[str, list]]:
    """What recording adds to each figure of each job, round by round."""
    differences = {name: defaultdict(list) for name in jobs}
    arms = [(name, is_recorded) for name in jobs for is_recorded in (False, True)]
    for _ in range(rounds):
        random.shuffle(arms)
        results = {(name, way): measure(bench, jobs[name], way) for name, way in arms}
        for name in jobs:
            for figure, plain in results[name, False].items():
                differences[name][figure].append(results[name, True][figure] - plain)
    return differences


def spread(values: list[float], unit: str) -> str:
    low, middle, high = statistics.quantiles(values, method="inclusive")
    return f"{middle:.1f} {unit} [{low:.1f}, {high:.1f}], at most {max(values):.1f}"


def megabytes(sizes: list[float]) -> str:
    return spread([size / 1e6 for size in sizes], "MB")


def show_size(title: str, path: Path) -> None:
    count = launches(report_on(path))
    print(f"{title}  {path.stat().st_size / count:.1f} bytes a launch, of {count:,}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--launches", type=int, default=4_000_000, help="of all threads together")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        builder = Builder(Path(name))
        bench = Bench(Path(name), builder).use("test", does_nothing=1)
        use_cuda(bench)
        driver = simulator(builder) / "libcuda.so.1"
        opencl = builder.compile("on-opencl", SOURCE, "-lOpenCL")
        cuda = builder.compile("on-cuda", SOURCE, "-DWITH_CUDA", "-isystem", HEADERS, driver)

        print("Added by recording: the median of the rounds [quartiles]")
        jobs = {f"OpenCL, threads: {n}": [opencl, n, options.launches // n] for n in (1, 2, 8, 64)}
        for title, more in added(bench, jobs, options.rounds).items():
            print(f"{title}  {spread(more['ns'], 'ns')}; {megabytes(more['bytes'])}", flush=True)
        # The simulator's launches take microseconds, and its time says nothing of CUPTI's.
        jobs = {f"CUDA, threads: {n}": [cuda, n, 160_000 // n] for n in (1, 8)}
        for title, more in added(bench, jobs, 3).items():
            print(f"{title}  {megabytes(more['bytes'])}", flush=True)

        print("Saved")
        bench.use("test", does_nothing=0)
        show_size("OpenCL, the test driver", bench.run(opencl, 1, 500_000).path)
        show_size("CUDA, the simulator", bench.run(cuda, 1, 500_000).path)
    # A bare loop packs better than a real program does.
    for program in ("openmm", "hashcat", "torch-eager"):
        show_size(f"{program}, on a GPU", TESTS / "recordings" / f"{program}.whyidle")


if __name__ == "__main__":
    main()
