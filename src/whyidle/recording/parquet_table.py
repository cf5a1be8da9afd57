"""Reads one table of a saved recording, whose layout has been checked."""

import contextlib
import io
import os
import threading
from collections.abc import Iterator

import numpy as np
import polars as pl

from whyidle.recording.limits import DamageError
from whyidle.recording.narrow import narrowed
from whyidle.recording.tables import KIND_TYPE, NARROWED, SCHEMAS

_STDERR = 2
_stderr_lock = threading.Lock()


def read_table(name: str, data: bytes) -> pl.DataFrame:
    try:
        with _without_panic_messages():
            return _read(name, data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise DamageError("it does not hold what it should") from None


def _read(name: str, data: bytes) -> pl.DataFrame:
    table, schema = pl.scan_parquet(io.BytesIO(data)), SCHEMAS[name]
    if name == "queues" and "traced" not in table.collect_schema():
        table = table.with_columns(traced=False)
    table = table.select(schema.names())
    for column, found in table.collect_schema().items():
        is_text = isinstance(found, pl.String | pl.Enum | pl.Categorical)
        is_number = found.is_integer() or found == pl.Boolean
        if not (is_text if schema[column] == KIND_TYPE else is_number):
            raise DamageError(f"its column {column} has the wrong type")
    if name != "calls":
        return table.cast(schema).collect().rechunk()
    return pl.DataFrame([_column_of_calls(table, column) for column in schema])


def _column_of_calls(table: pl.LazyFrame, name: str) -> pl.Series:
    """One at a time, so that the whole table is never held at its saved width."""
    column, wanted = pl.col(name), SCHEMAS["calls"][name]
    if name == "kind" and table.collect_schema()[name] != wanted:
        column = column.cast(pl.String)  # by name, so that a later release may add kinds anywhere
    values = table.select(column.cast(wanted)).collect().to_series()
    if values.has_nulls() or not wanted.is_integer() or values.is_empty():
        return values.rechunk()
    # numpy gives freed memory back at once, and joins the pieces faster.
    pieces = [piece.to_numpy() for piece in values.get_chunks()]
    return pl.Series(name, np.concatenate([*map(narrowed, pieces)] if name in NARROWED else pieces))


@contextlib.contextmanager
def _without_panic_messages() -> Iterator[None]:
    """Rust writes them straight to the descriptor, before Python hears of the panic."""
    with _stderr_lock, contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # it may be closed
            stack.callback(os.close, original := os.dup(_STDERR))
            stack.callback(os.dup2, original, _STDERR)
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), _STDERR)
        yield
