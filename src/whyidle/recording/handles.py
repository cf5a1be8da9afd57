"""Follows events and memory objects by their addresses, which a driver reuses."""

import numpy as np
import polars as pl

from whyidle.recording.tables import Ints, Kind

_KIND = pl.col("kind").to_physical()
_END = pl.col("start") + pl.col("duration")


def _with_handles(calls: pl.DataFrame, handles: Ints) -> pl.LazyFrame:
    return (
        calls.lazy()
        .with_columns(pl.Series("handle", handles), row=pl.int_range(pl.len()))
        .filter(pl.col("handle") != 0, pl.col("error") == 0)
    )


def resolve_waits(calls: pl.DataFrame, handles: Ints, rows: Ints, events: Ints) -> pl.DataFrame:
    """For each event that a call names, the call that made it."""
    makers = (
        _with_handles(calls, handles)
        .filter((_KIND.le(Kind.MARKER.value)) | (_KIND.eq(Kind.USER_EVENT.value)))
        .select("handle", time=_END, on="row")
        .sort("time")
    )
    users = pl.LazyFrame(
        {"call": rows, "handle": np.array(events), "time": calls["start"].gather(rows)}
    ).sort("time")
    joined = users.join_asof(makers, on="time", by="handle", check_sortedness=False)
    return joined.select("call", "on").drop_nulls().collect()


def memory_changes(calls: pl.DataFrame, handles: Ints) -> pl.DataFrame:
    """Bytes taken and given back. What a process still holds goes with its last call."""
    allocates = _KIND.eq(Kind.ALLOCATE.value)
    references = pl.when(_KIND.eq(Kind.FREE.value)).then(-1).otherwise(1).cum_sum()
    lives = (
        _with_handles(calls, handles)
        .filter(_KIND.is_between(Kind.ALLOCATE.value, Kind.FREE.value))
        .with_columns(time=pl.when(allocates).then(_END).otherwise("start"))
        .sort("time", "row")
        .with_columns(life=allocates.cum_sum().over("handle"))
        .filter(pl.col("life") > 0)
        .with_columns(references=references.over("handle", "life"))
        .group_by("handle", "life")
        .agg(
            pl.col("time", "device", "amount").first(),
            freed=pl.col("time").filter(pl.col("references") == 0).first(),
        )
        .filter(pl.col("device") >= 0, pl.col("amount") > 0)
        .collect()
    )
    last = calls.select(_END.max()).item() or 0
    taken = lives.select("time", "device", change="amount")
    given_back = lives.select(
        pl.col("freed").fill_null(last + 1).alias("time"), "device", change=-pl.col("amount")
    )
    return pl.concat([taken, given_back])
