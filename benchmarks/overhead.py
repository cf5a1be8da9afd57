"""What recording costs real programs on a GPU, beside other tracers.

A group has one process for each arm. They take short turns on the same cores, in a shuffled order,
so that they meet the same noise. A group gives one sample of each ratio, and the result is the
geometric mean over groups with its 95% interval.

The recorder saves up for sampling between its turns. An OpenCL job spends most of that in a turn's
first, untimed steps. CUDA's windows outlast a short turn, so the arms of `pytorch`, which leave the
GPU nearly idle, run at once instead and swap cores. The other CUDA jobs would slow each other, so
they take turns. Windows come by the clock, so those get more than their share, and read high.
"""

import argparse
import contextlib
import math
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from worker import Worker

from whyidle.experiments.statistics import t_quantile
from whyidle.ledger.analysis import Analysis
from whyidle.machine.cupti import installed_cuptis
from whyidle.recording import archive

HERE = Path(__file__).resolve().parent
RECORD = [sys.executable, "-m", "whyidle", "run", "-o", "{name}.whyidle"]
DORMANT = [sys.executable, "-m", "whyidle", "run", "--dormant"]
WITH_VARIABLES = 'eval "$("$0" -m whyidle env --folder {name})" && exec "$@"'
UNATTENDED = ["sh", "-c", WITH_VARIABLES, sys.executable]
PAIRS = [
    ("whyidle", "CUPTI kept"),
    ("whyidle", "CUPTI has left"),
    ("whyidle", "recorder alone"),
    ("whyidle", "other whyidle"),
    ("torch.profiler", "whyidle"),
    ("nsys", "whyidle"),
    ("peer -d", "whyidle --exact"),
    ("peer timeline", "whyidle --exact"),
]
MAX_WORKERS = 32  # alive at once. Each of llama.cpp's holds over 1 GB of the GPU
Arms = dict[str, list[str]]
Times = dict[str, float]  # of a step, by arm


@dataclass
class Job:
    name: str
    warm_up: int  # steps that spend the recorder's savings
    turn: tuple[int, int]  # steps that warm the caches, and steps that are timed
    cores: int = 1  # for its main thread and those that it starts; with 0 it is not pinned
    all_at_once: bool = False
    is_cuda: bool = False
    has_graph: bool = False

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
    Job("pytorch", 200, (4, 100), all_at_once=True, is_cuda=True),
    Job("graph", 600, (20, 200), is_cuda=True, has_graph=True),
    Job("decode", 200, (10, 100), is_cuda=True, has_graph=True),
    Job("generate", 5, (1, 2), is_cuda=True),
    Job("resnet", 20, (2, 8), is_cuda=True),
]


def arms_of(job: Job, folder: Path, peer: str | None, has_floors: bool) -> tuple[Arms, Arms]:
    """The cheap arms, which need many samples, and the costly ones."""
    plain = job.command(folder)
    cheap = {"plain": plain, "whyidle": [*RECORD, "--", *plain]}
    costly = {"plain": plain, "whyidle --exact": [*RECORD, "--exact", "--", *plain]}
    if job.is_cuda and not job.has_graph and has_floors:
        flags = ["-std=gnu11", "-shared", "-fPIC", f'-DCUPTI="{installed_cuptis()[0]}"']
        subprocess.run(
            ["gcc", *flags, HERE / "cupti_attach.c", "-o", folder / "attach"], check=True
        )
        attached = ["env", f"CUDA_INJECTION64_PATH={folder}/attach", *plain]
        cheap["CUPTI has left"] = [*attached, "--trace-once"]
        cheap["CUPTI kept"] = ["env", "WHYIDLE_KEEP_CUPTI=1", *cheap["whyidle"]]
    if job.is_cuda:
        costly["whyidle"] = cheap["whyidle"]
        costly["torch.profiler"] = [*plain, "--with-profiler"]
        costly |= {"nsys": [peer, "profile", "-t", "cuda", "-o", "{name}", *plain]} if peer else {}
    elif peer:
        costly["peer -d"] = [peer, "-d", *plain]
        costly["peer timeline"] = [peer, "-cdt", "-ccl", "--dump-dir", "{name}", *plain]
    return cheap, costly


def start(command: list[str], folder: Path, stack: contextlib.ExitStack) -> Worker:
    words = [word.replace("{name}", uuid.uuid4().hex) for word in command]
    return stack.enter_context(contextlib.closing(Worker(words, folder)))


def ask_all(workers: Collection[Worker], *counts: int) -> list[float]:
    for worker in workers:
        worker.ask(*counts)
    return [worker.answer() for worker in workers]


def rounds_in_turn(job: Job, group: dict[str, Worker], seconds: float) -> Iterator[Times]:
    cores = sorted(os.sched_getaffinity(0))
    if 0 < job.cores < len(cores) - 1:
        chosen = random.sample(cores, job.cores + 1)
        for worker in group.values():
            worker.pin(chosen)
    for worker in group.values():
        ask_all([worker], job.warm_up)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        order = random.sample(list(group), len(group))
        yield {arm: ask_all([group[arm]], *job.turn)[0] for arm in order}


def rounds_at_once(job: Job, group: dict[str, Worker], seconds: float) -> Iterator[Times]:
    cores, each = sorted(os.sched_getaffinity(0)), job.cores + 2
    if len(cores) < each * len(group):
        raise SystemExit(f"{job.name} needs {each * len(group)} cores")
    ask_all(group.values(), job.warm_up)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        free = random.sample(cores, len(cores))
        for worker in group.values():
            worker.pin([free.pop() for _ in range(each - 1)], tracers_core=free.pop())
        yield dict(zip(group, ask_all(group.values(), *job.turn), strict=True))


