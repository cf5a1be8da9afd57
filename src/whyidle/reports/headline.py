from whyidle.arrays.intervals import Visits
from whyidle.ledger.analysis import Analysis, Verdict
from whyidle.ledger.causes import Cause
from whyidle.ledger.evidence import has_failed
from whyidle.ledger.fullness import PEAKS, fullness_of
from whyidle.reports.ledger_rows import shown_loop
from whyidle.text import shortened
from whyidle.units import show_count, show_exit_code, show_share, show_time


def headline(analysis: Analysis) -> str:
    return " ".join(headlines(analysis))


def headlines(analysis: Analysis) -> list[str]:
    """The headline's sentences: any failure, then the verdict."""
    code = show_exit_code(analysis.manifest.exit_code or 0)
    failure = [f"The program failed with exit code {code}."] * has_failed(analysis.manifest)
    return [*failure, _verdict(analysis)]


def _verdict(analysis: Analysis) -> str:
    main, verdict = analysis.main, analysis.verdict
    length = show_time(analysis.window.length)
    region = None if analysis.region is None else f"region {shortened(analysis.region, 60)}"
    length += f" in {region}" if region else ""
    if not main:
        if verdict == Verdict.NOT_USED:
            return f"GPU not used: no kernel ran in {length}"
        return f"GPU not observed: {analysis.why_not_observed}"
    name = main.device.name
    launches = show_count(main.launch_count, "kernel") + (f" in {region}" if region else "")
    ran = f"ran kernels for {show_share(main.share(Cause.KERNEL))} of {length}"
    if verdict == Verdict.NOT_OBSERVED:
        return f"GPU not observed: {name} ran {launches}, but {analysis.why_not_observed}"
    if (loop := shown_loop(analysis)) and analysis.steady:
        step = show_time(loop.mean)
        is_even = abs(loop.median - loop.mean) < 0.2 * loop.mean
        noun = "visit" if isinstance(analysis.job, Visits) else "step"
        each = f"each {step} {noun}" if is_even else f"an average {noun} of {step}"
        each = each if loop.steps > 1 else f"one {noun} of {step}"
        each += f" {'to' if noun == 'visit' else 'in'} {region}" if region else ""
        share = show_share(analysis.steady.share(Cause.KERNEL))
        ran = f"runs kernels for {share} of {each}"
        ran += f" ({'about ' * loop.is_estimated}{loop.steps:,} {noun}s)" * (loop.steps > 1)
    if verdict == Verdict.CPU_DEVICE:
        shown = analysis.steady if analysis.manifest.trace and analysis.steady else main
        untimed = shown.unknown_share > shown.share(Cause.KERNEL)
        return f"No GPU used: the CPU device {name} " + (f"ran {launches}" if untimed else ran)
    judged = analysis.decisive
    if verdict == Verdict.BUSY and judged and judged.window != main.window and not loop:
        part = "its steady state" if judged is analysis.steady else "the time after --ready"
        share = f"{show_share(judged.share(Cause.KERNEL))} of {part}"
        ran = f"ran kernels for {share} ({show_time(judged.window.length)} of {length})"
    fullness = fullness_of(judged) if verdict == Verdict.BUSY and judged else None
    if fullness and (peak := fullness.nearest_peak):
        ran += f", at {show_share(peak[1])} of its {PEAKS[peak[0]]} peak"
    return f"GPU {verdict}: {name} {ran}"
