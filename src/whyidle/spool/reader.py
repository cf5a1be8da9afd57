"""Turns the recorder's records into tables."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl

from whyidle.arrays.basics import Ints, is_among
from whyidle.arrays.blocks import blocks_of, gathered, in_parallel
from whyidle.arrays.narrow import GrowingTable, narrowed
from whyidle.protocol import FIRST_FUNCTION_OP, Flag, Op
from whyidle.recording.limits import DamageError
from whyidle.recording.manifest import Thread
from whyidle.recording.tables import KIND_TYPE, NARROWED, PAGEABLE, SCHEMAS, Kind
from whyidle.spool.call_numbers import rows_of, runs_of_numbers
from whyidle.spool.catalog import Catalog, Numbers, Renumbering
from whyidle.spool.chunks import Batch, Batches, Records, unrecorded_launches
from whyidle.spool.handles import memory_changes, resolve_waits
from whyidle.spool.journal import Journal, describe_process, note_missing
from whyidle.spool.visits import visits_of

_KINDS = {kind.label: kind for kind in Kind}
_OWN_OPS = {Op.COLLECT: ("(recorder)", "collect"), Op.SLEEP: ("sleep", "sleep")}


def read_spool(
    journals: list[Journal], batches: Batches, catalog: Catalog
) -> dict[str, pl.DataFrame]:
    """Fills the catalog's manifest, and returns the tables."""
    manifest = catalog.manifest
    calls = GrowingTable(sum(batch.size for own in batches.values() for batch in own))
    parts: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
    for process, journal in enumerate(journals):
        manifest.processes.append(describe_process(journal, manifest.monotonic_start))
        path, own = journal.path.with_suffix(".live"), batches.get(journal.path.stem)
        if not path.exists() and not own:
            continue
        numbers = catalog.add(journal, process)
        for local, count in enumerate(unrecorded_launches(path) if path.exists() else ()):
            if local in numbers.devices:
                manifest.devices[numbers.devices[local]].unrecorded_launches += count
        if own:
            image = _Image(journal, process, numbers, catalog, _end_of(journal, journals))
            for name, table in image.read(own, calls).items():
                parts[name].append(table.cast(SCHEMAS[name]))
    tables = {name: pl.concat(frames) for name, frames in parts.items()}
    tables["queues"] = pl.DataFrame(catalog.queues, SCHEMAS["queues"], orient="row")
    return _in_time_order(calls, tables) if parts else tables


def _end_of(journal: Journal, journals: list[Journal]) -> int | None:
    """When an exec replaced this process image."""
    return next(
        (j.start for j in journals if j.pid == journal.pid and j.start > journal.start), None
    )


