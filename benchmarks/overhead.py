"""What recording costs real programs on a GPU, beside other tracers.

A group has one process for each arm. They take short turns on the same cores, in a shuffled order,
so that they meet the same noise. A group gives one sample of each ratio, and the result is the
geometric mean over groups with its 95% interval. The recorder's budget for sampling goes on growing
between its turns, so it samples more here than it would in a run of its own.
"""

import argparse
import contextlib
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from scipy import stats
from worker import Worker

import whyidle
from whyidle.machine.cupti import installed_cuptis

HERE = Path(__file__).resolve().parent
RECORD = [sys.executable, "-m", "whyidle", "run", "-o", "{name}.whyidle"]
WITH_VARIABLES = 'eval "$("$0" -m whyidle env --folder {name})" && exec "$@"'
UNATTENDED = ["sh", "-c", WITH_VARIABLES, sys.executable]
ATTACH_ONLY = """
#include <dlfcn.h>
static void ignore(void) {}
int InitializeInjection(void) {
    void *handle;
    int (*subscribe)(void **, void *, void *) = dlsym(dlopen(CUPTI, RTLD_NOW), "cuptiSubscribe");
    if (subscribe(&handle, ignore, 0))
        __builtin_trap();
    return 1;
}
"""
PAIRS = [
    ("whyidle", "CUPTI attached"),
    ("whyidle", "recorder alone"),
    ("torch.profiler", "whyidle"),
    ("peer -d", "whyidle --exact"),
    ("peer timeline", "whyidle --exact"),
]
Arms = dict[str, list[str]]


@dataclass
class Job:
    name: str
    warm_up: int  # steps that spend the recorder's savings
    turn: tuple[int, int]  # steps that warm the caches, and steps that are timed
    cores: int = 1  # for its main thread and those that it starts; with 0 it is not pinned

    def command(self, folder: Path) -> list[str]:
        if self.name != "empty":
            return [sys.executable, str(HERE / "jobs.py"), self.name]
        source, program = HERE / "empty_kernels.c", folder / "empty"
        subprocess.run(["gcc", "-O1", source, "-o", program, "-l:libOpenCL.so.1"], check=True)
        return [str(program)]


JOBS = [
    Job("openmm", 300, (20, 100)),
    Job("llama", 50, (1, 4), cores=4),
    Job("hashcat", 100, (20, 150), cores=0),
    Job("empty", 3000, (500, 3000)),
    Job("pytorch", 200, (4, 16)),
]


def arms_of(job: Job, folder: Path, peer: str | None) -> tuple[Arms, Arms]:
    """The cheap arms, which need many samples, and the costly ones."""
    plain = job.command(folder)
    cheap = {"plain": plain, "whyidle": [*RECORD, "--", *plain]}
    costly = {"plain": plain, "whyidle --exact": [*RECORD, "--exact", "--", *plain]}
    if job.name == "pytorch":
        compiler = ["gcc", "-shared", "-fPIC", f'-DCUPTI="{installed_cuptis()[0]}"', "-xc", "-"]
        subprocess.run([*compiler, "-o", folder / "attach"], input=ATTACH_ONLY.encode(), check=True)
        cheap["CUPTI attached"] = ["env", f"CUDA_INJECTION64_PATH={folder}/attach", *plain]
        costly["whyidle"] = cheap["whyidle"]
        costly["torch.profiler"] = [*plain, "--with-profiler"]
    elif peer:
        costly["peer -d"] = [peer, "-d", *plain]
        costly["peer timeline"] = [peer, "-cdt", "-ccl", "--dump-dir", "{name}", *plain]
    return cheap, costly


def start(command: list[str], folder: Path, stack: contextlib.ExitStack) -> Worker:
    words = [word.replace("{name}", uuid.uuid4().hex) for word in command]
    return stack.enter_context(contextlib.closing(Worker(words, folder)))


