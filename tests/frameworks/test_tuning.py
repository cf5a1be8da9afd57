"""`tune` with no flag, on a training job whose kernels run on the simulated CUDA driver."""

import json

import pytest
from cuda_support import use_cuda
from frameworks import FIT, PYTHON, TRAIN

pytestmark = pytest.mark.timeout(300)


def tune(bench, *words, flags=(), kernel="step"):
    use_cuda(bench)
    bench.env["TEST_SIMULATED_GPU"] = kernel
    return bench.whyidle("tune", "--yes", "--json", *flags, "--", PYTHON, *words)


def test_a_job_is_fixed_with_no_flag_and_its_checkpoint_is_kept(bench):
    (checkpoint := bench.folder / "model.pt").write_text("days of work")
    result = json.loads(tune(bench, TRAIN, 15, "collects", checkpoint, flags=["--runs", 1]).stdout)
    assert (result["fix"], result["output"]) == ("gc-freeze", "same")
    assert result["step"].startswith("one update of the weights at train.py:")
    assert (checkpoint.read_text(), result["written_files"]) == ("days of work", [])
    assert f"Trials stopped after 15 steps, before the write to {checkpoint}." in result["notes"]
    (edit,) = result["edits"]
    assert "gc.collect()" in TRAIN.read_text().splitlines()[int(edit["where"].split(":")[1]) - 1]


def test_a_job_of_days_says_what_it_held_back(bench):
    words = TRAIN, 10**9, "busy"
    result = tune(bench, *words, flags=["--steps", 20], kernel="ampere_sgemm_128x64_nn")
    assert {"tf32", "bf16-autocast"} <= {*json.loads(result.stdout)["held_back"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "fix"),
    [((FIT, 10**9, "collects"), "gc-freeze"), ((TRAIN, 10**9, "loads_slowly"), "loader-workers")],
)
def test_a_job_of_days_is_stopped_unasked(bench, words, fix):
    result = json.loads(tune(bench, *words).stdout)
    assert (result["fix"].split()[0], result["output"]) == (fix, "same")


def test_a_wrong_change_is_named_so_even_behind_a_faster_one(bench):
    bench.env["PLANT_SAVES"] = "0.03"
    flags = ["--runs", 1, "--tolerance", "1e-2", "--env", "PLANT=none,stale-gradients,same-batch"]
    trials = json.loads(tune(bench, TRAIN, 15, flags=flags).stdout)["trials"]
    outputs = {
        each["label"]: each["output"] for each in trials if each["label"].startswith("PLANT")
    }
    assert outputs["PLANT=stale-gradients"] == outputs["PLANT=same-batch"] == "different"
    assert outputs["PLANT=none"] == "same"