def measure(job: Job, group: dict[str, Worker], seconds: float) -> Times:
    rounds = list((rounds_at_once if job.all_at_once else rounds_in_turn)(job, group, seconds))
    return {arm: statistics.geometric_mean(each[arm] for each in rounds) for arm in group}


def sample(
    job: Job, arms: Arms, folder: Path, count: int, seconds: float
) -> Iterator[tuple[Times, dict[str, int]]]:
    """Each group's times, and its arms' resident bytes."""
    at_once = max(MAX_WORKERS // len(arms), 1)
    for left in range(count, 0, -at_once):
        with contextlib.ExitStack() as stack:
            groups = [
                {arm: start(arms[arm], folder, stack) for arm in arms}
                for _ in range(min(left, at_once))
            ]
            workers = [worker for group in groups for worker in group.values()]
            ask_all(workers, 1, 1)  # together, since PyTorch takes seconds to start
            for group in groups:
                times = measure(job, group, seconds)
                print("   ", *(f"{step * 1e6:.2f}" for step in times.values()), file=sys.stderr)
                yield times, {arm: worker.resident_bytes() for arm, worker in group.items()}


def compare(job: Job, arms: Arms, folder: Path, count: int, seconds: float) -> None:
    samples, sizes = zip(*sample(job, arms, folder, count, seconds), strict=True)
    print(f"  plain: {statistics.median(each['plain'] for each in samples) * 1e6:.2f} µs a step")
    for arm, base in [(arm, "plain") for arm in arms if arm != "plain"] + PAIRS:
        if arm in arms and base in arms:
            more = statistics.median(each[arm] - each[base] for each in sizes)
            ratio = interval([each[arm] / each[base] for each in samples])
            print(f"  {arm} against {base}: {ratio}, {more / 1e6:+.1f} MB")


def record_once(job: Job, folder: Path, recorded: list[str], keep: Path | None) -> None:
    """Prints what the report says of its own cost. It also fills every cache."""
    with contextlib.ExitStack() as stack:
        worker = start(recorded, folder, stack)
        worker.ask(10 * job.warm_up)
        worker.answer()
        worker.finish()
    (path,) = folder.glob("*.whyidle")
    analysis = Analysis(archive.load(path))
    size, stated = path.stat().st_size / analysis.main.launch_count, analysis.step_slowdown
    print(f"{job.name}: {size:.1f} bytes a launch, and it states {stated or math.nan:.3f}×")
    if keep:
        shutil.copy(path, keep / f"{job.name}.whyidle")


def margin(values: list[float]) -> float:
    """Half the width of their mean's 95% interval."""
    return t_quantile(len(values) - 1, 0.95) * statistics.stdev(values) / len(values) ** 0.5


def interval(ratios: list[float], digits: int = 3) -> str:
    if len(ratios) == 1:
        return f"{ratios[0]:.3f}× (one sample)"
    logs = [math.log(ratio) for ratio in ratios]
    half = margin(logs)
    low, ratio, high = (math.exp(statistics.mean(logs) + side * half) for side in (-1, 0, 1))
    return f"{ratio:.{digits}f}× ({low:.{digits}f} to {high:.{digits}f}; {len(logs)} samples)"


def main() -> None:
    names = [job.name for job in JOBS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=names)
    parser.add_argument(
        "--peer", help="the path of the Intercept Layer's cliloader, or for CUDA of nsys"
    )
    parser.add_argument("--groups", type=int, default=10)
    parser.add_argument("--costly-groups", type=int, default=4, help="with --exact and the peers")
    parser.add_argument("--seconds", type=float, default=5, help="for each group")
    parser.add_argument("--alone", action="store_true", help="add the recorder with no samplers")
    parser.add_argument(
        "--floors",
        action="store_true",
        help="add CUPTI with no recorder, and whyidle with CUPTI kept",
    )
    parser.add_argument("--keep", type=Path, help="a folder for each job's first recording")
    parser.add_argument("--dormant", action="store_true", help="add one that is never woken")
    parser.add_argument("--control", action="store_true", help="add a second plain arm")
    parser.add_argument("--against", help="a Python with another whyidle, as the only other arm")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for job in (job for job in JOBS if job.name in options.jobs):
        with tempfile.TemporaryDirectory() as name:
            os.environ["TMPDIR"] = name  # for the spools of the workers, which are killed
            os.environ["PYTHONHASHSEED"] = "0"
            folder = Path(name)
            cheap, costly = arms_of(job, folder, options.peer, options.floors)
            if options.against:
                cheap = {arm: cheap[arm] for arm in ("plain", "whyidle")}
                cheap["other whyidle"] = [options.against, *cheap["whyidle"][1:]]
            cheap |= {"plain again": cheap["plain"]} if options.control else {}
            cheap |= {"recorder alone": [*UNATTENDED, *cheap["plain"]]} if options.alone else {}
            cheap |= {"dormant": [*DORMANT, "--", *cheap["plain"]]} if options.dormant else {}
            record_once(job, folder, cheap["whyidle"], options.keep)
            for arms, count in ((cheap, options.groups), (costly, options.costly_groups)):
                if count:
                    compare(job, arms, folder, count, options.seconds)


if __name__ == "__main__":
    main()
