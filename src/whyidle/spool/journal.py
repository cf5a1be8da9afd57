"""Reads the journals that the recorder writes, one for each process image."""

import bisect
import errno
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from whyidle.errors import UserError
from whyidle.protocol import SPOOL_VERSION
from whyidle.recording.manifest import Opening, Platform, Process
from whyidle.spool.entries import Entry, entry_in

MISSING = "some of its records are missing"
CUDA_HOOK = "CUDA_INJECTION64_PATH"
_STEM = "[0-9]{1,9}-[0-9]{1,18}"
_STOP = re.compile(rf"({_STEM})\.([0-9]{{1,18}})\.([0-9]{{1,4}})\.stopped")
# Entry types that a forked child inherits.
_INHERITED = (
    *("libraries", "environment", "functions", "driver", "platform"),
    *("devices_listed", "device", "queue", "kernel", "shape", "site", "cuda", "layer", "region"),
    *("resources", "kernel_code"),
)


@dataclass
class Journal:
    path: Path
    entries: defaultdict[str, list[Entry]] = field(default_factory=lambda: defaultdict(list))
    spans: list[tuple[int, int, str]] = field(default_factory=list)
    is_cut: bool = False  # in the middle of a line
    stop: tuple[int, int] | None = None  # time and errno

    @property
    def pid(self) -> int:
        return int(self.path.stem.split("-")[0])

    @property
    def start(self) -> int:
        return int(self.path.stem.split("-")[1])

    @property
    def header(self) -> Entry:
        return next(iter(self.entries["process"]), {})

    @property
    def operations(self) -> dict[int, tuple[str, str]]:
        """Each code's function and kind. A forked child's own entries replace inherited ones."""
        return {op: (name, kind) for e in self.entries["functions"] for op, name, kind in e["ops"]}

    @property
    def last_time(self) -> int:
        return max([self.start, *(e["time"] for kind in self.entries.values() for e in kind)])

    def library_at(self, address: int) -> tuple[str, int]:
        """The library's path and the offset from where it was loaded."""
        index = bisect.bisect_right(self.spans, address, key=lambda span: span[0]) - 1
        if index >= 0 and address < self.spans[index][1]:
            return self.spans[index][2], address - self.spans[index][0]
        return "", address


def read_journals(folder: Path) -> list[Journal]:
    """All journals, in order of start."""
    names = [path.name for path in folder.glob("*.*")] + _noted_stops(folder)
    stems = {match[1] for name in names if (match := re.match(rf"({_STEM})\.", name))}
    journals = sorted((_read(folder / f"{stem}.journal") for stem in stems), key=lambda j: j.start)
    by_name = {journal.path.stem: journal for journal in journals}
    for match in filter(None, map(_STOP.fullmatch, names)):
        by_name[match[1]].stop = int(match[2]), int(match[3])
    for journal in journals:
        parent = by_name.get(journal.header.get("forked_from", ""))
        if parent and parent.start < journal.start:
            for kind in _INHERITED:
                earlier = [entry for entry in parent.entries[kind] if entry["time"] < journal.start]
                journal.entries[kind][:0] = earlier
        journal.spans = sorted(_spans(journal), key=lambda span: span[0])
    return journals


def _noted_stops(folder: Path) -> list[str]:
    """Stop markers whose files could not be created. See `stop_notes` in native/core/spool.c."""
    path = folder / "all.stops"
    notes = path.read_bytes()[8:4096] if path.exists() else b""
    return [os.fsdecode(name) for name in notes.split(b"\0") if name]


def _read(path: Path) -> Journal:
    journal = Journal(path)
    text = os.fsdecode(path.read_bytes()) if path.exists() else ""
    journal.is_cut = not text.endswith("\n") and bool(text)
    for line in text.split("\n"):
        if entry := entry_in(line):
            journal.entries[entry["type"]].append(entry)
    if journal.header.get("version", SPOOL_VERSION) != SPOOL_VERSION:
        raise UserError(f"{path} was written by another version of the recorder")
    return journal


def _spans(journal: Journal) -> list[tuple[int, int, str]]:
    exe, cwd = journal.header.get("exe", ""), journal.header.get("cwd", "")
    return [
        (start, end, Path(cwd, path).as_posix() if "/" in path else path or exe)
        for entry in journal.entries["libraries"]
        for path, start, end in entry["loaded"]
    ]


def _failed_openings(journal: Journal) -> dict[str, str]:
    """Pairs each dlerror with the dlopen before it."""
    openings, failed = journal.entries["dlopen"], {}
    for error in journal.entries["dlerror"]:
        if place := bisect.bisect_right(openings, error["time"], key=lambda entry: entry["time"]):
            failed[openings[place - 1]["name"]] = error["message"]
    return failed


def _describe_cuda(process: Process, notes: list[Entry], origin: int) -> None:
    hook = process.environment.pop(CUDA_HOOK, "")
    process.cuda_started = bool(notes)
    if notes:
        process.cuda_refusal = notes[-1]["refusal"]
    elif not hook:
        process.cuda_refusal = f"{CUDA_HOOK} was unset"
    elif not hook.endswith("/libwhyidle.so"):
        process.cuda_refusal = f"{CUDA_HOOK} names another profiler"
    if len(notes) > 1:  # another profiler took over
        process.stopped_at = notes[-1]["time"] - origin
        process.stop_reason = process.cuda_refusal


def describe_process(journal: Journal, origin: int) -> Process:
    entries, header = journal.entries, journal.header
    variables = entries["environment"][-1]["variables"] if entries["environment"] else []
    platforms = {(e["name"], e["version"], e["library"]): None for e in entries["platform"]}
    openings = {(e["name"], journal.library_at(e["caller"])[0]): None for e in entries["dlopen"]}
    process = Process(
        pid=journal.pid,
        name=header.get("name", ""),
        start=journal.start - origin,
        tid=header.get("main_thread"),
        exe=header.get("exe", ""),
        cwd=header.get("cwd", ""),
        environment=dict(variable.partition("=")[::2] for variable in variables),
        libraries=list(dict.fromkeys(span[2] for span in _spans(journal))),
        openings=[Opening(*opening) for opening in openings],
        link_errors=list(dict.fromkeys(entry["message"] for entry in entries["dlerror"])),
        failed_openings=_failed_openings(journal),
        drivers={entry["library"]: entry["platforms"] for entry in entries["driver"]},
        platforms=[Platform(*platform) for platform in platforms],
        listed_drivers=[entry["library"] for entry in entries["devices_listed"]],
        vulkan_started=bool(entries["layer"]),
        unhooked=sorted({entry["library"] for entry in entries["unhooked"]}),
        unrecorded_functions=sorted({entry["name"] for entry in entries["unrecorded_function"]}),
    )
    _describe_cuda(process, entries["cuda"], origin)
    process.keeps_cupti = next((each["reason"] for each in entries["keeps_cupti"]), "")
    if journal.stop:
        time, error = journal.stop
        process.stopped_at = time - origin
        is_capped = error == errno.ECANCELED
        process.stop_reason = "it reached --disk-cap" if is_capped else os.strerror(error)
    elif journal.is_cut or not header:
        note_missing(process, journal.last_time - origin)
    return process


def note_missing(process: Process, since: int) -> None:
    """Marks a process whose files were truncated or lost, as by a failed copy."""
    if process.stopped_at is None or (
        process.stop_reason == MISSING and since < process.stopped_at
    ):
        process.stopped_at, process.stop_reason = since, MISSING
