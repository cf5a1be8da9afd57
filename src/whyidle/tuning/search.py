"""The steps of a tuning, with their results so far, so Ctrl-C loses nothing.

The candidates race against the base, the unchanged command. The fastest of each family that passes
the output check is a winner, and winners whose gains add up form the leader. `low_cpu` is the
leader with sleeping waits. Those two are confirmed on fresh runs. If that fails, each other
promising candidate gets its turn while the budget lasts."""

import dataclasses
import math
from collections.abc import Callable

from whyidle.errors import UserError
from whyidle.experiments.rounds import MAX_ROUNDS
from whyidle.experiments.trial import FailedRunError
from whyidle.findings.diagnosis import Diagnosis
from whyidle.fixes.fix import Fix
from whyidle.fixes.remedies import ShortenSleep, SleepingWaits
from whyidle.ledger.analysis import Analysis, Verdict
from whyidle.output_check.limits import limits_of_check
from whyidle.output_check.reference import Reference
from whyidle.tuning.candidate import Candidate
from whyidle.tuning.confirmation import MIN_ROUNDS, Confirmation
from whyidle.tuning.first_run import FirstRun
from whyidle.tuning.proposals import apis_out_of_reach, has_room_for_copies, propose, spins
from whyidle.tuning.race import MIN_GAIN, USUAL_ROUNDS, race
from whyidle.tuning.trial_runner import TrialRunner
from whyidle.units import SECOND, show_count, show_time

# Reserved for one finalist's check, confirmation and recording.
_FINAL_RUNS = 3 + 2 * MIN_ROUNDS
_SLIGHT = 0.05
# Beside such a gain, the luck of the baseline's runs does not matter, and they are the dear ones.
_VAST_GAIN = math.log(4)


