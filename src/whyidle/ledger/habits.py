"""How a driver behaves, as its timed commands show."""

from dataclasses import dataclass

import numpy as np

from whyidle.ledger.commands import Commands
from whyidle.recording.tables import Ints, Mask
from whyidle.units import MICROSECOND, MILLISECOND


@dataclass
class Habits:
    holds_work: bool = False  # until a flush or a wait
    start_delay: int = 0  # from a call's entry to its start on an idle device
    start_after_return: int = 0  # the same from the call's return, or the flush
    spacing: int = 0  # between commands that run back to back
    return_delay: int = 0  # from the end of the work to the return of a wait
    noise: float = float(MICROSECOND) ** 2  # the variance of those delays


def learn_habits(commands: Commands, device: int, depends: Mask) -> Habits:
    c, calls = commands, commands.recording.calls
    here = np.flatnonzero(c.timed & (c.device == device) & ~c.is_first & ~depends)
    previous = np.where(c.timed, c.ended, c.deadline)[here - 1]
    free_at = np.where(c.opens_queue[here], 0, previous)
    habits = Habits(holds_work=_holds_work(c, here, free_at))

    handed_over = c.flushed[here] if habits.holds_work else c.returned[here]
    found_idle = free_at <= c.entered[here]
    waits = (c.started[here] - handed_over)[found_idle & ~c.blocking[here]]
    habits.start_after_return, start_noise = _typical(waits)
    entry_delays = (c.started[here] - c.entered[here])[found_idle]
    habits.start_delay = min(_typical(entry_delays)[0], 100 * MICROSECOND)

    queued_behind = c.timed[here - 1] & (free_at > handed_over + habits.start_after_return)
    if not c.recording.manifest.devices[device].calibration:  # else it is part of each duration
        habits.spacing = _typical((c.started[here] - free_at)[queued_behind])[0]

    last_work = np.maximum.accumulate(np.where(c.is_work, np.arange(len(c)), 0))
    awaited = np.flatnonzero((c.waiter >= 0) & (c.device == device) & c.timed[last_work])
    ended = c.ended[last_work[awaited]]
    blocked = calls.start[c.waiter[awaited]] < ended
    habits.return_delay, return_noise = _typical((c.deadline[awaited] - ended)[blocked])
    habits.noise += start_noise + return_noise
    return habits


def _holds_work(c: Commands, here: Ints, free_at: Ints) -> bool:
    """Given ample time and a free queue, did commands still wait for the flush?"""
    time_given = c.flushed[here] - np.maximum(c.returned[here], free_at)
    for ample, enough in ((MILLISECOND, 2), (200 * MICROSECOND, 16)):
        if len(cases := here[time_given > ample]) >= enough:
            return bool(np.mean(c.started[cases] >= c.flushed[cases] - ample // 10) > 0.9)
    return False


def _typical(delays: Ints) -> tuple[int, float]:
    """The mean and variance, without the slowest twentieth."""
    if not len(delays):
        return 0, 0.0
    usual = delays[delays <= np.quantile(delays, 0.95)]
    return max(0, int(usual.mean())), float(usual.var())
