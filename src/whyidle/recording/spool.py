"""Turns the recorder's spool folder into tables. native/core/record.h defines the records."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from whyidle.recording.catalog import Catalog, Numbers, Renumbering
from whyidle.recording.handles import memory_changes, resolve_waits
from whyidle.recording.journal import Journal, describe_process
from whyidle.recording.manifest import Thread
from whyidle.recording.tables import KIND_TYPE, SCHEMAS, Ints, Kind

RECORD = np.dtype(
    [
        *[(name, "<i8") for name in ("start", "end", "value", "handle")],
        *[("owner", "<u4"), ("site", "<u2"), ("op", "u1"), ("flags", "u1")],
    ]
)
_CHUNK_BYTES = 5 * 65536
_MAX_DEVICES = 64
_THREAD, _TIMING, _WAITS_ON, _CPU_CLOCK, _COLLECT, _SLEEP = range(1, 7)
_FAILED, _BLOCKING, _NESTED, _TIMED, _CHOSEN = (1 << bit for bit in range(5))
_OWN_OPS = [(_COLLECT, "(recorder)", "collect"), (_SLEEP, "sleep", "sleep")]

Records = NDArray[np.void]


def read_spool(journals: list[Journal], catalog: Catalog) -> dict[str, pl.DataFrame]:
    """Fills the catalog's manifest, and returns the tables."""
    manifest = catalog.manifest
    parts: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
    for process, journal in enumerate(journals):
        manifest.processes.append(describe_process(journal, manifest.monotonic_start))
        path = journal.path.with_suffix(".live")
        if not path.exists():
            continue
        numbers = catalog.add(journal, process)
        _count_unrecorded_launches(path, numbers, catalog)
        if (records := _read_records(path)) is None:
            continue
        rows_before = sum(len(part) for part in parts["calls"])
        image = _Image(records, journal, process, numbers, catalog, _end_of(journal, journals))
        for name, table in image.tables(rows_before).items():
            parts[name].append(table.cast(SCHEMAS[name]))
    tables = {name: pl.concat(frames) for name, frames in parts.items() if frames}
    tables["queues"] = pl.DataFrame(catalog.queues, SCHEMAS["queues"], orient="row")
    return _in_time_order(tables) if "calls" in tables else tables


