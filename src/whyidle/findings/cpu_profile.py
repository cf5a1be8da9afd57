"""The functions that the CPU ran while a device idled."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from whyidle.findings.places import describe
from whyidle.ledger.intervals import union
from whyidle.ledger.segments import Segments
from whyidle.recording.manifest import Frame
from whyidle.recording.tables import Floats, Ints, Recording

_FEWEST_SAMPLES = 10
_INTERPRETER = re.compile(r"(lib)?python[\d.]*(\.so.*)?$")
INTERPRETER = Frame("python", "bytecode")


@dataclass
class CpuFunction:
    frame: Frame
    share: float


def top_functions(recording: Recording, start: Ints, end: Ints, most: int = 5) -> list[CpuFunction]:
    inside = union(start, end).holds(recording.column("cpu_samples", "time"))
    if inside.sum() < _FEWEST_SAMPLES:
        return []
    frames, weights = (
        recording.column("cpu_samples", name)[inside] for name in ("frame", "weight")
    )
    by_frame = np.bincount(frames, weights)
    tally: dict[Frame, int] = {}
    for index in np.flatnonzero(by_frame).tolist():
        frame = recording.manifest.frames[index]
        frame = INTERPRETER if _INTERPRETER.match(PurePosixPath(frame.module).name) else frame
        tally[frame] = tally.get(frame, 0) + int(by_frame[index])
    ranked = sorted(tally.items(), key=lambda item: -item[1])[:most]
    return [CpuFunction(frame, time / by_frame.sum()) for frame, time in ranked]


def functions_during(recording: Recording, segments: Segments) -> list[CpuFunction]:
    return top_functions(recording, segments.start, segments.end)


def cpu_sentence(recording: Recording, functions: list[CpuFunction]) -> str:
    """With its leading space, or empty."""
    if refusal := recording.manifest.cpu_sampling_refused:
        return f" The CPU was not sampled: {refusal}."
    named = [f"{describe(f.frame)} ({f.share:.0%})" for f in functions[:3] if f.share >= 0.05]
    return f" The CPU ran {', '.join(named)}." if named else ""


def used_during(recording: Recording, counter: str, segments: Segments) -> Floats:
    """The rise of one of the whole program's usage counters over each segment."""
    times, values = (recording.column("usage", name) for name in ("time", counter))
    if not len(times):
        return np.zeros(len(segments.start))
    return np.interp(segments.end, times, values) - np.interp(segments.start, times, values)
