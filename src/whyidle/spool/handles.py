"""Follows events and memory objects by their addresses, which a driver reuses."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from whyidle.arrays.basics import Ints, is_among
from whyidle.arrays.blocks import gathered
from whyidle.arrays.narrow import GrowingTable
from whyidle.recording.tables import IN_HOST_MEMORY, Kind

Columns = Mapping[str, Ints]  # of one process's calls
_KIND = pl.col("kind")
_END = pl.col("start") + pl.col("duration")


def _of_kinds(calls: Columns, handles: GrowingTable, *kinds: int) -> tuple[Ints, Ints]:
    """The rows of such calls, and the handle that each made or used."""
    wanted = np.flatnonzero(is_among(gathered(calls["kind"], handles["row"]), *kinds))
    return handles["row"][wanted].astype(np.int64), handles["handle"][wanted]


def resolve_waits(calls: Columns, handles: GrowingTable, rows: Ints, events: Ints) -> pl.DataFrame:
    """For each event that a call names, the call that made it."""
    kinds = (Kind.USER_EVENT, *range(Kind.MARKER + 1)) if len(rows) else ()
    made, addresses = _of_kinds(calls, handles, *kinds)
    makers = pl.LazyFrame(
        {
            "handle": addresses,
            "time": calls["start"][made] + calls["duration"][made],
            "on": made,
        }
    ).sort("time")
    users = pl.LazyFrame(
        {"call": rows, "handle": np.array(events), "time": calls["start"][rows]}
    ).sort("time")
    joined = users.join_asof(makers, on="time", by="handle", check_sortedness=False)
    return joined.select("call", "on").drop_nulls().collect()


def memory_changes(calls: Columns, handles: GrowingTable, last: int) -> pl.DataFrame:
    """Bytes allocated and freed. Leaked memory is freed at the process's `last` call."""
    rows, addresses = _of_kinds(calls, handles, Kind.ALLOCATE, Kind.RETAIN, Kind.FREE)
    names = "start", "duration", "kind", "device", "amount"
    own = {name: calls[name][rows].astype(np.int64) for name in names}
    own["amount"][calls["subject"][rows] == IN_HOST_MEMORY] = 0
    allocates = _KIND.eq(Kind.ALLOCATE.value)
    references = pl.when(_KIND.eq(Kind.FREE.value)).then(-1).otherwise(1).cum_sum()
    lives = (
        pl.LazyFrame(own | {"row": rows, "handle": addresses})
        .with_columns(time=pl.when(allocates).then(_END).otherwise("start"))
        .sort("time", "row")
        .with_columns(life=allocates.cum_sum().over("handle"))
        .filter(pl.col("life") > 0)
        .with_columns(references=references.over("handle", "life"))
        .group_by("handle", "life", maintain_order=True)
        .agg(
            pl.col("time", "device", "amount").first(),
            freed=pl.col("time").filter(pl.col("references") == 0).first(),
        )
        .filter(pl.col("device") >= 0, pl.col("amount") > 0)
        .collect()
    )
    taken = lives.select("time", "device", change="amount")
    given_back = lives.select(
        pl.col("freed").fill_null(last + 1).alias("time"), "device", change=-pl.col("amount")
    )
    return pl.concat([taken, given_back])
