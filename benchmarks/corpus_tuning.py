"""What `tune` gains on the corpus's flawed programs, beside what their hand-made cures gain.

python benchmarks/corpus_tuning.py [NAME...] --out FOLDER [--jobs N] [--in-turn] [--only PART]

Tunings that run at once share the GPU, which makes them slower and blurs their own figures. With
--in-turn they share only the time of their imports. Each fix is then judged on a GPU of its own, by
the rate that the program prints under `apply`, against the rate of its cure.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CORPUS = Path(__file__).resolve().parents[1] / "corpus"
sys.path.insert(0, str(CORPUS))

from record import command_for  # noqa: E402

WHYIDLE = [sys.executable, "-m", "whyidle"]
IN_TURN = Path(__file__).resolve().with_name("in_turn.py")
TOLERANCE = ["--tolerance", "1e-2"]
UNCHECKED = ["--accept-different"]  # for a program that never reads its results
# The programs whose cure has a remedy. Another algorithm of cuDNN's rounds otherwise.
FLAGS = {
    "detector_train": TOLERANCE,
    "assign_cells": [],
    "photo_classifier": [],
    "token_finetune": [],
    "spoken_words": [],
    "replay_learner": [],
    "crystal_energy": [],
    "radiance_field": [],
    "click_model": [],
    "density_flow": TOLERANCE,
    "antenna_spectra": [],
    "rank_scores": [],
    "slice_filter": [],
    "nonce_miner": [],
    "terrain_shade": UNCHECKED,
    "particle_density": UNCHECKED + TOLERANCE,
    "story_model": TOLERANCE,
    "plant_classifier": TOLERANCE,
    "frame_denoiser": TOLERANCE,
    "wide_regressor": TOLERANCE,
}
ENOUGH, MAX_SECONDS = 0.8, 300
RATES = json.loads((CORPUS / "rates.json").read_text())
LARGE_GAIN = 4  # from which the flawed rate hardly matters, and is not measured again


def taking_turns(command):
    return [command[0], IN_TURN, *command[1:]] if command[0] == sys.executable else command


def tune(name, command, options):
    flags = ["--budget", options.budget, "-o", f"{name}.toml", "--save", f"{name}.json"]
    command = taking_turns(command) if options.in_turn else command
    words = [*WHYIDLE, "tune", "--yes", "--force", *flags, *FLAGS[name], "--", *command]
    began, folder = time.monotonic(), options.out
    (folder / f"{name}.toml").unlink(missing_ok=True)  # or an earlier tuning's fix would be judged
    with (folder / f"{name}.txt").open("w") as screen:
        code = subprocess.run(words, cwd=folder, stdout=screen, stderr=screen).returncode
    seconds = time.monotonic() - began
    (folder / f"{name}.seconds").write_text(f"{seconds:.0f}")
    result = {"fix": ""} if code else json.loads((folder / f"{name}.json").read_text())
    said = f"{result['speedup']:.1f}× by {result['fix']}" if result["fix"] else "no fix"
    print(f"{name}: {said}, in {seconds:.0f} s (exit {code})", flush=True)


def rate(command, folder):
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    return float(match[1]) if (match := re.search(r"^RATE (\S+)", output, re.M)) else float("nan")


def judge(name, command, options):
    """Whether its fix is good enough."""
    if not (options.out / f"{name}.toml").exists():
        print(f"{name}: no fix", flush=True)
        return False
    command, shares = taking_turns(command), []
    arms = {"fix": [*WHYIDLE, "apply", f"{name}.toml", "--", *command], "cure": [*command, "fixed"]}
    if (gain := RATES[name]["cured"] / RATES[name]["flawed"]) < LARGE_GAIN:
        arms["flawed"] = command
    for _ in range(options.rounds):
        rates = {arm: rate(arms[arm], options.out) for arm in random.sample(list(arms), len(arms))}
        flawed = rates.get("flawed", rates["cure"] / gain)
        shares.append((rates["fix"] - flawed) / (rates["cure"] - flawed))
    seconds = int((options.out / f"{name}.seconds").read_text())
    said = ", ".join(f"{share:.0%}" for share in shares)
    last = ", ".join(f"{arm} {rates[arm]:.4g}" for arm in arms)
    print(f"{name}: {said} of the cure's gain, in {seconds} s. Last rates: {last}", flush=True)
    return statistics.median(shares) >= ENOUGH and seconds <= MAX_SECONDS


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FLAGS))
    parser.add_argument("--out", type=Path, required=True, help="for each report, result and fix")
    parser.add_argument("--jobs", type=int, default=1, help="tunings that run at once")
    parser.add_argument("--in-turn", action="store_true")
    parser.add_argument("--budget", default="5m")
    parser.add_argument("--rounds", type=int, default=3, help="in which a fix is judged")
    parser.add_argument("--only", choices=["tune", "judge"])
    options = parser.parse_args()
    if unknown := set(options.names) - FLAGS.keys():
        parser.error(f"the corpus has no {min(unknown)} with a remedy")
    options.out = options.out.resolve()
    options.out.mkdir(parents=True, exist_ok=True)
    commands = {
        name: command_for(next((CORPUS / "programs").glob(f"{name}.*")), options.out)
        for name in options.names
    }
    if options.only != "judge":
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(lambda name: tune(name, commands[name], options), commands))
    if options.only != "tune":
        in_python = [name for name, command in commands.items() if command[0] == sys.executable]
        with ThreadPoolExecutor(min(options.jobs, 3)) as pool:
            passed = sum(pool.map(lambda name: judge(name, commands[name], options), in_python))
        passed += sum(judge(name, commands[name], options) for name in commands.keys() - in_python)
        print(
            f"{passed} of {len(commands)} got {ENOUGH:.0%} of the cure's gain in {MAX_SECONDS} s."
        )


if __name__ == "__main__":
    main()
