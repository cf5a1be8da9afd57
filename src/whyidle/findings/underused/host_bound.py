"""The device waits while the program works on the CPU.

Raised when the device is idle for a tenth of the time because the thread that feeds it is
computing, or is waiting for other threads that are. Host work that overlaps a kernel is free.

Fix: move that work to the device, make it faster, or do it while the next kernel runs.
"""

from collections.abc import Iterator

from whyidle.findings.cpu_profile import cpu_sentence, functions_during
from whyidle.findings.finding import Finding
from whyidle.findings.scene import Scene
from whyidle.ledger.causes import Cause


def find(scene: Scene) -> Iterator[Finding]:
    computing = scene.caused_by(Cause.HOST_COMPUTE) & ~scene.overhead
    working = scene.idle.where(computing | scene.others_work)
    if not scene.matters(working.total):
        return
    functions = functions_during(scene.recording, working)
    cores = scene.used_during("cpu", working).sum() / working.total
    places = scene.places(working)
    share = working.total / scene.window.length
    on_cores = f", on {cores:.1f} cores" if cores > 1.5 else ""
    hot = [f.frame for f in functions[:1] if f.frame.function and f.frame.module != "python"]
    yield Finding(
        "The device waits while the program works on the CPU",
        f"Host work kept it idle for {share:.0%} of the time{on_cores}."
        + cpu_sentence(scene.recording, functions),
        "Move that work to the device, or queue the next kernel first so that the two overlap."
        + scene.switches.text("host-bound"),
        working.total,
        places[:2] + hot,
        where_is_before=bool(places),
    )
