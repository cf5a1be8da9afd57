"""From a finding's class to its cause, on a virtual clock."""

import re

import pytest
from made_up import report, saved
from virtual import MIB, MS, PID, ROUND_TRIP, SECOND, US, Program, table

from whyidle.findings.diagnosis import Diagnosis
from whyidle.findings.known_causes import known_causes
from whyidle.findings.mechanism import Mechanism
from whyidle.findings.rulebook import all_rules
from whyidle.ledger.analysis import Analysis
from whyidle.recording import manifest as m
from whyidle.recording.checks import checked
from whyidle.recording.states import State
from whyidle.reports import json_report
from whyidle.spool.python_source import outline
from whyidle.tuning.proposals import propose

SITE = "/venv/lib/python3.12/site-packages"
MAIN = m.Frame("python", "<module>", "/src/job.py", 99, call="main()")


def at(line, call=None, *below):
    """A stack from the user's line down. `below` are FILE:FUNCTION under the installed packages."""
    inner = [
        m.Frame("python", each.split(":")[1], f"{SITE}/{each.split(':')[0]}", 5) for each in below
    ]
    return [*reversed(inner), m.Frame("python", "step", "/src/job.py", line, call=call), MAIN]


def looping(host, steps=50, **settings):
    job = Program(python=True, **settings)
    for number in range(steps):
        job.launch(10 * MS, at=at(10))
        job.finish(at=at(11))
        host(job, number)
    return job


def findings(run):
    recording = run.recording() if isinstance(run, Program) else run
    found = json_report.render(Diagnosis(Analysis(checked(recording))))
    assert found["withheld"] == []
    return found["findings"]


def labels(run):
    return [(finding["rule"], finding["cause"]) for finding in findings(run)]


def test_a_known_cause_with_its_path_and_gain():
    job = looping(lambda job, _: job.compute(30 * MS - ROUND_TRIP, at=at(12, "gc.collect()")))
    (finding,) = findings(job)
    assert (finding["rule"], finding["cause"], finding["recurs"]) == (
        "host-bound",
        "gc-collect",
        True,
    )
    assert [(f["function"], f["line"]) for f in finding["path"][:2]] == [
        ("step", 12),
        ("gc.collect", None),
    ]
    assert finding["speedup"] == pytest.approx(4)
    assert finding["cost_per_step_s"] == pytest.approx(0.03, rel=1e-3)


def test_an_unforeseen_cause_gets_its_path_and_no_advice(tmp_path):
    stack = at(12, "ledger.post()", "acme/books.py:post", "acme/audit.py:verify")
    job = looping(lambda job, _: job.compute(30 * MS, at=stack, function="hash_block"))
    (finding,) = findings(job)
    assert (finding["cause"], finding["fix"]) == (None, "Not known.")
    assert [f["function"] for f in finding["path"]] == ["step", "post", "verify", "hash_block"]
    path, written = (
        saved(job.recording(), tmp_path / "run"),
        "job.py:12 in step → ledger.post() → acme.audit.verify → hash_block",
    )
    assert written in report(path).stdout
    assert written in report(path, "--markdown").stdout
    report(path, "--html", tmp_path / "page")
    assert written in (tmp_path / "page").read_text()


def test_two_causes_of_one_class_are_two_findings_and_share_the_ledgers_row(tmp_path):
    def host(job, _):
        job.compute(30 * MS, at=at(12, "gc.collect()"))
        job.compute(20 * MS, at=at(13, "figure.savefig()", "matplotlib/figure.py:savefig"))

    found = findings(job := looping(host))
    assert [(f["cause"], f["where"][0]["line"]) for f in found] == [
        ("gc-collect", 12),
        ("plotting", 13),
    ]
    assert [f["cost_per_step_s"] for f in found] == pytest.approx([0.03, 0.02], rel=0.02)
    assert "60% of it at job.py:12" in report(saved(job.recording(), tmp_path / "run")).stdout


@pytest.mark.parametrize(("plotting", "joint"), [(20, ["6.0"]), (4, [])])
def test_the_gain_of_curing_both_is_given_where_it_is_far_more(tmp_path, plotting, joint):
    def host(job, _):
        job.compute(30 * MS - ROUND_TRIP, at=at(12, "gc.collect()"))
        job.compute(plotting * MS, at=at(13, "figure.savefig()", "matplotlib/figure.py:savefig"))

    text = " ".join(report(saved(looping(host).recording(), tmp_path / "run")).stdout.split())
    assert re.findall(r"the other host-bound work: up to ([\d.]+)×", text) == joint


def test_a_cause_is_one_finding_with_its_symptoms():
    job = Program("cuda")
    for number in range(2000):
        job.launch(2 * US, f"kernel{number % 5}", at=12)
        job.compute(15 * US)
    job.finish()
    (finding,) = findings(job)
    assert (finding["rule"], finding["symptoms"]) == ("missing-graph", ["launch-bound"])


