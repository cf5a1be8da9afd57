"""The loop and its period, on a virtual clock."""

import random

import pytest
from virtual import MS, ROUND_TRIP, SECOND, US, Program

from whyidle.reports.headline import headline


def train(job, layers=4, wait=True, kernel=MS):
    job.launch(kernel, "embed")
    for _ in range(layers):
        job.launch(kernel, "attend")
        job.launch(kernel, "project")
    job.launch(kernel, "update")
    if wait:
        job.finish()


def loop_of(job):
    job.finish()
    loop = job.analysis().loop
    return loop and (loop.steps, round(loop.median / MS))


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("layers", [1, 4, 24])
def test_a_step_is_not_a_layer(layers, wait):
    job = Program()
    for _ in range(30):
        train(job, layers, wait)
    assert loop_of(job) == (30, 2 * layers + 2)


@pytest.mark.parametrize("wait", [True, False])
@pytest.mark.parametrize("epochs", [2, 3, 8])
def test_a_step_is_not_an_epoch(epochs, wait):
    job = Program()
    for _ in range(epochs):
        for _ in range(20):
            train(job, wait=wait)
        job.launch(MS, "evaluate")
        job.finish()
        job.compute(300 * MS)
    steps, period = loop_of(job)
    assert (period, steps) == (10, 20 * epochs)


@pytest.mark.parametrize("seed", range(5))
def test_steps_that_differ_a_little(seed):
    job, draw = Program(), random.Random(seed)
    for _ in range(60):
        train(job, draw.randint(9, 11), kernel=draw.randint(950, 1050) * US)
        if draw.random() < 0.2:
            job.launch(10 * US, "log")
    steps, period = loop_of(job)
    assert (58 <= steps <= 60, 21 <= period <= 23) == (True, True)


def test_equal_launches_are_parted_by_waits_or_by_pauses():
    for part in (lambda job: job.finish(), lambda job: job.compute(50 * MS)):
        job = Program()
        for _ in range(20):
            for _ in range(8):
                job.launch(MS)
            part(job)
        assert loop_of(job)[0] == 20


def test_a_warm_up_with_more_kernel_time_than_the_loop():
    job, draw = Program(), random.Random(0)
    for trial in range(30):
        job.compute(draw.randint(10, 300) * MS)
        for _ in range(draw.randint(1, 9)):
            job.launch(10 * MS, f"trial{trial}")
        job.finish()
    began = job.now
    for _ in range(20):
        train(job, kernel=100 * US)
        job.compute(49 * MS - ROUND_TRIP)
    analysis = job.analysis()
    assert (analysis.loop.steps, analysis.loop.median) == (20, 50 * MS)
    assert analysis.steady.window.start >= began


def test_a_hiccup_does_not_end_the_loop():
    job = Program()
    for number in range(100):
        train(job)
        job.compute(30 * MS * (number in (10, 90)))
    assert loop_of(job) == (100, 10)


def test_a_pipeline_of_unlike_stages_has_no_loop():
    job, draw = Program(), random.Random(1)
    for stage in range(12):
        job.launch(draw.randint(1, 90) * MS, f"stage{stage}")
    assert loop_of(job) is None


def test_a_brief_loop_does_not_stand_for_a_long_run():
    job = Program()
    for _ in range(10):
        train(job, kernel=10 * US)
    job.compute(5 * SECOND)
    assert loop_of(job) is None


def test_a_long_run_is_read_in_its_middle(monkeypatch):
    monkeypatch.setattr("whyidle.ledger.loop._MAX_COMMANDS", 300)
    monkeypatch.setattr("whyidle.ledger.steady_state._LONG_RUN", 300)
    job = Program()
    for _ in range(200):
        train(job)
    assert loop_of(job) == (pytest.approx(200, abs=1), 10)
    assert "(about " in headline(job.analysis())
