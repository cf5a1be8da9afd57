"""Finds a program's main loop from the order of its commands, with no marker.

A landmark is something that recurs: a kernel's name, a kind of transfer, the first command after a
wait, or the first after a long pause. It fits a loop if a like number of commands lies between its
occurrences. Layers, steps and epochs all have such landmarks, so a level must be chosen."""

from dataclasses import dataclass

import numpy as np

from whyidle.arrays.basics import Ints
from whyidle.arrays.blocks import middle_of, positions_where
from whyidle.arrays.intervals import Window, groups
from whyidle.ledger.account import Account
from whyidle.ledger.replays import one_for_each_replay
from whyidle.recording.tables import Kind
from whyidle.units import MILLISECOND

_MIN_PERIODS = 3
_MAX_COMMANDS, _MAX_LANDMARKS = 400_000, 2000
_MIN_COVERAGE = 0.7
# A level is a step, and no epoch, if this much of its kernels lies outside its inner loop. An
# inner loop that waits for the device is the likelier to be the program's own.
_OWN_SHARE, _OWN_SHARE_AROUND_WAITS = 0.015, 0.1


@dataclass
class Loop:
    openers: Ints  # the command that each step starts with. In a long run, of some steps
    starts: Ints
    window: Window  # whole periods, less the slow first and last ones
    periods: int
    commands: int
    is_declared: bool = False  # by the program, so that the last step's end is known too
    is_estimated: bool = False  # from the middle of a long run

    @property
    def steps(self) -> int:
        return self.periods + (not self.is_declared)

    @property
    def mean(self) -> float:
        return self.window.length / self.periods

    @property
    def median(self) -> float:
        return float(np.median(np.diff(self.starts)))


class _Landmark:
    def __init__(self, positions: Ints, sequence: "_Sequence", is_named: bool) -> None:
        # How many times as frequent an inner loop is. A step may well run a kernel thrice.
        self.is_named, self.min_inner = is_named, 4 if is_named else 1.5
        sizes = np.diff(positions)
        self.size = float(np.quantile(sizes, 0.5, method="lower"))
        fitting = np.flatnonzero((2 * sizes >= self.size) & (sizes <= 2 * self.size))
        novel = np.searchsorted(positions, sequence.firsts, "right") - 1
        if not is_named and len(known := np.setdiff1d(fitting, novel[novel < novel.max()])):
            fitting = known  # waits and pauses alone make no loop of unlike work
        kept = slice(fitting[0], fitting[-1] + 1)
        # An occurrence soon after another starts no step.
        opens = np.append(True, 2 * sizes[kept] >= self.size)
        self.positions = positions[fitting[0] : fitting[-1] + 2][opens]
        self.periods, self.covered = len(fitting), int(sizes[fitting].sum())
        # A warm-up has long pauses, and new kernels. Neither should count for much.
        have_news = np.isin(fitting, novel)
        usual = float(np.median(np.diff(sequence.times[positions])[fitting]))
        self.time = usual * (len(fitting) - 0.9 * np.count_nonzero(have_news))


class _Sequence:
    """Commands in the order of their enqueues."""

    def __init__(self, account: Account, commands: Ints, classes: Ints) -> None:
        schedule, c = account.schedule, account.schedule.commands
        order = np.argsort(c.row[commands], kind="stable")
        self.commands = commands = commands[order]
        self.times = np.maximum.accumulate(schedule.start[commands])
        kernels, ends = c.classes.kernel[classes[order]], schedule.end[commands]
        self.names = np.where(kernels >= 0, kernels + len(Kind), c.kind[commands])
        self.is_kernel, self.durations = c.is_kernel[commands], ends - schedule.start[commands]
        self.firsts = np.unique(self.names, return_index=True)[1]
        self.entered = c[commands].entered
        waiters = c.waiter[commands]
        self.after_waits = np.flatnonzero(
            np.append(True, (waiters[:-1] >= 0) & (np.diff(waiters) != 0))
        )
        gaps = np.maximum(self.times[1:] - np.maximum.accumulate(ends)[:-1], 0)
        # Half of the idle time is in gaps of this length or more.
        ranked = np.sort(gaps)
        usual = ranked[np.searchsorted(ranked.cumsum(), ranked.sum() / 2)]
        pauses = gaps > max(usual / 3, 10 * np.median(self.durations), MILLISECOND)
        self.after_pauses = np.append([0], np.flatnonzero(pauses) + 1)

    def landmarks(self) -> list[_Landmark]:
        recurring = [own for _, own in groups(self.names) if len(own) > _MIN_PERIODS]
        named = sorted(recurring, key=lambda own: own[0])[-_MAX_LANDMARKS:]
        unnamed = (own for own in (self.after_waits, self.after_pauses) if len(own) > _MIN_PERIODS)
        landmarks = [_Landmark(own, self, is_named=True) for own in named]
        landmarks += [_Landmark(own, self, is_named=False) for own in unnamed]
        return [each for each in landmarks if each.periods >= _MIN_PERIODS]

    def step_landmark(self) -> _Landmark | None:
        if not (landmarks := self.landmarks()):
            return None
        longest = max(landmarks, key=lambda each: each.time * (1 if each.is_named else 0.8))
        part = slice(longest.positions[0], longest.positions[-1])
        alike = [
            each
            for each in landmarks
            if _overlap(each.positions, part) >= _MIN_COVERAGE * (part.stop - part.start)
            and each.covered >= _MIN_COVERAGE * longest.covered
        ]
        level = max(alike, key=lambda each: (each.size, each.is_named))
        while inner := [each for each in alike if level.min_inner * each.size <= level.size]:
            if self._is_step(
                part, finer := max(inner, key=lambda each: (each.size, each.is_named))
            ):
                break
            level = finer
        # Of the level's landmarks that reach furthest, the earliest kernel.
        own = [each for each in alike if 0.8 * level.size <= each.size <= level.size]
        own = [each for each in own if each.is_named] or own
        furthest = 0.98 * max(each.periods for each in own)
        return min(
            (each for each in own if each.periods >= furthest),
            key=lambda each: (not self.is_kernel[each.positions[0]], each.positions[0]),
        )

    def _is_step(self, part: slice, inner: _Landmark) -> bool:
        """Whether a repetition of `inner` is less than a step."""
        repeats = np.ptp(np.searchsorted(inner.positions, (part.start, part.stop)))
        waits = np.ptp(np.searchsorted(self.after_waits, (part.start, part.stop)))
        has_waits = 0.9 * repeats <= waits <= 3 * repeats
        calls = 1 + np.count_nonzero(np.diff(self.entered[part]))  # one may issue many commands
        if (inner.size == 1 and not has_waits) or repeats > 2 * calls:
            return True
        names, durations = (
            each[part][self.is_kernel[part]] for each in (self.names, self.durations)
        )
        outside = np.bincount(names)[names] < 0.6 * repeats
        share = max(
            outside.sum() / max(len(names), 1), durations @ outside / max(durations.sum(), 1)
        )
        return bool(share >= (_OWN_SHARE_AROUND_WAITS if has_waits else _OWN_SHARE))


