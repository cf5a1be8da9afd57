"""The report that follows a run: the verdict, the ledger and the findings first."""

from pathlib import Path

from whyidle.arrays.intervals import Window
from whyidle.findings.coarse_view import CoarseView, coarse_view
from whyidle.findings.cpu_profile import functions_during
from whyidle.findings.diagnosis import Diagnosis
from whyidle.findings.finding import Finding
from whyidle.findings.gaps import recurring_gaps
from whyidle.findings.places import describe
from whyidle.ledger.account import Account
from whyidle.ledger.analysis import Analysis, Verdict
from whyidle.ledger.causes import Cause
from whyidle.ledger.evidence import has_failed
from whyidle.ledger.readings import readings_of
from whyidle.ledger.regions import region_totals
from whyidle.reports import coarse_report, finding_text
from whyidle.reports.busy_text import render_busy_text
from whyidle.reports.caveats import caveats
from whyidle.reports.headline import headlines
from whyidle.reports.ledger_rows import Row, first_rows, rows_of, shown_loop, with_error
from whyidle.reports.page import Page, unbroken
from whyidle.reports.trace_notes import next_after_trace
from whyidle.reports.work_tables import against_ledger, by_family, line_rows, short_names
from whyidle.shells import LOCAL
from whyidle.text import shortened
from whyidle.tuning.proposals import propose
from whyidle.units import (
    show_bytes,
    show_count,
    show_exit_code,
    show_share,
    show_time,
    show_time_if_known,
)

_BRIEF_ROWS, _BRIEF_FINDINGS = 3, 3


def render(diagnosis: Diagnosis, page: Page, saved_as: Path | None, brief: bool) -> None:
    analysis, rows = diagnosis.analysis, _BRIEF_ROWS if brief else 20
    for line in headlines(analysis):
        page.line(line, bold=True)
    if analysis.main:
        _ledger(page, first_rows(analysis, analysis.main))
        if not shown_loop(analysis):
            render_steady_state(page, analysis)
    if coarse := coarse_view(analysis):
        coarse_report.render(coarse, page)
    findings = diagnosis.findings
    if brief:
        findings = ([each for each in findings if each.recurs] or findings)[:_BRIEF_FINDINGS]
    for number, finding in enumerate(findings, 1):
        render_finding(page, finding, f"{number}. ")
    if more := [finding for finding in diagnosis.findings if finding not in findings]:
        page.gap()
        page.paragraph(f"Also found: {', '.join(map(finding_text.label, more))}.")
    render_busy_text(page, diagnosis)
    if analysis.main and shown_loop(analysis):
        render_steady_state(page, analysis)
        if not brief and analysis.steady and analysis.steady.window != analysis.window:
            page.gap()
            page.line(f"All {show_time(analysis.window.length)}:")
            page.table(_cells(page, rows_of(analysis, analysis.main)), left=(0, 1, 4, 5))
    if not brief:
        _minor_findings(page, diagnosis.minor_findings)
    if (analysis.manifest.marks or not brief) and diagnosis.phases:
        render_phases(page, diagnosis)
    render_regions(page, analysis, rows)
    for account in analysis.accounts:
        if account is not analysis.main and account.launch_count:
            page.gap()
            share = show_share(account.share(Cause.KERNEL))
            page.line(f"Also used: {account.device.name} ran kernels for {share}", bold=True)
            if brief:
                continue
            _ledger(page, rows_of(analysis, account))
        render_tables(page, account, rows, with_lines=not brief or analysis.verdict == Verdict.BUSY)
    if analysis.judged and not brief:
        render_gaps(page, analysis.judged)
        _cpu(page, analysis.judged)
    if analysis.main and not brief:
        _memory(page, analysis.main)
    render_footer(page, diagnosis, coarse, saved_as)


def _cells(page: Page, rows: list[Row]) -> list[list[str]]:
    return [
        [
            row.cause.label,
            page.bar(row.share),
            show_time(row.time),
            show_share(row.share),
            row.error.strip(),
            shortened(row.place, 52),
        ]
        for row in rows
    ]


def _ledger(page: Page, rows: list[Row]) -> None:
    page.gap()
    page.table(_cells(page, rows), left=(0, 1, 4, 5))


def paid_once(analysis: Analysis) -> str:
    """A sentence on the time before the loop, or empty."""
    loop, main = shown_loop(analysis), analysis.main
    is_part = analysis.manifest.was_woken or analysis.region is not None
    if is_part or not loop or not main or loop.window.start <= analysis.job.start:
        return ""
    before = main.during(Window(analysis.job.start, loop.window.start))
    parts = {
        "Python's imports": analysis.time_importing(before.idle),
        "compiling": before.ledger[Cause.COMPILE],
        "set-up in the driver": before.ledger[Cause.SETUP],
    }
    name, time = max(parts.items(), key=lambda part: part[1])
    most = f", of which {show_time(time)} for {name}" * (time > before.window.length / 5)
    return f"Once, before the first step: {show_time(before.window.length)}{most}."