def _read_records(live: Path) -> Records | None:
    """The full chunks, with those still being filled laid over them."""
    per_chunk = _CHUNK_BYTES // RECORD.itemsize
    if (count := live.stat().st_size // _CHUNK_BYTES - 1) <= 0:
        return None
    mapped = np.memmap(live, RECORD, "r", _CHUNK_BYTES, (count, per_chunk))
    chunks = {int(chunk["owner"][0]): chunk for chunk in mapped if chunk["op"][0] == _THREAD}
    full = live.with_suffix(".calls")
    stored = full.stat().st_size // _CHUNK_BYTES * per_chunk if full.exists() else 0
    records = np.zeros(max([stored, *(first + per_chunk for first in chunks)]), RECORD)
    if stored:
        with full.open("rb") as file:
            file.readinto(records[:stored].view(np.uint8).data)
    for first, chunk in chunks.items():
        records[first : first + per_chunk] = chunk
    return records if len(records) else None


def _end_of(journal: Journal, journals: list[Journal]) -> int | None:
    """When an exec replaced it."""
    return next(
        (j.start for j in journals if j.pid == journal.pid and j.start > journal.start), None
    )


def _count_unrecorded_launches(path: Path, numbers: Numbers, catalog: Catalog) -> None:
    counts = np.fromfile(path, "<i8", 3 + _MAX_DEVICES)[3:]
    for local, device in numbers.devices.items():
        if local < len(counts):
            catalog.manifest.devices[device].unrecorded_launches += int(counts[local])


def _in_time_order(tables: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    if not tables["calls"]["start"].is_sorted():
        order = np.argsort(tables["calls"]["start"].to_numpy(), kind="stable")
        new_row = np.empty_like(order)
        new_row[order] = np.arange(len(order))
        tables["calls"] = tables["calls"][order]
        for name, column in (("timings", "call"), ("waits", "call"), ("waits", "on")):
            moved = new_row[tables[name][column].to_numpy()]
            tables[name] = tables[name].with_columns(pl.Series(column, moved))
    for name, column in (("timings", "call"), ("waits", "call"), ("memory", "time")):
        tables[name] = tables[name].sort(column, maintain_order=True)
    tables["cpu_clocks"] = tables["cpu_clocks"].sort("time")
    return tables


class _Image:
    """The records of one process image."""

    def __init__(
        self,
        records: Records,
        journal: Journal,
        process: int,
        numbers: Numbers,
        catalog: Catalog,
        replaced_at: int | None,
    ) -> None:
        manifest = catalog.manifest
        self.records, self.numbers = records, numbers
        self.origin = manifest.monotonic_start
        self.end = min(manifest.wall, replaced_at - self.origin) if replaced_at else manifest.wall
        self.op = np.array(records["op"])
        self.functions, self.kinds = Renumbering(), Renumbering()
        named = [op for entry in journal.entries["functions"] for op in entry["ops"] if op[2]]
        for op, name, kind in _OWN_OPS + named:
            self.functions[op] = catalog.number(manifest.functions, name, name)
            self.kinds[op] = Kind[kind.upper().replace("-", "_")]
        self.thread_slots = np.flatnonzero(self.op == _THREAD)
        self.threads = np.array(
            [
                catalog.number(manifest.threads, Thread(process, tid), (process, tid))
                for tid in records["value"][self.thread_slots].tolist()
            ],
            np.int32,
        )
        in_run = records["start"] <= self.origin + manifest.wall
        self.slots = np.flatnonzero(np.isin(self.op, list(self.kinds)) & in_run)

    def _thread_at(self, slots: Ints) -> Ints:
        return self.threads[np.searchsorted(self.thread_slots, slots, "right") - 1]

    def _about_calls(self, op: int) -> tuple[Records, Ints]:
        """Records that name a call by its slot, and that call's row."""
        found = self.records[self.op == op]
        found = found[np.isin(found["owner"], self.slots)]
        return found, np.searchsorted(self.slots, found["owner"])

    def tables(self, rows_before: int) -> dict[str, pl.DataFrame]:
        handles = self.records["handle"][self.slots]
        calls = self._calls(handles)
        timings, timed_rows = self._about_calls(_TIMING)
        waits, waiting_rows = self._about_calls(_WAITS_ON)
        clock_slots = np.flatnonzero(self.op == _CPU_CLOCK)
        return {
            "calls": calls,
            "timings": pl.DataFrame(
                {
                    "call": timed_rows + rows_before,
                    "queued": timings["value"],
                    "submitted": timings["handle"],
                    "started": timings["start"],
                    "ended": timings["end"],
                }
            ),
            "waits": resolve_waits(calls, handles, waiting_rows, waits["handle"]) + rows_before,
            "memory": memory_changes(calls, handles),
            "cpu_clocks": pl.DataFrame(
                {
                    "time": self.records["start"][clock_slots] - self.origin,
                    "thread": self._thread_at(clock_slots),
                    "cpu": self.records["value"][clock_slots],
                }
            ),
        }

    def _calls(self, handles: Ints) -> pl.DataFrame:
        numbers, op = self.numbers, self.op[self.slots].astype(np.int16)
        start, end, value, flags = (
            self.records[name][self.slots] for name in ("start", "end", "value", "flags")
        )
        owner = self.records["owner"][self.slots].astype(np.int64)
        kind = self.kinds.apply(op)
        unfinished, failed = end == 0, flags & _FAILED != 0
        start = np.clip(start - self.origin, 0, self.end)
        end = np.clip(np.where(unfinished, self.end, end - self.origin), start, self.end)
        error = np.where(failed, value, 0).astype(np.int32)
        value = np.where(failed, np.where(kind == Kind.ALLOCATE, handles, 0), value)

        names_device = np.isin(kind, (Kind.ALLOCATE, Kind.CONTEXT))
        subject = np.full(len(op), -1, np.int32)
        for of_kind, renumbering, local in (
            (Kind.KERNEL, numbers.shapes, value),
            (Kind.CREATE_KERNEL, numbers.kernels, value),
            (Kind.BUILD, numbers.builds, handles),
        ):
            rows = kind == of_kind
            subject[rows] = renumbering.apply(local[rows])
            value[rows] = 0
        columns = {
            "start": start,
            "duration": end - start,
            "thread": self._thread_at(self.slots),
            "function": self.functions.apply(op),
            "kind": pl.Series(KIND_TYPE.categories, dtype=KIND_TYPE).gather(kind),
            "queue": np.where(names_device, -1, numbers.queues.apply(owner)),
            "device": np.where(
                names_device, numbers.devices.apply(owner), numbers.queue_devices.apply(owner)
            ),
            "subject": subject,
            "amount": np.clip(value, 0, 2**56),
            "error": error,
            "site": numbers.sites.apply(self.records["site"][self.slots].astype(np.int32)),
            "blocking": flags & _BLOCKING != 0,
            "nested": flags & _NESTED != 0,
            "chosen": flags & _CHOSEN != 0,
            "unfinished": unfinished,
        }
        return pl.DataFrame(columns)