def _overlap(positions: Ints, part: slice) -> int:
    return int(min(positions[-1], part.stop) - max(positions[0], part.start))


def declared_loop(account: Account, edges: list[int]) -> Loop | None:
    """The loop whose steps the host began at `edges`, the last of which is an end. Where the device
    lags, a step lasts until its commands have run."""
    schedule, commands = account.schedule, account.commands
    commands = commands[np.argsort(schedule.commands.row[commands], kind="stable")]
    bounds = np.unique(np.clip(np.array(edges, np.int64), *account.window))
    firsts = np.searchsorted(schedule.commands[commands].entered, bounds)
    if not len(used := np.flatnonzero(np.diff(firsts))):
        return None
    kept = np.append(used, used[-1] + 1)  # a profiler ends in a step that has barely begun
    done = np.maximum.accumulate(np.append([0], schedule.end[commands]))
    starts = np.minimum(np.maximum(bounds, done[firsts])[kept], account.window.end)
    window, count = Window(int(starts[0]), int(starts[-1])), int(np.ptp(firsts))
    if not window.length or 2 * count < len(commands):
        return None
    openers = commands[np.minimum(firsts[kept], len(commands) - 1)]
    return Loop(openers, starts, window, len(used), count, is_declared=True)


def find_loop(account: Account) -> Loop | None:
    """The loop that takes the most time. In a long run its middle is read, and the whole window is
    taken to be like that."""
    if (count := account.issued_count) <= _MIN_PERIODS:
        return None
    sequence = _Sequence(account, *_middle_commands(account))
    if not (landmark := sequence.step_landmark()):
        return None
    positions = _without_slow_ends(landmark.positions, sequence)
    openers, periods = sequence.commands[positions], len(positions) - 1
    starts = np.maximum.accumulate(account.schedule.start[openers])
    window, within = Window(int(starts[0]), int(starts[-1])), int(positions[-1] - positions[0])
    if not window.length or not sequence.is_kernel[positions[0] : positions[-1]].any():
        return None
    if count > _MAX_COMMANDS:
        if within < _MIN_COVERAGE * _MAX_COMMANDS:
            return None
        window, periods, within = account.window, round(periods * count / within), count
    return Loop(openers, starts, window, periods, within, is_estimated=count > _MAX_COMMANDS)


def _middle_commands(account: Account) -> tuple[Ints, Ints]:
    """The middle in the order of their enqueues, which is that of their rows, and their classes."""
    c, rows = account.schedule.commands, account.schedule.commands.row
    if len(c.classes.graph_nodes):  # a cut through a replay would leave its nodes as commands
        commands, classes = one_for_each_replay(c, account.commands)
        spare = max(len(commands) - _MAX_COMMANDS, 0) // 2
        kept = np.argsort(rows[commands], kind="stable")[spare:][:_MAX_COMMANDS]
        return commands[kept], classes[kept]
    ran, middle = account.ran, middle_of(account.issuers, _MAX_COMMANDS)
    commands = positions_where(
        len(rows), lambda b: ran[b] & (rows[b] >= middle.start) & (rows[b] < middle.stop)
    )
    return commands, c.command_class[commands]


def _without_slow_ends(positions: Ints, sequence: _Sequence) -> Ints:
    """Leaves out steps near either end that are far slower than any in between. A pause that
    recurs, as between epochs, is part of the loop. Warm-up may last while new kernels appear."""
    took = np.diff(sequence.times[positions])
    if not (edge := min(max(len(took) // 4, 1), (len(took) - _MIN_PERIODS + 1) // 2)):
        return positions
    news = np.searchsorted(positions, sequence.firsts, "right")
    lead = max(edge, news[news <= len(took) // 2].max(initial=0))
    is_slow = took > 1.5 * took[lead:-edge].max()
    # Further in, a hiccup is part of the loop, and only a long pause parts it from something else.
    inner = slice(news[news <= lead].max(initial=0) + 2, -2)
    is_slow[inner] &= took[inner] > 0.1 * took.sum()
    early = news[(news > 0) & (news <= min(edge, 3))] - 1
    is_slow[early] |= took[early] > 1.15 * np.median(took)
    slow = np.flatnonzero(is_slow)
    first = slow[slow < lead].max(initial=-1) + 1
    last = slow[slow >= lead].min(initial=len(took))
    return positions[first : last + 1]
