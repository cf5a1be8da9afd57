import sys

import pytest
from support import GPU

from whyidle.fixes.fix import Fix
from whyidle.fixes.remedies import HashReads
from whyidle.output_check.observation import Output
from whyidle.output_check.reads import Match, Stream, load_reads, match
from whyidle.output_check.reference import Reference


def stream_of(bench, *arguments, scenario="reads"):
    folder = bench.folder / "-".join(map(str, arguments))
    folder.mkdir(exist_ok=True)
    hook = Fix.of(HashReads(str(folder))).environment(sys.executable)
    env = bench.env | {name: hook[name] for name in ("LD_PRELOAD", "WHYIDLE_REMEDIES")}
    assert bench.plain(f"remedied:{scenario}", *arguments, env=env).returncode == 0
    (stream,) = load_reads(folder).values()
    return stream


@pytest.mark.parametrize("driver", ["pocl", GPU])
def test_only_the_bytes_count_and_not_how_they_were_read(bench, driver):
    whole = stream_of(bench.use(driver), 4096, 1)
    assert whole.length == 4096
    for way, piece in enumerate([13, 1000, 100, 512, 1024]):
        assert match(whole, stream_of(bench, piece, way)) == Match.EQUAL
        assert match(whole, stream_of(bench, piece, way, 1023 * way)) == Match.DIFFERENT


def test_a_read_that_was_never_seen_to_end_is_owned_up_to(bench):
    assert not stream_of(bench, 0, scenario="unasked_read").is_whole
    assert stream_of(bench, 100, 0).is_whole


def test_a_read_that_failed_is_not_taken_for_zeros(bench):
    stream = stream_of(bench.use("pocl"), 0, scenario="failed_read")
    assert (stream.length, stream.is_whole) == (0, False)


def test_a_refused_read_has_no_read_of_ours_ahead_of_it(bench):
    assert stream_of(bench.use("pocl"), 0, scenario="refused_read").length == 4


def reads(*marks, largest=100):
    return {(1, 0): Stream(100 * len(marks), largest, True, (marks[-1], 0), marks)}


def judged(first, second, other):
    return Reference(Output(**first), Output(**second), False).judge(Output(**other)).sameness


def summed(total, time):
    return LONG | {"lines": [f"sum {total} in {time} s"]}


SHORT, LONG, WRONG = ({"reads": reads(*each)} for each in ((1, 2), (1, 2, 3), (1, 9, 9)))
DONE = {"lines": ["done"]}


@pytest.mark.parametrize(
    ("first", "second", "other", "sameness"),
    [
        (LONG, LONG, LONG, "same"),
        (LONG, LONG, WRONG, "different"),
        (LONG, LONG, SHORT, "different"),  # it did less
        (SHORT, SHORT, LONG, "unverifiable"),
        (LONG, LONG, {}, "different"),
        (DONE, DONE, DONE | LONG, "different"),
        # A program that runs for a set time gets further in some runs than in others.
        (SHORT, LONG, LONG, "same"),
        (LONG, SHORT, SHORT, "same"),
        (SHORT, LONG, WRONG, "different"),
        (SHORT, LONG, {"reads": reads(1, 2, 3, largest=300)}, "unverifiable"),
        # A word on stdout says nothing of results that do not repeat.
        (LONG | DONE, WRONG | DONE, LONG | DONE, "unverifiable"),
        (LONG | DONE, WRONG | DONE, LONG | {"lines": ["failed"]}, "different"),
        ({}, {}, {}, "unverifiable"),
        (DONE, DONE, DONE, "same"),
        (DONE, DONE, {"lines": ["done", "and more"]}, "different"),
        ({"lines": ["42", "1 s"]}, {"lines": ["42", "2 s"]}, {"lines": ["41", "2 s"]}, "different"),
        (
            {"lines": ["42", "1 s"]},
            {"lines": ["42", "2 s"]},
            {"lines": ["42", "3 s"]},
            "unverifiable",
        ),
        ({"files": {"a": "1"}}, {"files": {"a": "1"}}, {"files": {"a": "1"}}, "same"),
        ({"files": {"a": "1"}}, {"files": {"a": "1"}}, {"files": {"a": "2"}}, "different"),
        ({"files": {"a": "1"}}, {"files": {"a": "1"}}, {}, "different"),
        (DONE, DONE, DONE | {"files": {"errors": "1"}}, "different"),
        (DONE | {"files": {"a": "1"}}, DONE | {"files": {"a": "2"}}, DONE, "unverifiable"),
        (summed(7, 1), summed(7, 2), summed(7, 3), "same"),
        (summed(7, 1), summed(7, 2), summed(6, 3), "different"),
        ({"files": {"a": "1"}}, {"files": {"a": "2"}}, {"files": {"a": "1"}}, "unverifiable"),
    ],
)
def test_what_counts_as_the_same(first, second, other, sameness):
    assert judged(first, second, other) == sameness
