"""A driver's latencies and batching, fitted to its timed commands."""

from dataclasses import dataclass

import numpy as np

from whyidle.arrays.basics import Ints, Mask, is_in
from whyidle.arrays.run_length import Latest
from whyidle.ledger.commands import Commands, Selection
from whyidle.units import MICROSECOND, MILLISECOND


@dataclass
class DriverModel:
    holds_work: bool = False  # until a flush or a wait
    start_delay: int = 0  # from a call's entry to its start on an idle device
    start_after_return: int = 0  # the same from the call's return, or the flush
    spacing: int = 0  # between commands that run back to back
    return_delay: int = 0  # from the end of the work to the return of a wait
    noise: float = float(MICROSECOND) ** 2  # variance of these delays


def fit_driver_model(commands: Commands, device: int, depends: Mask) -> DriverModel:
    on_device, timed = commands.device == device, np.flatnonzero(commands.timed)
    here = timed[on_device[timed] & ~commands.is_first[timed] & ~depends[timed]]
    c, previous = commands[here], commands[here - 1]
    free_at = np.where(
        c.opens_queue, 0, np.where(previous.timed, previous.ended, previous.deadline)
    )
    driver_model = DriverModel(holds_work=_holds_work(c, free_at))

    handed_over = c.flushed if driver_model.holds_work else c.returned
    found_idle = free_at <= c.entered
    waits = (c.started - handed_over)[found_idle & ~c.blocking]
    driver_model.start_after_return, start_noise = _typical(waits)
    entry_delays = (c.started - c.entered)[found_idle]
    driver_model.start_delay = min(_typical(entry_delays)[0], 100 * MICROSECOND)

    queued_behind = previous.timed & (free_at > handed_over + driver_model.start_after_return)
    if not commands.recording.manifest.devices[device].calibration:  # else durations include it
        driver_model.spacing = _typical((c.started - free_at)[queued_behind])[0]

    driver_model.return_delay, return_noise = _typical(_return_delays(commands, on_device))
    driver_model.noise += start_noise + return_noise
    return driver_model


def _return_delays(commands: Commands, on_device: Mask) -> Ints:
    """Wake-up latencies of the waits whose commands were all timed."""
    is_awaited = commands.waiter.values >= 0
    awaited = commands.waiter.lasts[is_awaited].astype(np.intp)
    last_work = np.maximum(Latest(commands.is_work)[awaited], 0)
    is_known = commands.timed[last_work] & on_device[awaited]
    waiters, calls = commands.waiter.values[is_awaited], commands.recording.calls
    waits, wait_of = np.unique(waiters[is_known], return_inverse=True)
    ended = np.zeros(len(waits), np.int64)
    np.maximum.at(ended, wait_of, commands.ended[last_work[is_known]])
    blocked = (calls.start[waits] < ended) & ~is_in(waits, waiters[~is_known])
    return np.asarray((calls.end_of(waits) - ended)[blocked])


def _holds_work(c: Selection, free_at: Ints) -> bool:
    """Whether commands waited for a flush despite a free queue and ample time."""
    time_given = c.flushed - np.maximum(c.returned, free_at)
    for ample, enough in ((MILLISECOND, 2), (200 * MICROSECOND, 16)):
        if (cases := time_given > ample).sum() >= enough:
            return bool(np.mean(c.started[cases] >= c.flushed[cases] - ample // 10) > 0.9)
    return False


def _typical(delays: Ints) -> tuple[int, float]:
    """Mean and variance, without the slowest 5%."""
    if not len(delays):
        return 0, 0.0
    usual = delays[delays <= np.quantile(delays, 0.95)]
    return max(0, int(usual.mean())), float(usual.var())