def take_turns(job: Job, group: dict[str, Worker], seconds: float) -> dict[str, float]:
    cores = sorted(os.sched_getaffinity(0))
    if 0 < job.cores < len(cores) - 1:
        chosen = random.sample(cores, job.cores + 1)
        for worker in group.values():
            worker.pin(chosen)
    for worker in group.values():
        worker.ask(job.warm_up)
        worker.answer()
    times, end = defaultdict(list), time.monotonic() + seconds
    while time.monotonic() < end:
        for arm in random.sample(list(group), len(group)):
            group[arm].ask(*job.turn)
            times[arm].append(group[arm].answer())
    return {arm: statistics.geometric_mean(times[arm]) for arm in group}


def compare(job: Job, arms: Arms, folder: Path, count: int, seconds: float) -> None:
    with contextlib.ExitStack() as stack:
        groups = [{arm: start(arms[arm], folder, stack) for arm in arms} for _ in range(count)]
        workers = [worker for group in groups for worker in group.values()]
        for worker in workers:  # side by side, since PyTorch takes seconds to start
            worker.ask(1, 1)
        for worker in workers:
            worker.answer()
        samples, sizes = [], []
        for group in groups:
            samples.append(take_turns(job, group, seconds))
            sizes.append({arm: worker.resident_bytes() for arm, worker in group.items()})
            print("   ", *(f"{step * 1e6:.2f}" for step in samples[-1].values()), file=sys.stderr)
    print(f"  plain: {statistics.median(each['plain'] for each in samples) * 1e6:.2f} µs a step")
    for arm, base in [(arm, "plain") for arm in arms if arm != "plain"] + PAIRS:
        if arm in arms and base in arms:
            more = statistics.median(each[arm] - each[base] for each in sizes)
            ratio = interval([each[arm] / each[base] for each in samples])
            print(f"  {arm} against {base}: {ratio}, {more / 1e6:+.1f} MB")


def bytes_a_launch(job: Job, folder: Path, recorded: list[str]) -> float:
    """Also fills every cache."""
    with contextlib.ExitStack() as stack:
        worker = start(recorded, folder, stack)
        worker.ask(10 * job.warm_up)
        worker.answer()
        worker.finish()
    (path,) = folder.glob("*.whyidle")
    return path.stat().st_size / whyidle.load(path).report["devices"][0]["launches"]


def interval(ratios: list[float]) -> str:
    logs = [math.log(ratio) for ratio in ratios]
    half = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs) if len(logs) > 1 else math.inf
    low, ratio, high = (math.exp(statistics.mean(logs) + side * half) for side in (-1, 0, 1))
    return f"{ratio:.3f}× ({low:.3f} to {high:.3f}; {len(logs)} samples)"


def main() -> None:
    names = [job.name for job in JOBS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=names)
    parser.add_argument("--peer", help="the path of the Intercept Layer's cliloader")
    parser.add_argument("--groups", type=int, default=10)
    parser.add_argument("--costly-groups", type=int, default=4, help="with --exact and the peers")
    parser.add_argument("--seconds", type=float, default=5, help="for each group")
    parser.add_argument("--alone", action="store_true", help="add the recorder with no samplers")
    parser.add_argument("--control", action="store_true", help="add a second plain arm")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for job in (job for job in JOBS if job.name in options.jobs):
        with tempfile.TemporaryDirectory() as name:
            os.environ["TMPDIR"] = name  # for the spools of the workers, which are killed
            os.environ["PYTHONHASHSEED"] = "0"
            folder = Path(name)
            cheap, costly = arms_of(job, folder, options.peer)
            cheap |= {"plain again": cheap["plain"]} if options.control else {}
            cheap |= {"recorder alone": [*UNATTENDED, *cheap["plain"]]} if options.alone else {}
            print(f"{job.name}: {bytes_a_launch(job, folder, cheap['whyidle']):.1f} bytes a launch")
            for arms, count in ((cheap, options.groups), (costly, options.costly_groups)):
                if count:
                    compare(job, arms, folder, count, options.seconds)


if __name__ == "__main__":
    main()
