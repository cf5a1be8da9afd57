"""The stretch of the timeline that shows a finding best."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from whyidle.findings.finding import Finding
from whyidle.findings.scene import Scene
from whyidle.ledger.causes import Cause
from whyidle.ledger.intervals import Window
from whyidle.recording.states import State
from whyidle.recording.tables import TRANSFERS, Ints, Kind, Mask


def _input_and_output(scene: Scene) -> Mask:
    """Reading from the file cache shows as work, and not as a wait."""
    waiting = scene.waiting(State.FILE, State.PIPE, State.NETWORK)
    is_enough = scene.matters(scene.idle.where(waiting).total, share=0.05)
    return waiting if is_enough else scene.caused_by(Cause.HOST_COMPUTE)


# The idle segments that each rule blames. Any other rule with a cost gets the longest gap.
BLAMED: dict[str, Callable[[Scene], Mask]] = {
    "buffer-churn": lambda s: (
        s.caused_by(Cause.SETUP) & s.at_calls(Kind.ALLOCATE, Kind.FREE, Kind.KERNEL, *TRANSFERS)
    ),
    "host-bound": lambda s: s.caused_by(Cause.HOST_COMPUTE) & ~s.overhead | s.others_work,
    "host-sleep": lambda s: s.waiting(State.SLEEP),
    "io-bound": _input_and_output,
    "kernel-churn": lambda s: s.at_calls(Kind.CREATE_KERNEL, Kind.RELEASE_KERNEL),
    "launch-bound": lambda s: s.overhead & ~s.after_wait,
    "lock-wait": lambda s: s.waiting(State.LOCK, State.CHILD) & ~s.others_work,
    "missing-flush": lambda s: s.caused_by(Cause.UNFLUSHED),
    "missing-graph": lambda s: s.overhead & ~s.after_wait,
    "repeated-build": lambda s: s.caused_by(Cause.COMPILE),
    "small-readback": lambda s: s.after_wait if s.after_wait.any() else s.overhead,
    "starved-loader": lambda s: s.host_is_away,
    "sync-every-step": lambda s: s.after_wait,
}
_ABOUT_KERNELS = ("narrow-kernel", "poor-local-size")


@dataclass
class Example:
    what: str
    window: Window


def example_of(finding: Finding, scene: Scene) -> Example | None:
    if finding.rule in ("transfer-bound", "pageable-copy"):
        return _longest("longest transfer", scene, scene.account.transfers)
    if finding.rule in _ABOUT_KERNELS:
        named = (total for total in scene.shapes if finding.evidence.startswith(total.name))
        return next(
            (_longest("longest launch", scene, scene.launches_of(each)) for each in named), None
        )
    if finding.rule == "slow-warm-up":
        warm_up = Window(scene.analysis.job.start, scene.window.start)
        scene = Scene(scene.analysis, scene.account.during(warm_up), is_whole_run=False)
    if finding.cost is None:
        return None
    for searched in (scene, scene.with_warm_up):
        idle = searched.idle
        blamed = idle.where(BLAMED[finding.rule](searched)) if finding.rule in BLAMED else idle
        if blamed.total:
            worst = idle.where(idle.gap == np.bincount(blamed.gap, blamed.length).argmax())
            return Example("worst gap", Window(int(worst.start.min()), int(worst.end.max())))
    return None


def _longest(what: str, scene: Scene, commands: Ints) -> Example | None:
    if not len(commands):
        return None
    start, end = scene.account.schedule.start[commands], scene.account.schedule.end[commands]
    longest = (end - start).argmax()
    return Example(what, Window(int(start[longest]), min(int(end[longest]), scene.window.end)))
