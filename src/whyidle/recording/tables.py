"""A recording's tables. docs/formats.md describes each column."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from whyidle.arrays.basics import Ints, Mask, is_among
from whyidle.arrays.blocks import blocks_of
from whyidle.arrays.sparse import compacted
from whyidle.recording.apis import APIS, Api
from whyidle.recording.counters import Counters
from whyidle.recording.manifest import Manifest
from whyidle.recording.user_code import UserCode


class Kind(IntEnum):
    """What a call is, whatever its API. The names are saved."""

    KERNEL = 0
    READ = auto()
    WRITE = auto()
    COPY = auto()
    FILL = auto()
    MAP = auto()
    UNMAP = auto()
    MIGRATE = auto()
    MARKER = auto()  # the last of the commands
    FLUSH = auto()
    FINISH = auto()
    WAIT = auto()
    POLL = auto()
    USER_EVENT = auto()
    SIGNAL = auto()
    DISCOVER = auto()
    CONTEXT = auto()
    SETUP = auto()
    RELEASE_QUEUE = auto()
    ALLOCATE = auto()
    RETAIN = auto()
    FREE = auto()
    LOAD_PROGRAM = auto()
    BUILD = auto()
    CREATE_KERNEL = auto()
    RELEASE_KERNEL = auto()
    ARGUMENT = auto()
    SLEEP = auto()
    COLLECT = auto()  # the recorder reading events, or tearing down and restoring CUPTI

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


KIND_TYPE = pl.Enum([kind.label for kind in Kind])
API_TYPE = pl.Enum([api.name for api in APIS])
PAGEABLE = IN_HOST_MEMORY = 1  # a transfer's subject, and an allocation's
TRANSFERS = tuple(kind for kind in Kind if Kind.KERNEL < kind < Kind.MARKER)

SCHEMAS = {
    "calls": pl.Schema(
        {
            "start": pl.Int64(),
            "duration": pl.Int64(),
            "thread": pl.Int32(),
            "function": pl.Int16(),
            "kind": KIND_TYPE,
            "queue": pl.Int32(),
            "device": pl.Int16(),
            "subject": pl.Int32(),
            "amount": pl.Int64(),
            "error": pl.Int32(),
            "site": pl.Int32(),
            "blocking": pl.Boolean(),
            "nested": pl.Boolean(),
            "chosen": pl.Boolean(),
            "unfinished": pl.Boolean(),
        }
    ),
    "queues": pl.Schema(
        {
            "process": pl.Int32(),
            "device": pl.Int16(),
            "in_order": pl.Boolean(),
            "traced": pl.Boolean(),  # its API has a tracer
            "api": API_TYPE,
        }
    ),
    **{
        name: pl.Schema(dict.fromkeys(columns.split(), pl.Int64()))
        for name, columns in {
            "timings": "call queued submitted started ended",
            "waits": "call on",
            "memory": "time device change",
            "cpu_clocks": "time thread cpu",
            "thread_states": "time tid state",
            "usage": "time cpu system_cpu resident_bytes read_bytes",
            "gpu_samples": "time gpu load_percent milliwatts used_bytes processes",
            "gpu_counters": f"time gpu {' '.join(Counters._fields)}",
            "cpu_samples": "time tid frame weight",
            "native_samples": "time tid site",
            "python_samples": "time tid site",
            "wait_targets": "time tid target",
            "regions": "start end name",
            "scheduling": "time tid run_delay minor_faults major_faults throttled",
        }.items()
    },
}


NARROWED = (
    "duration",
    "thread",
    "function",
    "queue",
    "device",
    "subject",
    "amount",
    "error",
    "site",
)


class Calls:
    """The calls table as arrays, in order of start. All but `start` may be narrowed."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.start: Ints = table["start"].to_numpy()
        self.duration: Ints = table["duration"].to_numpy()
        self.thread: Ints = table["thread"].to_numpy()
        self.function: Ints = table["function"].to_numpy()
        self.kind: Ints = table["kind"].to_physical().to_numpy()
        self.queue: Ints = table["queue"].to_numpy()
        self.device: Ints = table["device"].to_numpy()
        self.subject: Ints = table["subject"].to_numpy()
        self.amount: Ints = table["amount"].to_numpy()
        self.error: Ints = table["error"].to_numpy()
        self.site: Ints = table["site"].to_numpy()
        self.blocking: Mask = compacted(table["blocking"].to_numpy())
        self.nested: Mask = compacted(table["nested"].to_numpy())
        self.chosen: Mask = compacted(table["chosen"].to_numpy())
        self.unfinished: Mask = compacted(table["unfinished"].to_numpy())
        self.succeeded: Mask = compacted((self.error == 0) & ~self.unfinished)

    def __len__(self) -> int:
        return len(self.start)

    @cached_property
    def end(self) -> Ints:
        """End times, for exports of every call. Elsewhere `end_of` saves memory."""
        return self.end_of(slice(None))

    @cached_property
    def last_end(self) -> int:
        return max(int(self.end_of(block).max(initial=0)) for block in blocks_of(len(self)))

    def end_of(self, rows: Ints | slice | int) -> Ints:
        return np.asarray(self.start[rows] + self.duration[rows])

    def of_kind(self, *kinds: Kind) -> Mask:
        return is_among(self.kind, *kinds)


def gpu_table(name: str, numbers: ArrayLike, start: int, wall: int) -> pl.DataFrame:
    """From a sampler's rows, whose times are the system's."""
    rows = np.array(numbers, np.int64).reshape(-1, len(SCHEMAS[name]))
    table = pl.DataFrame(rows, SCHEMAS[name], orient="row")
    return table.with_columns(pl.col("time") - start).filter(pl.col("time") <= wall)


@dataclass
class Recording:
    manifest: Manifest
    tables: dict[str, pl.DataFrame]

    def __post_init__(self) -> None:
        for name, schema in SCHEMAS.items():
            self.tables.setdefault(name, pl.DataFrame(schema=schema))

    @cached_property
    def calls(self) -> Calls:
        return Calls(self.tables["calls"])

    @cached_property
    def user_code(self) -> UserCode:
        return UserCode(self.manifest)

    @property
    def first_callers_main_tid(self) -> int:
        """The main thread of the first process that made a call. -1 without calls."""
        manifest, threads = self.manifest, self.calls.thread
        return (
            manifest.processes[manifest.threads[threads[0]].process].main_tid
            if len(threads)
            else -1
        )

    @cached_property
    def queue_apis(self) -> Ints:
        """For each queue, an index into APIS."""
        return self.tables["queues"]["api"].to_physical().to_numpy()

    def queues_where(self, holds: Callable[[Api], bool]) -> Mask:
        """Mask of the queues whose API satisfies `holds`."""
        return np.array([holds(api) for api in APIS])[self.queue_apis]

    def column(self, table: str, name: str) -> Ints:
        return self.tables[table][name].to_numpy()

    def kernel_of_config(self) -> Ints:
        """Each launch config's kernel, with a trailing -1 for index -1."""
        return np.array([config.kernel for config in self.manifest.configs] + [-1], np.int64)
