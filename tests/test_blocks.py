"""A run that is analysed in blocks agrees with the same run analysed whole."""

import numpy as np
import polars as pl
import pytest
from random_runs import random_run

from whyidle.findings.diagnosis import Diagnosis
from whyidle.findings.places import weights_by_site
from whyidle.ledger import timeline, tracks
from whyidle.ledger.analysis import Analysis
from whyidle.ledger.intervals import Window
from whyidle.ledger.steps import Latest, Steps
from whyidle.recording import blocks
from whyidle.recording.checks import checked
from whyidle.recording.narrow import GrowingTable, narrowed
from whyidle.reports import json_report


def use_blocks_of(rows, patch):
    patch.setattr(blocks, "BLOCK_ROWS", rows)
    patch.setattr(blocks, "_MOST_BLOCKS_AS_ONE", 1)
    patch.setattr(timeline, "_GROUP", max(rows // 4, 1))
    patch.setattr(tracks, "_GROUP", max(rows // 4, 3))


def idle_segments(account):
    idle, gaps = account.idle, account.gaps
    neighbours = gaps.before[idle.gap], gaps.after[idle.gap]
    return sorted(zip(idle.start, idle.end, idle.cause, idle.state, idle.call, *neighbours, strict=True))


def facts_of(recording, window):
    analysis = Analysis(recording, window)
    edges = np.linspace(*analysis.window, 8).astype(np.int64)
    rows = np.arange(-1, len(recording.calls))[::-1]
    return {
        "start": analysis.schedule.start.tolist(),
        "end": analysis.schedule.end.tolist(),
        "ledgers": [account.ledger for account in analysis.accounts],
        "bins": [a.timeline.totals_between(edges).tolist() for a in analysis.accounts],
        "idle": [idle_segments(account) for account in analysis.accounts],
        "sites": weights_by_site(recording, rows, rows + 1).tolist(),
        "kernels": [(a.kernel_table, a.transfer_table, a.errors) for a in analysis.accounts],
    }


@pytest.mark.parametrize("first_seed", range(0, 400, 20))
def test_random_runs_agree(first_seed, monkeypatch):
    for seed in range(first_seed, first_seed + 20):
        recording = checked(random_run(seed))
        wall = recording.manifest.wall
        window = Window(wall // 3, wall - wall // 5) if seed % 2 else None
        whole = facts_of(recording, window)
        with monkeypatch.context() as patch:
            use_blocks_of(8 + seed % 23, patch)
            for name, facts in facts_of(recording, window).items():
                assert facts == whole[name], f"seed {seed}: {name}"
            json_report.render(Diagnosis(Analysis(recording, window)))
