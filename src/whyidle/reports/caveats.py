"""What a reader must know before trusting the figures."""

from whyidle.ledger.analysis import Analysis
from whyidle.ledger.causes import Cause
from whyidle.units import MICROSECOND


def caveats(analysis: Analysis) -> list[str]:
    manifest = analysis.manifest
    notes = [f"Not seen: {spot}." for spot in manifest.blind_spots] + manifest.notes
    for account in analysis.accounts:
        name = account.device.name
        brief = account.ledger[Cause.KERNEL] < 100 * MICROSECOND * len(account.launches)
        if account.index in analysis.schedule.commands.nonsense_devices:
            notes.append(f"The timestamps of {name} are nonsense, so its busy time is unknown.")
        elif (
            account.device.type != "cpu"
            and not account.device.calibration
            and brief
            and account.errors[Cause.KERNEL] > 0.01 * account.window.length
        ):
            notes.append(f"{name} could not be calibrated, so its short kernels may read too long.")
    functions = sorted({name for p in manifest.processes for name in p.unrecorded_functions})
    if functions:
        notes.append(
            f"Calls to these extensions, if any, are not recorded: {', '.join(functions)}."
        )
    return notes