def test_what_is_paid_once_comes_after_what_recurs(tmp_path):
    job = Program(python=True)
    job.call("context")
    job.compute(20 * SECOND, at=at(5, "prepare()"))
    for _ in range(50):
        job.launch(10 * MS)
        job.finish()
        job.compute(5 * MS, at=at(12, "gc.collect()"))
    found = findings(job)
    assert [(f["rule"], f["recurs"]) for f in found] == [
        ("host-bound", True),
        ("slow-warm-up", False),
    ]
    assert (
        "Once, before the first step: 20 s" in report(saved(job.recording(), tmp_path / "r")).stdout
    )


def test_one_long_pause_in_the_loop_is_no_known_cause():
    job = looping(lambda job, n: job.compute(SECOND * (n == 25), at=at(12, "gc.collect()")))
    (finding,) = findings(job)
    assert (finding["cause"], finding["recurs"], finding["speedup"]) == (None, False, None)


def test_a_long_stage_after_the_loop_is_paid_once():
    job = looping(lambda job, _: None)
    job.compute(3 * SECOND, at=at(20, "summarize()"))
    job.call("free")
    (finding,) = findings(job)
    assert (finding["rule"], finding["recurs"], finding["where"][0]["line"]) == (
        "host-bound",
        False,
        20,
    )


def test_a_pause_in_some_steps_says_how_often(tmp_path):
    stack = at(12, "torch.save()", "torch/serialization.py:save")
    job = looping(lambda job, n: job.compute(200 * MS * (n % 10 == 5), at=stack), steps=101)
    text = " ".join(report(saved(job.recording(), tmp_path / "run")).stdout.split())
    assert "an average step of 30 ms" in text
    assert "20 ms a step, in pauses of 200 ms about every 10 steps" in text


@pytest.mark.parametrize(
    ("write_line", "read_line", "cause"),
    [
        (13, None, "host-preparation"),
        (None, 11, "host-postprocessing"),
        (13, 11, "host-round-trip"),
        (8, None, None),
    ],
)
def test_array_work_is_tied_to_the_transfers_around_it(write_line, read_line, cause):
    """Work that comes after the upload in the source does not make its data."""
    job = Program(python=True)
    for _ in range(50):
        if write_line:
            job.write(MIB, 100 * US, at=at(write_line))
        job.launch(5 * MS, at=at(10))
        job.read(MIB if read_line else 4, 100 * US, at=at(read_line or 11))
        job.compute(20 * MS, at=at(12, "np.sort()"), function="sort")
    recording = job.recording()
    frames = recording.manifest.frames
    frames[frames.index(m.Frame("/opt/job", "sort"))] = m.Frame(f"{SITE}/numpy/_core/m.so", "sort")
    assert labels(recording) == [("host-bound", cause)]


@pytest.mark.parametrize(
    ("delay", "throttled", "cause"),
    [(0.1, 0, None), (0.7, 0, "no-free-core"), (0.7, 0.7, "cpu-throttled")],
)
def test_time_with_no_core(delay, throttled, cause):
    job = looping(lambda job, _: job.compute(30 * MS, at=at(12, "work()")))
    assert labels(short_of_cores(job, delay, throttled)) == [("host-bound", cause)]


@pytest.mark.parametrize(
    ("library", "tried"),
    [("libm.so.6", []), ("libgomp.so.1", ["OMP_NUM_THREADS=1"])],
)
def test_a_lack_of_cores_hides_no_flaw_on_its_line(library, tried):
    def host(job, _):
        job.allocate(MIB, 20 * MS, at=at(12))
        job.free(MIB, at=at(12))
        job.compute(15 * MS, at=at(12))

    recording = short_of_cores(looping(host, api="cuda", libraries=[f"/lib/{library}"]), 0.7, 0)
    assert labels(recording) == [("buffer-churn", None), ("host-bound", "no-free-core")]
    diagnosis = Diagnosis(Analysis(recording))
    proposed = [each.label for each in propose(diagnosis, diagnosis.findings)]
    assert proposed == ["reuse-cuda-memory", *tried]


def short_of_cores(job, delay, throttled):
    recording = job.recording()
    times = list(range(0, recording.manifest.wall, 100 * MS))
    delays, throttling = ([int(share * time) for time in times] for share in (delay, throttled))
    recording.tables["scheduling"] = table(
        "scheduling", time=times, tid=PID, run_delay=delays, throttled=throttling
    )
    return recording


@pytest.mark.parametrize(
    ("system", "cause"),
    [
        ({"cores": "16"}, "loader-needs-workers"),
        ({"cores": "16", "allowed_cores": "4"}, "loader-at-its-limit"),
        ({}, None),
    ],
)
def test_more_workers_are_advised_only_with_cores_to_spare(system, cause):
    stack = at(12, "next()", "torch/utils/data/dataloader.py:_get_data")
    job = looping(lambda job, _: job.block(30 * MS, State.LOCK, at=stack, others=4), system=system)
    assert labels(job) == [("starved-loader", cause)]


