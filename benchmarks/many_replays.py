"""Whether a CUDA graph's kernels keep their count and their times over a million replays."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

WHYIDLE = [sys.executable, "-m", "whyidle"]


def replay(replays: int, tiny: int, with_profiler: bool) -> None:
    """Prints the loop's length, or the mean time of each kernel by torch.profiler."""
    import torch

    large, small = (torch.ones(size, device="cuda") for size in (1 << 24, 64))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        large.cos_()
        for _ in range(tiny):
            small.sin_()

    def loop() -> float:
        stream, start = torch.cuda.current_stream(), time.monotonic()
        for _ in range(replays):
            graph.replay(), stream.synchronize()
        return time.monotonic() - start

    if not with_profiler:
        print(loop())
        return
    with torch.profiler.profile() as profile:
        loop()
    times = defaultdict(list)
    for event in profile.events():
        for word in ("cos", "sin"):
            if f"{word}_kernel" in event.name:
                times[word].append(event.device_time)
    print(json.dumps({word: statistics.mean(each) for word, each in times.items()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replays", type=int, default=10**6)
    parser.add_argument("--tiny", type=int, default=49, help="tiny kernels, after one large one")
    parser.add_argument("--keep", type=Path, help="where to save the recording")
    parser.add_argument("--job", choices=["plain", "profiled"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        replay(options.replays, options.tiny, options.job == "profiled")
        return
    job = [sys.executable, __file__, "--tiny", str(options.tiny), "--job"]
    profiled = json.loads(subprocess.check_output([*job, "profiled", "--replays", "1000"]))
    print(f"torch.profiler, 1,000 replays: {profiled} µs")
    with tempfile.TemporaryDirectory() as folder:
        path = options.keep or Path(folder, "run.whyidle")
        job += ["plain", "--replays", str(options.replays)]
        loop = float(subprocess.check_output([*WHYIDLE, "run", "-o", path, "--", *job]))
        print(f"{options.replays:,} replays took {loop:.1f} s; {path.stat().st_size / 1e6:.1f} MB")
        report = [*WHYIDLE, "report", "--json", path]
        whole = json.loads(subprocess.check_output(report))
        end = whole["devices"][0]["steady_state"]["end_s"]
        last = json.loads(subprocess.check_output([*report, "--from", f"{end - loop / 10:.3f}"]))
    for part, (device,) in (("whole run", whole["devices"]), ("last tenth", last["devices"])):
        print(f"{part}: {device['launches']:,} launches, exact: {device['launches_exact']}")
        for kernel in device["kernels"]:
            mean = kernel["total_s"] / kernel["launches"] * 1e6
            print(f"  {kernel['launches']:>11,} of {mean:7.2f} µs  {kernel['name'][:70]}")


if __name__ == "__main__":
    main()
