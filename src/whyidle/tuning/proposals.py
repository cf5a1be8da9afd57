"""What is worth trying, given a run's findings."""

import math
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from whyidle.findings.diagnosis import Diagnosis
from whyidle.findings.finding import Finding
from whyidle.findings.gaps import recurring_gaps
from whyidle.findings.scene import Scene
from whyidle.findings.situation import Situation
from whyidle.findings.unused.wrong_device import grade
from whyidle.fixes import remedies
from whyidle.fixes.fix import Fix
from whyidle.fixes.fix_file import can_be_saved
from whyidle.ledger.causes import Cause
from whyidle.recording.states import State
from whyidle.recording.tables import Kind
from whyidle.tuning.candidate import Candidate
from whyidle.tuning.sites import name_sites
from whyidle.units import MILLISECOND

_SCALES = (0.125, 0.25, 0.5, 1.5, 2.0, 3.0, 3.5)
_MOST_FLUSH_SITES = 8
_LONG_WAIT = 2 * MILLISECOND  # a sleeping wait spins for the first of these
Candidates = Iterator[Candidate]


def _alone(remedy: remedies.Remedy) -> Candidate:
    return Candidate(Fix.of(remedy), remedy.for_recorder())


def _reuse_buffers(scene: Scene) -> Candidates:
    if min(len(scene.rows(Kind.ALLOCATE)), len(scene.rows(Kind.FREE))) >= 20:
        yield _alone(remedies.ReuseBuffers())


def _reuse_programs(scene: Scene) -> Candidates:
    yield _alone(remedies.ReusePrograms())


def _shorter_sleeps(scene: Scene) -> Candidates:
    asleep = scene.idle.where(scene.waiting(State.SLEEP) & scene.at_calls(Kind.SLEEP))
    for site, line in islice(name_sites(scene.recording, asleep.call, asleep.time).items(), 2):
        for scale in (0.0, 0.5):
            yield Candidate(Fix.of(remedies.ShortenSleep(site, scale, line)), site)


def _flushes_at_sites(scene: Scene) -> Candidates:
    """The first command that is held may not be the one to flush after, so the others follow."""
    recording, held = scene.recording, scene.idle.where(scene.caused_by(Cause.UNFLUSHED))
    rows = scene.commands.row[scene.account.commands]
    rows = rows[~scene.calls.blocking[rows]]
    # An enqueue is the likelier, the longer the host is away after it.
    following = np.minimum(rows + 1, len(scene.calls) - 1)
    away = np.maximum(scene.calls.end_of(following) - scene.calls.end_of(rows), 1)
    away += np.bincount(held.call + 1, held.time, len(scene.calls) + 1).astype(int)[rows + 1]
    sites = name_sites(recording, rows, away, apart=True)
    for site, line in islice(sites.items(), _MOST_FLUSH_SITES):
        yield _alone(remedies.Flush("after", site, where=line))


def _flushes_at_gaps(scene: Scene) -> Candidates:
    for gap in recurring_gaps(scene.account, most=2):
        if gap.before in scene.manifest.kernels:
            yield _alone(remedies.Flush("after", kernel=gap.before))
    queues = scene.commands.queue[scene.account.ran]
    if len(queues) and queues[0] != queues[-1]:  # they are sorted
        yield _alone(remedies.FlushBeforeWaits())


def _local_sizes(scene: Scene) -> Candidates:
    is_open = [each for each in scene.shapes if math.prod(each.shape.local_size) == 1]
    for total in is_open[:2]:
        shape = total.shape
        for size in (32, 64, 128, 256):
            fits = size <= shape.largest_group and math.prod(shape.global_size) % size == 0
            if fits and total.time > 0.1 * scene.window.length:
                yield Candidate(Fix.of(remedies.LocalSize(total.name, size)), total.name)


def _allocation_limits(scene: Scene) -> Candidates:
    device = scene.device
    for scale in _SCALES:
        if scale * device.max_allocation_bytes <= 0.9 * device.memory_bytes:
            yield Candidate(Fix.of(remedies.MaxAllocation(scale)), "max-allocation", scale)


def _dropped_waits(scene: Scene) -> Candidates:
    waits = scene.account.waits
    waits = waits[scene.calls.of_kind(Kind.FINISH, Kind.WAIT, Kind.READ)[waits]]
    for site, line in islice(name_sites(scene.recording, waits).items(), 1):
        yield Candidate(Fix.of(remedies.DropWait(site, line)), "drop-wait", is_advice=True)


_BY_RULE: dict[str, tuple[Callable[[Scene], Candidates], ...]] = {
    "allocation-capped": (_allocation_limits,),
    "buffer-churn": (_reuse_buffers,),
    "host-sleep": (_shorter_sleeps,),
    "launch-bound": (_reuse_buffers, _flushes_at_gaps),
    "missing-flush": (_flushes_at_sites, _flushes_at_gaps),
    "poor-local-size": (_local_sizes,),
    "repeated-build": (_reuse_programs,),
    "small-readback": (_reuse_buffers, _flushes_at_gaps, _dropped_waits),
    "sync-every-step": (_reuse_buffers, _flushes_at_gaps, _dropped_waits),
    "transfer-bound": (_reuse_buffers,),
}


def _better_devices(situation: Situation) -> Candidates:
    used = max(map(grade, situation.used))
    for gpu in situation.gpus:
        if grade(gpu) > used:
            yield Candidate(Fix.of(remedies.Device(gpu.name, gpu.platform or None)), "device")


def is_cuda(diagnosis: Diagnosis) -> bool:
    """Every command came through CUDA, which the remedies do not reach."""
    traced = diagnosis.analysis.schedule.commands.traced
    return bool(len(traced) and traced.all())


def propose(diagnosis: Diagnosis, findings: list[Finding]) -> list[Candidate]:
    """In the order of the findings."""
    found: list[Candidate] = []
    for finding in findings:
        if finding.variables:
            found.append(Candidate(Fix(finding.variables), next(iter(finding.variables))))
        if finding.rule == "wrong-device":
            found += _better_devices(Situation(diagnosis.analysis))
        for proposer in _BY_RULE.get(finding.rule, ()):
            found += proposer(diagnosis.scene) if diagnosis.scene else ()
    if diagnosis.scene and diagnosis.scene.account.is_untimeable:  # held work would not show
        found += _flushes_at_sites(diagnosis.scene)
    if is_cuda(diagnosis):
        found = [each for each in found if not each.fix.needs_opencl]
    usable = (each for each in found if all(map(can_be_saved, each.fix.remedies)))
    return list({repr(each.fix): each for each in usable}.values())


def spins(scene: Scene | None) -> bool:
    """Whether waiting for the device takes much of a core."""
    if not scene or scene.device.type == "cpu" or scene.account.is_traced:
        return False
    polls, waits = (scene.calls.duration[rows] for rows in (scene.rows(Kind.POLL), scene.waits))
    spinning = min(scene.cpu_time_in_waits, waits[waits > _LONG_WAIT].sum()) + polls.sum()
    return bool(spinning > scene.window.length / 4)


def has_room_for_copies(diagnosis: Diagnosis, copies: int) -> bool:
    main = diagnosis.analysis.main
    return bool(main and copies * main.peak_memory < 0.9 * main.device.memory_bytes)