def render_steady_state(page: Page, analysis: Analysis) -> None:
    page.gap()
    sentences = []
    if (after_ready := analysis.after_ready) != analysis.window:
        sentences.append(f"Only the {show_time(after_ready.length)} after --ready are judged.")
    if shown_loop(analysis):
        page.paragraph(paid_once(analysis))
    elif steady := analysis.steady:
        warm_up = show_time(steady.window.start - analysis.window.start)
        share = f"{show_share(steady.share(Cause.KERNEL))}{with_error(steady, Cause.KERNEL)}"
        length = show_time(steady.window.length)
        start = (
            "Towards the end" if analysis.manifest.folded_until else f"After {warm_up} of warm-up"
        )
        sentences.append(f"{start}, kernels filled {share} of {length}.")
    if analysis.judged and (readings := readings_of(analysis.judged)):
        parts = [] if readings.load_percent is None else [f"{readings.load_percent:.0f}% load"]
        parts += [] if readings.watts is None else [f"{readings.watts:.0f} W"]
        sentences += [f"{readings.source} read {' and '.join(parts)}."] if parts else []
    page.paragraph(" ".join(sentences))


def render_finding(page: Page, finding: Finding, bullet: str) -> None:
    indent = " " * len(bullet)
    page.gap()
    title = f"{finding_text.heading(finding)} [{unbroken(finding_text.label(finding))}]"
    page.paragraph(title, bullet, bold=True)
    if places := finding_text.places(finding):
        page.paragraph(f"Where: {'; '.join(places)}", indent)
    page.paragraph(finding_text.evidence(finding), indent)
    for line in finding.excerpt.strip().splitlines()[:6]:
        page.line(f"{indent}| {shortened(line, 160)}")
    page.paragraph(f"Fix: {finding.fix}", indent)
    if finding.command:
        page.line(f"{indent}  {finding.command}")


def _minor_findings(page: Page, findings: list[Finding]) -> None:
    if findings:
        page.gap()
        page.line("Also seen, and too cheap to blame in this run:")
    for finding in findings:
        cost = show_time(finding.cost or 0)
        page.paragraph(f"{finding.title} ({cost}) [{finding.rule}]", "  - ")
        where = f" At {describe(finding.where[0])}." if finding.where else ""
        page.paragraph(finding.evidence + where, "    ")