class Search:
    reference: Reference | None = None

    def __init__(self, trial_runner: TrialRunner, tell: Callable[[str], None]) -> None:
        self.trial_runner, self.request, self.tell = trial_runner, trial_runner.request, tell
        self.base = Candidate(Fix(), "")
        self.candidates: list[Candidate] = []
        self.confirmations = [Confirmation(self.request.method, self.base, None, None)]
        self._cut_short: list[Candidate] = []  # still in doubt after half of the budget
        self.analyses: dict[Candidate, Analysis] = {}
        self.written: list[str] = []
        self.held_back: list[Candidate] = []  # for want of a tolerance
        self.notes = limits_of_check()
        self.failed, self._may_change_results = False, True

    @property
    def fresh(self) -> Confirmation:
        return self.confirmations[-1]

    @property
    def _is_frugal(self) -> bool:
        return self.trial_runner.checks_as_it_times

    @property
    def _final_runs(self) -> int:
        return _FINAL_RUNS - 2 * self._is_frugal

    def run(self) -> None:
        first = self.trial_runner.first_run(self.base)
        self.analyses[self.base], diagnosis = first.analysis, Diagnosis(first.analysis)
        self._gather(diagnosis, first)
        if not self.candidates and not spins(diagnosis.context):
            return
        self.notes += first.notes
        # The baseline's output, and one round. A tuning by steps may rather run over.
        self._require_time(MIN_ROUNDS + 1 if self._is_frugal else 2 + 2 + _FINAL_RUNS)
        self._study_baseline(first.ends_at_write)
        self._race(self.base, self._entrants(), MAX_ROUNDS)
        self._complete_curves()
        leader = self._combine(self._winners())
        self._confirm(leader, self._low_cpu(leader, diagnosis))
        while (
            not self.fresh.best
            and self.trial_runner.runs_left >= self._final_runs
            and self._runners_up()
        ):
            if self._passes_check(leader := self._runners_up()[0]):
                self._confirm(leader, self._low_cpu(leader, diagnosis))

    def _gather(self, diagnosis: Diagnosis, first: FirstRun) -> None:
        self.candidates = self.request.candidates()
        asked = {each.label for each in self.candidates}
        findings = diagnosis.findings + diagnosis.minor_findings
        for each in propose(diagnosis, findings, for_kernels=True):
            if each.fix.needs_tolerance and self.request.tolerance is None:
                self.held_back.append(each)
            elif each.label not in asked:
                self.candidates.append(each)
        self.trial_runner.plan(first, self.candidates)
        rules = [finding.rule for finding in diagnosis.findings]
        could_share = diagnosis.analysis.verdict == Verdict.UNDERUSED or "narrow-kernel" in rules
        if (copies := self.request.copies or 2 * could_share) > 1:
            self._add_copies(diagnosis, copies)
        count = show_count(len(self.candidates), "candidate")
        self.tell(f"{diagnosis.analysis.verdict}; found {', '.join(rules) or 'nothing'}; {count}")
        if "Vulkan" in apis_out_of_reach(diagnosis):
            self.notes.append(
                "This is a Vulkan program. Most remedies exist only for OpenCL or CUDA, and what "
                "it reads from the device is not compared."
            )
        if rules and not self.held_back and all(each.is_advice for each in self.candidates):
            self.notes.append(f"No remedy applies to {', '.join(rules)}: see `whyidle run`.")

    def _add_copies(self, diagnosis: Diagnosis, copies: int) -> None:
        job = self.request.method.job
        if job.ready or job.load:
            why = "that cannot be done with --ready or --load"
        elif self.trial_runner.step or self.trial_runner.stops_trials:
            why = "that needs runs that end by themselves, or --metric with --duration"
        elif not has_room_for_copies(diagnosis, copies):
            why = "that needs a device with room for them all"
        else:
            self.candidates.append(Candidate(Fix(), "copies", copies=copies, is_advice=True))
            return
        if self.request.copies:
            self.notes.append(f"Copies were not tried: {why}.")

    def _require_time(self, runs: int) -> None:
        if self.trial_runner.runs_left < runs:
            each = self.trial_runner.run_seconds
            raise UserError(
                f"a run takes {show_time(each * SECOND)}, and tuning needs {runs} more at least: "
                f"use --budget {math.ceil(2 * runs * each)}s, --steps, or --duration with --metric"
            )

    def _study_baseline(self, would_write: bool) -> None:
        self.reference, outputs = self.trial_runner.reference(self.base)
        self.written = sorted({name for output in outputs for name in output.outside})
        if self.written:
            self.tell(f"it writes {', '.join(self.written[:5])}")
        unwatched = outputs[0].unwatched
        risky = [each for each in self.candidates if each.fix.can_change_results or each.is_advice]
        if not risky:
            return
        if (self.written or would_write or unwatched) and not self.request.allow_writes:
            self._may_change_results = False
            why = "The program writes outside {TMP}"
            why = (
                why if self.written or would_write else f"What {unwatched[0]} writes cannot be seen"
            )
            self.notes.append(
                f"{why}, so nothing was tried that could spoil its results. Have it write to "
                "{TMP}, or add --allow-writes."
            )
        elif self.written:
            self.notes.append("Trials wrote over the program's files: run it again to trust them.")
        if self.trial_runner.stops_trials and outputs[0].was_cut_off:
            self.notes.append("Trials were stopped early, so no file was compared.")
        elif self.reference.left_out and not self.reference.obstacle:
            self.notes.append(f"Not compared, for it changes by itself: {self.reference.left_out}.")
        if (obstacle := self.reference.obstacle) and not all(each.is_advice for each in risky):
            self.notes.append(
                f"The output cannot be checked: {obstacle}. Give --check, so that changes which "
                "could alter it can be chosen."
            )

    def _entrants(self) -> list[Candidate]:
        entrants: list[Candidate] = []
        room = self.trial_runner.runs_left - self._final_runs - 1
        for each in self.candidates:
            runs = 1 if each.size is None else 4  # a point is also recorded and checked
            if not self._may_change_results and (each.fix.can_change_results or each.is_advice):
                each.settle("not-tried", "it could spoil the program's files")
            elif room < runs and entrants:
                each.settle("not-tried", "the budget is too short")
            else:
                entrants.append(each)
                room -= runs
        return entrants

    def _race(self, base: Candidate, entrants: list[Candidate], max_rounds: int) -> None:
        trial_runner, method = self.trial_runner, self.request.method
        kept = self._final_runs + 3 * sum(each.size is not None for each in entrants)
        kept += max(trial_runner.runs_left - kept, 0) // 3

        def has_time_for(runs: int) -> bool:
            return trial_runner.runs_left - runs >= kept

        rounds = min(method.runs or max_rounds, max_rounds)
        time, is_rate = trial_runner.time, method.higher_is_better
        race(base, entrants, time, is_rate, has_time_for, rounds, is_frugal=self._is_frugal)

    def is_sound(self, candidate: Candidate) -> bool:
        """Whether its output allows it to be chosen."""
        if candidate.status == "lost" or not candidate.output:
            return False
        is_harmless = not candidate.fix.can_change_results
        allowed = {"same": True, "unverifiable": is_harmless, "different": False}
        return allowed[candidate.output.sameness] or self.request.accept_different

    def _passes_check(self, candidate: Candidate) -> bool:
        if self.reference and not candidate.output and candidate.status != "lost":
            self._check(candidate, self.reference)
        return self.is_sound(candidate)

    def _check(self, candidate: Candidate, reference: Reference) -> None:
        self.written = sorted({*self.written, *self.trial_runner.check(candidate, reference)})
        if (output := candidate.output) and not self.is_sound(candidate):
            is_slight = output.is_rounding and output.largest and output.largest.relative < _SLIGHT
            hint = ". --tolerance can allow that" * bool(is_slight and not self.request.tolerance)
            candidate.settle("rejected", output.why + hint)
        if not self.is_sound(candidate):
            self.tell(f"{candidate.status}: {candidate.label}: {candidate.note}")

    def _complete_curves(self) -> None:
        for each in self.candidates:
            if each.size is not None and each.gains and each.status != "lost":
                self._passes_check(each)
                self._record(each)

    def _record(self, candidate: Candidate) -> Analysis | None:
        try:
            return self.trial_runner.record(candidate)
        except FailedRunError as error:
            candidate.settle("lost", str(error))
            return None

    def _winners(self) -> list[Candidate]:
        """The fastest of each family whose output is sound, fastest first."""
        winners: dict[str, Candidate] = {}
        faster = [each for each in self.candidates if each.status == "faster"]
        for each in sorted(faster, key=lambda candidate: -candidate.gain):
            has_time = not winners or self.trial_runner.runs_left > self._final_runs + 6
            # A frugal race has every output at hand, so it judges the slower ones too.
            is_due = self._is_frugal or (has_time and each.family not in winners)
            if is_due and self._passes_check(each) and each.family not in winners:
                winners[each.family] = self._smallest_as_fast(each)
        return list(winners.values())

    def _smallest_as_fast(self, fastest: Candidate) -> Candidate:
        """Of the sizes that cannot be told from the fastest, the one that takes least memory."""
        equals = [
            each
            for each in self.candidates
            if each.family == fastest.family and each.status == "faster" and self.is_sound(each)
            if each.gain >= fastest.gain - MIN_GAIN
        ]
        return min(equals, key=lambda each: (each.device_bytes or 0, -each.gain))

    def _combine(self, winners: list[Candidate]) -> Candidate | None:
        """Combines winners while each adds a gain: two may fix the same thing."""
        leader = winners[0] if winners else None
        for winner in winners[1:]:
            if not leader or self.trial_runner.runs_left < self._final_runs + 2:
                break
            both = Candidate(leader.fix + winner.fix, "combined")
            self.candidates.append(both)
            self.trial_runner.reuse(leader)
            try:
                self._race(Candidate(leader.fix, ""), [both], USUAL_ROUNDS)
            except FailedRunError as error:
                leader.settle("lost", str(error))
                both.settle("lost", str(error))
            finally:
                both.gains = [gain + leader.gain for gain in both.gains]
            if leader.status == "lost":
                leader = winner
            elif both.status == "faster" and self._passes_check(both):
                leader = both
        return leader

    def _low_cpu(self, leader: Candidate | None, diagnosis: Diagnosis) -> Candidate | None:
        """The leader with sleeping waits. A program that no longer sleeps may now spin."""
        fix, main = leader.fix if leader else Fix(), diagnosis.analysis.main
        sleeps_less = any(isinstance(each, ShortenSleep) for each in fix.remedies)
        if not (spins(diagnosis.context) or (sleeps_less and main and main.device.type != "cpu")):
            return None
        if apis_out_of_reach(diagnosis) or (
            self.trial_runner.stops_trials and self.trial_runner.step
        ):
            return None  # a run that is stopped does not tell its CPU time
        low_cpu = Candidate(fix + Fix.of(SleepingWaits()), "sleeping-waits")
        self.candidates.append(low_cpu)
        if leader and self.trial_runner.runs_left < self._final_runs + MIN_ROUNDS:
            low_cpu.settle("not-tried", "the budget is too short")
            return None
        return low_cpu if self._passes_check(low_cpu) else None

    def _confirm(self, leader: Candidate | None, low_cpu: Candidate | None) -> None:
        # Half of the budget is reserved if another candidate could be faster.
        is_shared = self.trial_runner.runs_left >= 4 * self._final_runs and any(
            each is not leader and (not leader or each.gain + each.error > leader.gain)
            for each in self.candidates
            if each.is_promising
        )
        budget = self.trial_runner.seconds_left / (2 if is_shared else 1)
        method = dataclasses.replace(self.request.method, budget=budget)
        is_frugal = bool(self.trial_runner.step) and not low_cpu
        self.confirmations.append(Confirmation(method, self.base, leader, low_cpu, is_frugal))
        self._cut_short = [each for each in self._cut_short if each is not leader]
        if finalist := leader or low_cpu:
            self.tell(f"confirming {finalist.label} on fresh runs")
        is_first = len(self.confirmations) == 2
        if self._is_frugal and is_first and leader and leader.gain > _VAST_GAIN:
            self.trial_runner.reuse(self.base, MIN_ROUNDS - 1)
            self.notes.append("For so large a gain, two of the baseline's runs were not repeated.")
        self.fresh.play(self.trial_runner.time, lambda: -self.trial_runner.seconds_left)
        if self._is_frugal and self.reference and (best := self.fresh.best):
            self._check(best, self.reference)  # the fresh runs' output
        if (best := self.fresh.best) and (analysis := self._record(best)):
            self.analyses[best] = analysis
        elif leader and self.is_sound(leader) and self.fresh.has_timed(leader):
            leader.gains = self.fresh.rounds.gains(1, self.fresh.rounds.stages[0])
            leader.settle("unconfirmed")
            if is_shared and not method.runs and self.fresh.speedup(leader).could_gain:
                self._cut_short.append(leader)

    def _runners_up(self) -> list[Candidate]:
        """Candidates left to confirm, fastest first, then those that were cut short."""
        waiting = [each for each in self.candidates if each.is_promising]
        return sorted(waiting, key=lambda each: -each.gain) + self._cut_short
