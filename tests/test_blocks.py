"""A run that is analysed in blocks agrees with the same run analysed whole."""

import zipfile

import numpy as np
import polars as pl
import pytest
from made_up import saved
from random_runs import random_run
from support import report_on
from virtual import MS, US, Program

import whyidle
from whyidle.arrays import blocks
from whyidle.arrays.intervals import Window
from whyidle.arrays.narrow import GrowingTable, narrowed
from whyidle.arrays.run_length import Latest, RunLengthArray, ranges_by
from whyidle.arrays.sparse import compacted
from whyidle.capture.recovery import recover
from whyidle.findings.diagnosis import Diagnosis
from whyidle.findings.places import weights_by_site
from whyidle.ledger import timeline, tracks
from whyidle.ledger.analysis import Analysis
from whyidle.recording import archive, bounded_reader, parquet_table
from whyidle.recording.checks import checked
from whyidle.recording.tables import SCHEMAS
from whyidle.reports import json_report
from whyidle.spool.call_numbers import rows_of, runs_of_numbers
from whyidle.spool.chunks import PER_CHUNK, RECORD


def use_blocks_of(rows, patch):
    patch.setattr(blocks, "BLOCK_ROWS", rows)
    patch.setattr(blocks, "_MAX_BLOCKS_AS_ONE", 1)
    patch.setattr(timeline, "_GROUP", max(rows // 4, 1))
    patch.setattr(tracks, "_GROUP", max(rows // 4, 3))


def idle_segments(account):
    idle, gaps = account.idle, account.gaps
    neighbours = gaps.before[idle.gap], gaps.after[idle.gap]
    return sorted(
        zip(idle.start, idle.end, idle.cause, idle.state, idle.call, *neighbours, strict=True)
    )


def facts_of(recording, window):
    analysis = Analysis(recording, window)
    rows = np.arange(-1, len(recording.calls))[::-1]
    return {
        "start": analysis.schedule.start[:].tolist(),
        "end": analysis.schedule.end.tolist(),
        "ledgers": [account.ledger for account in analysis.accounts],
        "bins": [a.timeline.bins.tolist() for a in analysis.accounts],
        "idle": [idle_segments(account) for account in analysis.accounts],
        "sites": weights_by_site(recording, rows, rows + 1).tolist(),
        "kernels": [(a.kernel_table, a.transfer_table) for a in analysis.accounts],
        "errors": [error for a in analysis.accounts for error in a.errors.values()],
    }


@pytest.mark.parametrize("first_seed", [0, 10, pytest.param(20, marks=pytest.mark.slow)])
def test_random_runs_agree(first_seed, monkeypatch):
    for seed in range(first_seed, first_seed + 10):
        recording = checked(random_run(seed))
        wall = recording.manifest.wall
        window = Window(wall // 3, wall - wall // 5) if seed % 2 else None
        whole = facts_of(recording, window)
        whole["errors"] = pytest.approx(whole["errors"], abs=2)  # sums of floats, in another order
        with monkeypatch.context() as patch:
            use_blocks_of(8 + seed % 23, patch)
            for name, facts in facts_of(recording, window).items():
                assert facts == whole[name], f"seed {seed}: {name}"
            json_report.render(Diagnosis(Analysis(recording, window)))


@pytest.fixture(scope="module")
def varied_loop(tmp_path_factory):
    """Gaps of very different lengths, most of which no sample of the CPU catches."""
    job, chance = Program(), np.random.default_rng(0)
    pauses = chance.exponential(200 * US, 40_000) + 50 * MS * (chance.random(40_000) < 0.001)
    for pause in pauses.astype(int).tolist():
        job.launch(5 * US)
        job.finish()
        job.compute(150 * US + pause)
    return saved(job.recording(period=15 * MS), tmp_path_factory.mktemp("varied") / "run")


@pytest.mark.parametrize("start", [0, 1.2345])
def test_a_sample_of_the_gaps_gives_the_same_report(start, varied_loop, monkeypatch):
    path = varied_loop
    whole, listed = report_on(path, start), whyidle.load(path, start=start).tables["idle"]
    use_blocks_of(4096, monkeypatch)
    monkeypatch.setattr(timeline, "MAX_GAPS", 4000)
    thinned = report_on(path, start)
    assert len(whyidle.load(path)._diagnosis.analysis.main.gaps.before) < 10_000
    assert any("random sample" in note for note in thinned["notes"])
    assert not any("random sample" in note for note in whole["notes"])

    (device,), (expected,) = thinned["devices"], whole["devices"]
    for key in ("launches", "ledger_s", "kernels", "cpu_while_idle"):
        assert device[key] == expected[key]
    assert device["steady_state"]["ledger_s"] == expected["steady_state"]["ledger_s"]
    (gap,), (expected_gap,) = device["gaps"], expected["gaps"]
    assert gap["count"] == pytest.approx(expected_gap["count"], rel=0.05)
    assert gap["total_s"] == pytest.approx(expected_gap["total_s"], rel=0.001)
    costs = {finding["rule"]: finding["cost_s"] for finding in whole["findings"]}
    assert "host-bound" in costs
    assert {f["rule"]: f["cost_s"] for f in thinned["findings"]} == pytest.approx(costs, rel=0.02)
    assert whyidle.load(path, start=start).tables["idle"].equals(listed)


def test_records_read_in_batches_give_the_same_tables(bench, tmp_path, monkeypatch):
    exports = bench.whyidle("env", "--folder", tmp_path / "records").stdout
    program = bench.builder.program("surface")
    script = f"{exports}\n{program} threads; {program} counts 50000; {program} allocates"
    assert bench.plain("sh", "-c", script).returncode == 0
    whole = recover(tmp_path / "records")
    use_blocks_of(1000, monkeypatch)
    batched = recover(tmp_path / "records")
    assert batched.manifest.threads == whole.manifest.threads
    assert all(table.equals(whole.tables[name]) for name, table in batched.tables.items())
    with zipfile.ZipFile(saved(batched, tmp_path / "run")) as file:
        assert pl.read_parquet(file.read("calls.parquet")).schema == SCHEMAS["calls"]


@pytest.mark.parametrize("seed", range(10))
def test_a_call_is_found_by_its_number(seed):
    chance = np.random.default_rng(seed)
    opens = np.array([-1, 2**32 - PER_CHUNK, 2**32, 2**32 + 2 * PER_CHUNK])
    chunks = np.zeros(len(opens) * PER_CHUNK, RECORD)
    chunks["handle"][::PER_CHUNK] = opens
    slots = np.flatnonzero(chance.random(len(chunks)) < seed / 9)
    slots = slots[slots % PER_CHUNK > 0]
    runs = GrowingTable(len(chunks))
    runs.extend(runs_of_numbers(chunks, slots))
    numbers = (opens[slots // PER_CHUNK] + slots % PER_CHUNK) % 2**32
    row_of = {int(numbers[row]): row for row in np.flatnonzero(slots >= PER_CHUNK).tolist()}
    asked = np.arange(-2 * PER_CHUNK, 4 * PER_CHUNK).astype(np.uint32)
    assert rows_of(asked, runs).tolist() == [row_of.get(each, -1) for each in asked.tolist()]


@pytest.mark.parametrize("most", [0, 1, 4, 9, 10, 11])
def test_the_middle_of_a_mask(most, monkeypatch):
    use_blocks_of(7, monkeypatch)
    mask = np.arange(30) % 3 == 1
    middle = blocks.middle_of(mask, most)
    assert mask[middle].sum() == min(most, 10)
    assert mask[: middle.start].sum() == max(10 - most, 0) // 2


def test_a_column_is_widened_for_a_later_row():
    table, parts = GrowingTable(9), [[1, -1], [], [300], [2], [-(2**40)]]
    for part in parts:
        table.extend({"value": narrowed(np.array(part, np.int64))})
    assert table["value"].tolist() == [1, -1, 300, 2, -(2**40)]


@pytest.mark.parametrize("seed", range(10))
def test_steps_and_latest_against_plain_arrays(seed):
    chance = np.random.default_rng(seed)
    mask, every = np.append(chance.random(49) < seed / 9, True), np.arange(50)
    steps = RunLengthArray(np.flatnonzero(mask), chance.integers(0, 99, mask.sum()))
    plain = steps.values[np.cumsum(mask) - mask]
    assert (steps[every] == plain).all()
    assert all((steps[first : first + 7] == plain[first : first + 7]).all() for first in range(44))
    assert (Latest(mask)[every] == np.maximum.accumulate(np.where(mask, every, -1))).all()


@pytest.mark.parametrize("share", [0, 0.00001, 0.5, 1])
@pytest.mark.parametrize("kind", [bool, np.int16])
def test_a_compacted_array_has_the_same_values(share, kind):
    values = (np.random.default_rng(0).random(10**6) < share).astype(kind)
    assert (found := compacted(values)).dtype == kind
    assert np.array_equal(found, values)
    assert (found is values) == (share == 0.5 or (share == 1 and kind is not bool))


@pytest.mark.parametrize("seed", range(10))
def test_ranges_stand_for_their_positions(seed):
    chance = np.random.default_rng(seed)
    keys, is_left_out = chance.integers(0, 3, 12).repeat(4), chance.random(48) < 0.2
    found = ranges_by(keys, is_left_out)
    assert found.keys() == set(keys[~is_left_out].tolist())
    for key, ranges in found.items():
        positions = np.flatnonzero((keys == key) & ~is_left_out)
        for at in range(50):
            assert ranges.count_before(at) == np.searchsorted(positions, at)
            assert ranges.between(at, at + 7).tolist() == positions[at : at + 7].tolist()


def test_calls_are_read_in_pieces_of_any_width(tmp_path, monkeypatch):
    job = Program()
    for pause in [0] * 20 + [5000 * MS] + [0] * 20:
        job.launch(5 * US)
        job.sleep(pause + US)
    recording = job.recording()
    monkeypatch.setattr(parquet_table, "ROWS_A_GROUP", 7)
    use_blocks_of(8, monkeypatch)
    path, wide = saved(recording, tmp_path / "run"), SCHEMAS["calls"]
    for load in (archive.load, bounded_reader.load):
        assert load(path).tables["calls"].cast(wide).equals(recording.tables["calls"].cast(wide))