@pytest.mark.parametrize(
    ("stack", "facts", "users"),
    [
        # A library on PYTHONPATH, known by its compiled part or by how it was installed.
        (
            ["/src/job.py", "/deps/openmm/openmm.py"],
            {"libraries": ["/deps/openmm/_mm.cpython-312-x.so"]},
            0,
        ),
        (["/src/job.py", "/src/deps/acme/a.py"], {"package_folders": ["/src/deps"]}, 0),
        # The user's own modules, with a compiled part.
        (["/src/job.py", "/src/ops/a.py"], {"libraries": ["/src/ops/_c.cpython-312-x.so"]}, 1),
        # An installed program, from its script or with -m.
        (["/venv/bin/acme", f"{SITE}/acme/train.py", f"{SITE}/numpy/a.py"], {}, 1),
        ([f"{SITE}/acme/__main__.py", f"{SITE}/acme/train.py", f"{SITE}/numpy/a.py"], {}, 1),
        # An installed tool that runs the user's code.
        (["/venv/bin/tool", f"{SITE}/tool/a.py", "/src/job.py", f"{SITE}/tool/b.py"], {}, 2),
    ],
)
def test_the_users_line_wherever_code_is_installed(stack, facts, users):
    frames = [m.Frame("python", "f" if i else "<module>", file, 7) for i, file in enumerate(stack)]
    job = Program(python=True, **facts)
    for _ in range(50):
        job.launch(5 * MS)
        job.finish()
        job.compute(20 * MS, at=frames[::-1])
    (finding,) = findings(job)
    assert finding["where"][0]["file"] == finding["path"][0]["file"] == stack[users]


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("loss.item()", "loss.item()"),
        ("post('https://u:secret@host', key=1234).json()", "post().json()"),
        ("table['password'].iloc[3]", "table[...].iloc[...]"),
        ("'secret'.join(words)", "....join()"),
        ("x * 12345 +\n    y", "x * ... + y"),
        ("größe(1)", "größe()"),
        ("for x in y: pass", None),
        ("'secret'", None),
    ],
)
def test_an_operation_is_kept_with_its_names_only(source, shown):
    assert outline(source.encode()) == shown


@pytest.mark.parametrize("cause", known_causes(), ids=lambda cause: cause.name)
def test_each_known_cause_is_well_formed(cause):
    for text in (cause.stack, cause.within, cause.unless, cause.seen, cause.cpu, cause.kernels):
        re.compile(text)
    assert all(hasattr(Mechanism, sign) for sign in cause.signs + cause.lacks)
    conditions = cause.stack, cause.within, cause.cpu, cause.variable, cause.signs
    assert cause.classes in ((), ("kernel",)) or any(conditions)
    assert cause.source.startswith("https://")
    assert "{" not in cause.manual
    names = [each.name for each in (*known_causes(), *all_rules())]
    assert names.count(cause.name) == 1


@pytest.mark.parametrize(
    ("below", "advice"),
    [
        ("jax/_src/compiler.py:backend_compile", "JAX_COMPILATION_CACHE_DIR"),
        ("torch/_inductor/compile_fx.py:compile_fx", "TORCHINDUCTOR_CACHE_DIR"),
        ("pandas/io/parsers/readers.py:read_csv", "Prepare the data once"),
    ],
)
def test_a_warm_up_in_a_compiler_is_not_taken_for_loading_data(below, advice):
    job = Program(python=True)
    job.launch(MS, "first", at=at(3))
    job.compute(8 * SECOND, at=at(4, None, below))
    for _ in range(100):
        job.launch(20 * MS, at=at(10))
        job.finish(at=at(11))
    (finding,) = Diagnosis(Analysis(job.recording())).findings
    assert (finding.rule, advice in finding.fix) == ("slow-warm-up", True)


@pytest.mark.parametrize(
    ("call", "is_copy"),
    [("(... * a - ...).astype()", True), ("x.astype() @ (... * a - ...).astype()", False)],
)
def test_an_operands_call_is_not_taken_for_the_operation(call, is_copy):
    job = looping(lambda job, _: job.compute(20 * MS, at=at(12, call)))
    assert (labels(job.recording()) == [("host-bound", "array-copy")]) == is_copy


def test_a_conversion_is_not_charged_with_a_longer_product_on_its_line():
    def host(job, _):
        job.compute(10 * MS, at=at(12, "b.astype()"))
        job.compute(25 * MS, at=at(12, "a @ b.astype()"))

    product, conversion = findings(looping(host))
    assert product["cause"] != conversion["cause"] == "array-copy"
    assert conversion["cost_per_step_s"] == pytest.approx(0.01, rel=0.2)