def _in_time_order(calls: GrowingTable, tables: dict[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    columns = {name: calls.pop(name) for name in SCHEMAS["calls"]}
    if not _is_sorted(columns["start"]):
        order = np.argsort(columns["start"], kind="stable")
        for name in columns:
            columns[name] = gathered(columns[name], order)
        new_row = np.empty(len(order), np.int32)
        new_row[order] = np.arange(len(order), dtype=np.int32)
        for name, column in (("timings", "call"), ("waits", "call"), ("waits", "on")):
            moved = new_row[tables[name][column].to_numpy()]
            tables[name] = tables[name].with_columns(pl.Series(column, moved, pl.Int64))
    names, codes = pl.Series(KIND_TYPE.categories, dtype=KIND_TYPE), columns["kind"].view(np.uint8)
    kinds = pl.concat([names.gather(codes[block]) for block in blocks_of(len(codes))], rechunk=True)
    tables = {"calls": pl.DataFrame({**columns, "kind": kinds}), **tables}
    for name, column in (("timings", "call"), ("waits", "call"), ("memory", "time")):
        tables[name] = tables[name].sort(column, maintain_order=True)
    is_last_word = pl.col("call").ne_missing(pl.col("call").shift(-1))
    tables["timings"] = tables["timings"].filter(is_last_word)
    tables["cpu_clocks"] = tables["cpu_clocks"].sort("time", maintain_order=True)
    return tables


def _is_sorted(values: Ints) -> bool:
    return bool((values[1:] >= values[:-1]).all())


@dataclass
class _Decoded:
    """One batch. Its threads are indexes into `tids`."""

    tids: list[int]
    calls: dict[str, Ints]
    numbers: dict[str, Ints]
    handles: dict[str, Ints]  # of the successful calls that made or used one
    last_end: int
    timings: Records
    waits: Records
    clocks: Records
    visits: Records
    clock_threads: Ints
    unexplained_from: int  # time of the first call whose journal entry is missing, or 0


class _Image:
    """The records of one process image."""

    def __init__(
        self,
        journal: Journal,
        process: int,
        numbers: Numbers,
        catalog: Catalog,
        replaced_at: int | None,
    ) -> None:
        manifest = catalog.manifest
        self.process, self.numbers, self.catalog = process, numbers, catalog
        self.journal = journal
        self.origin, self.wall = manifest.monotonic_start, manifest.wall
        self.end = min(manifest.wall, replaced_at - self.origin) if replaced_at else manifest.wall
        self.functions, self.kinds = Renumbering(), Renumbering()
        named = {op: names for op, names in journal.operations.items() if names[1]}
        for op, (name, kind) in (_OWN_OPS | named).items():
            if kind not in _KINDS:
                raise DamageError(f"a journal names an unknown kind of call, {kind[:40]!r}")
            self.functions[op], self.kinds[op] = catalog.function(name), _KINDS[kind]
        self._is_named = np.arange(256) < FIRST_FUNCTION_OP
        self._is_named[list(journal.operations)] = True

    def read(self, batches: list[Batch], calls: GrowingTable) -> dict[str, pl.DataFrame]:
        """Appends the image's calls to `calls`, and returns its other tables."""
        first, parts = calls.rows, []
        numbers, handles = (GrowingTable(sum(batch.size for batch in batches)) for _ in range(2))
        for part in in_parallel(self._decoded, batches):
            threads = narrowed(np.array([self._thread(tid) for tid in part.tids]))
            for table, more in ((numbers, part.numbers), (handles, part.handles)):
                table.extend(more | {"row": more["row"] + (calls.rows - first)})
            calls.extend(part.calls | {"thread": threads.take(part.calls["thread"])})
            part.calls = part.numbers = part.handles = {}
            part.clock_threads = threads[part.clock_threads]
            parts.append(part)
        if unexplained := [part.unexplained_from for part in parts if part.unexplained_from]:
            note_missing(
                self.catalog.manifest.processes[self.process], min(unexplained) - self.origin
            )
        own = {name: calls[name][first:] for name in SCHEMAS["calls"]}
        timings, timed_rows = _about_calls([part.timings for part in parts], numbers)
        waits, waiting_rows = _about_calls([part.waits for part in parts], numbers)
        clocks = np.concatenate([part.clocks for part in parts])
        return {
            "timings": pl.DataFrame(
                {
                    "call": timed_rows + first,
                    "queued": timings["value"],
                    "submitted": timings["handle"],
                    "started": timings["start"],
                    "ended": timings["end"],
                }
            ),
            "waits": resolve_waits(own, handles, waiting_rows, waits["handle"]) + first,
            "memory": memory_changes(own, handles, max(part.last_end for part in parts)),
            "regions": visits_of(
                np.concatenate([part.visits for part in parts]),
                self.journal,
                self.end,
                self.catalog,
            ),
            "cpu_clocks": pl.DataFrame(
                {
                    "time": clocks["start"] - self.origin,
                    "thread": np.concatenate([part.clock_threads for part in parts]),
                    "cpu": clocks["value"],
                }
            ),
        }

    def _thread(self, tid: int) -> int:
        threads = self.catalog.manifest.threads
        return self.catalog.number(threads, Thread(self.process, tid), (self.process, tid))

    def _decoded(self, batch: Batch) -> _Decoded:
        records = batch.read()
        op = np.array(records["op"])
        if op[0] != Op.THREAD:
            raise DamageError("its records belong to no thread")
        heads = np.flatnonzero(op == Op.THREAD)
        thread = np.repeat(np.arange(len(heads)), np.diff(heads, append=len(op)))
        since = self.origin if self.catalog.manifest.was_woken else 0
        in_run = (records["start"] >= since) & (records["start"] <= self.origin + self.wall)
        slots = np.flatnonzero((self.kinds.apply(op) >= 0) & in_run)
        calls = self._calls(records, slots) | {"thread": thread[slots]}
        handles = calls.pop("handle")
        with_handles = np.flatnonzero((handles != 0) & (calls["error"] == 0))
        timings, waits, clocks, visits = (
            records.take(np.flatnonzero(op == each))
            for each in (Op.TIMING, Op.WAITS_ON, Op.CPU_CLOCK, Op.REGION)
        )
        lacks_queue = (calls["kind"] < Kind.MARKER) & (calls["queue"] < 0) & (calls["error"] == 0)
        unexplained = np.append(np.flatnonzero(~self._is_named[op]), slots[lacks_queue])
        unexplained = unexplained[
            (records["owner"][unexplained] > 0) | ~self._is_named[op[unexplained]]
        ]
        return _Decoded(
            records["value"][heads].tolist(),
            calls,
            runs_of_numbers(records, slots),
            {"row": with_handles.astype(np.int32), "handle": handles[with_handles]},
            int((calls["start"] + calls["duration"]).max(initial=0)),
            timings,
            waits,
            clocks,
            visits,
            thread[op == Op.CPU_CLOCK],
            int(records["start"][unexplained].min()) if len(unexplained) else 0,
        )

    def _calls(self, records: Records, slots: Ints) -> dict[str, Ints]:
        numbers = self.numbers
        start, end, value, handles, owner, site, op, flags = (
            records[name][slots]
            for name in ("start", "end", "value", "handle", "owner", "site", "op", "flags")
        )
        kind = self.kinds.apply(op)
        kind[flags & Flag.WRITES != 0], kind[flags & Flag.READS != 0] = Kind.WRITE, Kind.READ
        unfinished, failed = end == 0, flags & Flag.FAILED != 0
        start = np.clip(start - self.origin, 0, self.end)
        end = np.clip(np.where(unfinished, self.end, end - self.origin), start, self.end)
        error = np.where(failed, value, 0).astype(np.int32)
        value = np.where(failed, np.where(is_among(kind, Kind.ALLOCATE), handles, 0), value)

        names_device = is_among(kind, Kind.ALLOCATE, Kind.CONTEXT)
        subject = np.where(flags & Flag.PAGEABLE, PAGEABLE, -1).astype(np.int32)
        for of_kind, renumbering, local in (
            (Kind.KERNEL, numbers.configs, value),
            (Kind.CREATE_KERNEL, numbers.kernels, value),
            (Kind.BUILD, numbers.builds, handles),
        ):
            rows = is_among(kind, of_kind)
            subject[rows] = renumbering.apply(local[rows])
            value[rows] = 0
        columns = {
            "start": start,
            "duration": end - start,
            "function": self.functions.apply(op),
            "kind": kind,
            "queue": np.where(names_device, -1, numbers.queues.apply(owner)),
            "device": np.where(
                names_device, numbers.devices.apply(owner), numbers.queue_devices.apply(owner)
            ),
            "subject": subject,
            "amount": np.clip(value, 0, 2**56),
            "error": error,
            "site": numbers.sites.apply(site),
            "blocking": flags & Flag.BLOCKING != 0,
            "nested": flags & Flag.NESTED != 0,
            "chosen": flags & Flag.CHOSEN != 0,
            "unfinished": unfinished,
            "handle": handles,
        }
        narrow = (*NARROWED, "kind")
        return {name: narrowed(each) if name in narrow else each for name, each in columns.items()}


def _about_calls(parts: list[Records], numbers: GrowingTable) -> tuple[Records, Ints]:
    """The records that refer to a known call, and that call's row."""
    found = np.concatenate(parts)
    known = np.flatnonzero((rows := rows_of(found["owner"], numbers)) >= 0)
    return found.take(known), rows[known]
