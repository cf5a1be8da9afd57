"""Works through millions of rows a block at a time, on several cores.

A block's temporary arrays stay in the cache, and take little memory however long the run is."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

T = TypeVar("T")
R = TypeVar("R")

# Threads pass the GIL on at each call to numpy, so smaller blocks gain little from a second core.
BLOCK_ROWS = 1 << 17
_MAX_BLOCKS_AS_ONE = 4
_MAX_THREADS = 4


def is_long(length: int) -> bool:
    return length > _MAX_BLOCKS_AS_ONE * BLOCK_ROWS


def blocks_of(length: int) -> list[slice]:
    """Slices that cover `length` rows: at least one, and only one for a small run."""
    if not is_long(length):
        return [slice(0, length)]
    return [slice(row, min(row + BLOCK_ROWS, length)) for row in range(0, length, BLOCK_ROWS)]


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """An ordered parallel map with bounded lookahead. POLARS_MAX_THREADS limits it too."""
    if len(items) < 2 or (threads := min(pl.thread_pool_size(), _MAX_THREADS)) < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        begun: deque[Future[R]] = deque()
        for item in items:
            begun.append(pool.submit(work, item))
            if len(begun) > 2 * threads:
                yield begun.popleft().result()
        yield from (future.result() for future in begun)


def for_each(work: Callable[[T], object], items: Sequence[T]) -> None:
    deque(in_parallel(work, items), maxlen=0)


def by_block(length: int, dtype: DTypeLike, values: Callable[[slice], Any]) -> NDArray[Any]:
    """An array computed a block at a time."""
    result = np.empty(length, dtype)
    for_each(lambda block: result.__setitem__(block, values(block)), blocks_of(length))
    return result


def count_by_block(length: int, wanted: Callable[[slice], NDArray[np.bool_]]) -> int:
    """For a mask that is computed a block at a time, and never whole."""
    return sum(int(np.count_nonzero(wanted(block))) for block in blocks_of(length))


def positions_where(length: int, wanted: Callable[[slice], NDArray[np.bool_]]) -> NDArray[Any]:
    """Likewise."""
    return concatenated(block.start + np.flatnonzero(wanted(block)) for block in blocks_of(length))


def positions_of(wanted: NDArray[np.bool_]) -> NDArray[np.int32]:
    """As `np.flatnonzero`, in half the memory."""
    positions, filled = np.empty(np.count_nonzero(wanted), np.int32), 0
    for block in blocks_of(len(wanted)):
        found = np.flatnonzero(wanted[block])
        np.add(found, block.start, out=positions[filled : filled + len(found)], casting="unsafe")
        filled += len(found)
    return positions


def middle_of(wanted: NDArray[np.bool_], most: int) -> slice:
    """A slice that holds the `most` wanted positions in the middle, or all if there are no more."""
    if (count := int(np.count_nonzero(wanted))) <= most:
        return slice(0, len(wanted))
    return slice(*(_nth_position(wanted, (count + each) // 2) for each in (-most, most)))


def _nth_position(wanted: NDArray[np.bool_], n: int) -> int:
    """`np.flatnonzero(wanted)[n]`."""
    for block in blocks_of(len(wanted)):
        if n < (count := int(np.count_nonzero(wanted[block]))):
            return int(block.start + np.flatnonzero(wanted[block])[n])
        n -= count
    raise IndexError(n)


def gathered(values: NDArray[Any], positions: NDArray[Any]) -> NDArray[Any]:
    """`values[positions]`, but fast for narrow index types."""
    return by_block(len(positions), values.dtype, lambda b: values.take(positions[b]))


def concatenated(parts: Iterable[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate([np.zeros(0, np.int64), *parts])
