"""The corpus's grades. `python corpus/score.py` prints them."""

import pytest
import score


@pytest.mark.parametrize("name", score.CASES)
def test_the_top_finding_names_the_cause_and_its_cure(name):
    grade = score.grade(name)
    assert (grade.is_right, grade.cure_is_blamed, grade.keeps_promise) == (True, False, True)


def test_the_corpus_is_large_and_its_recordings_are_small():
    assert len({case["source"] for case in score.CASES.values()}) >= 40
    size = sum(path.stat().st_size for path in score.HERE.glob("recordings/*"))
    assert size < 220_000 * len(score.CASES)


def test_a_report_does_not_depend_on_the_order_of_a_set(bench):
    reports = set()
    for seed in range(5):
        bench.env["PYTHONHASHSEED"] = str(seed)
        path = score.HERE / "recordings/option_quotes.flawed.whyidle"
        reports.add(bench.whyidle("report", "--json", path).stdout)
    (report,) = reports
    assert '"host-bound"' in report