def _memory(page: Page, account: Account) -> None:
    if peak := account.peak_memory:
        levels = " ▁▂▃▄▅▆▇█" if page.has_unicode else " 12345678"
        curve = "".join(levels[max(-(-8 * held // peak), 0)] for held in account.memory_over_time)
        room = show_bytes(account.device.memory_bytes)
        page.gap()
        page.line(f"  Device memory over the run  |{curve}|  up to {show_bytes(peak)} of {room}")


def render_phases(page: Page, diagnosis: Diagnosis, name_width: int = 28) -> None:
    names = short_names(diagnosis.analysis.manifest, name_width)
    rows = [["Phase", "from", "length", "kernel", "idle for", "findings"]]
    for phase in diagnosis.phases:
        part = phase.account
        cause = max((c for c in Cause if c != Cause.KERNEL), key=part.share)
        rows.append(
            [
                names.get(phase.name) or shortened(phase.name, name_width),
                show_time(part.window.start),
                show_time(part.window.length),
                show_share(part.share(Cause.KERNEL)),
                f"{cause.label} {show_share(part.share(cause))}",
                ", ".join(finding.rule for finding in diagnosis.findings_in(phase)[:2]),
            ]
        )
    page.gap()
    page.table(rows, left=(0, 4, 5))


def render_regions(page: Page, analysis: Analysis, most: int, name_width: int = 40) -> None:
    """Marks alone are shown as phases."""
    if not analysis.main or not analysis.manifest.regions or analysis.region is not None:
        return
    rows = [
        [
            shortened(each.name, name_width),
            f"{each.visits:,}",
            show_time(each.time),
            show_time(each.time / each.visits),
            show_share(each.kernel / each.time),
        ]
        for each in region_totals(analysis.main, most)
        if most > _BRIEF_ROWS
        or each.time >= analysis.window.length / 100  # libraries have their own
    ]
    if rows:
        page.gap()
        page.table([["Region", "visits", "total", "each", "kernel"], *rows])


def render_tables(
    page: Page, account: Account, most: int, name_width: int = 48, with_lines: bool = True
) -> None:
    names = short_names(account.recording.manifest, name_width)
    kernels = [
        [
            names[row.name],
            f"{row.launches:,}",
            f"{row.timed:,}",
            show_time_if_known(row.total),
            show_time_if_known(row.total, row.launches),
        ]
        for row in account.kernel_table[:most]
    ]
    if kernels:
        page.gap()
        page.table([["Kernel", "launches", "timed", "total", "each"], *kernels])
    if (left_out := len(account.kernel_table) - most) > 0:
        page.line(f"  and {show_count(left_out, 'more kernel')}")
    page.paragraph(against_ledger(account, Cause.KERNEL, most), "  ")
    operators = most > _BRIEF_ROWS
    if with_lines and (lines := line_rows(account, most, name_width * 2 // 3, operators)):
        page.gap()
        page.table([[shortened(place, name_width), *rest] for place, *rest in lines], left=(0, 4))
    if with_lines and (families := by_family(account)):
        page.paragraph(families, "  ")
    transfers = [
        [
            row.kind.label,
            f"{row.count:,}",
            show_bytes(row.size) if row.size else "",
            show_time_if_known(row.total),
        ]
        for row in account.transfer_table[:most]
    ]
    if transfers:
        page.gap()
        page.table([["Transfer", "count", "size", "total"], *transfers])
        page.paragraph(against_ledger(account, Cause.TRANSFER, most), "  ")


def render_gaps(page: Page, account: Account, name_width: int = 30) -> None:
    manifest, window = account.recording.manifest, account.window
    names = short_names(manifest, name_width)
    rows = [
        [
            f"after {names[gap.after]}, before {names[gap.before]}:",
            f"{gap.count:,} × {show_time(gap.total / gap.count)}",
            gap.cause.label,
        ]
        for gap in recurring_gaps(account)
    ]
    if rows:
        page.gap()
        page.table([["Recurring gap", "", "mostly"], *rows], left=(0, 2))
        if window.length < manifest.wall:
            length, start = show_time(window.length), show_time(window.start)
            page.paragraph(f"These gaps are counted in the {length} from {start} on.", "  ")


def _cpu(page: Page, account: Account) -> None:
    page.gap()
    if account.recording.manifest.trace:
        return
    if refusal := account.recording.manifest.cpu_sampling_refused:
        page.paragraph(f"The CPU was not sampled: {refusal}.")
    elif functions := functions_during(account.recording, account.idle):
        rows = [[shortened(describe(f.frame), 70), show_share(f.share)] for f in functions]
        page.table([["On the CPU while the device idled", ""], *rows])


def render_footer(
    page: Page, diagnosis: Diagnosis, coarse: CoarseView | None, saved_as: Path | None
) -> None:
    analysis, manifest = diagnosis.analysis, diagnosis.analysis.manifest
    page.gap()
    shown_above = analysis.verdict == Verdict.NOT_OBSERVED and not analysis.main
    for note in caveats(diagnosis)[shown_above:]:
        page.paragraph(note)
    if manifest.trace:
        page.paragraph(next_after_trace(diagnosis))
        return
    if manifest.outside and manifest.outside.watched_pid is not None:
        has_ended = manifest.outside.watched_has_ended
        page.line(f"The process {'ended while it was watched' if has_ended else 'ran on'}.")
    elif manifest.exit_code is None and not manifest.recovered:
        page.line("The program had not ended by itself, and whyidle stopped it.")
    elif manifest.exit_code and not has_failed(manifest):
        code = show_exit_code(manifest.exit_code)
        page.line(f"The program was interrupted, and ended with exit code {code}.")
    if analysis.main:
        device, host = show_bytes(analysis.main.peak_memory), show_bytes(manifest.peak_host_bytes)
        cost = analysis.recording_cost / manifest.wall
        about = "under 0.1%" if cost < 0.001 else f"about {cost:.1%}"
        about += f" ({show_time(analysis.recording_cost)}), with --exact" if manifest.exact else ""
        if analysis.cost.timing_is_measured and cost >= 0.001:
            about += f", with {analysis.cost.timing / manifest.wall:.1%} measured for timing"
        page.paragraph(f"Peak memory: {device} on the device, {host} on the host.")
        longer = (analysis.step_slowdown or 1) - 1
        in_step = f" It makes a step about {longer:.0%} longer." * (longer > cost + 0.01)
        why = next((each.keeps_cupti for each in manifest.processes if each.keeps_cupti), "")
        if why and longer > 0.03 and analysis.cost.cupti_stayed:
            in_step += f" CUPTI had to stay attached, since the program {why}."
        page.paragraph(f"Recording cost: {about}.{in_step}")
    candidates = [] if manifest.exit_code else propose(diagnosis, diagnosis.findings)
    if fixes := [each.fix for each in candidates if not each.is_advice]:
        flags = "--metric REGEX --duration S " * (
            manifest.exit_code is None and not manifest.recovered and not analysis.any_loop
        )
        flags = "--ready REGEX --load CMD " if manifest.load_ended_at else flags
        flags += "--tolerance 1e-2" * all(fix.needs_tolerance for fix in fixes)
        words = ["whyidle", "tune", *flags.split(), "--", *manifest.command]
        page.line(f"Next: {manifest.shell.join(words)}")
    if coarse:
        coarse_report.render_next_step(coarse, manifest, page)
    if saved_as:
        page.line(f"More: whyidle report {LOCAL.quote(str(saved_as))}")
