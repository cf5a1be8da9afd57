"""Takes a rule's finding from its class to its cause: the path, the mechanism, a known cause."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from msgspec import structs

from whyidle.findings.cpu_profile import is_interpreter
from whyidle.findings.finding import Finding
from whyidle.findings.idle_context import IdleContext
from whyidle.findings.known_causes import (
    BREADTHS,
    HOST_RULES,
    WAIT_RULES,
    KnownCause,
    known_causes,
    pattern,
    rules_of,
)
from whyidle.findings.mechanism import Mechanism, cpu_text
from whyidle.findings.paths import Paths, is_telling
from whyidle.findings.places import describe
from whyidle.findings.profile import Profile, Stack, Stacks, profile_of, profile_of_calls
from whyidle.recording.manifest import NO_CALL, Frame

# A cause must have this much of its finding's time, or of the whole.
_OF_FINDING, _OF_WINDOW = 0.35, 0.12
_NOISE = 0.2  # a rest that is smaller goes to the main cause
_MAX_STACKS = 1000
_BRACKETS, _OPERATOR = re.compile(r"\([^()]*\)"), re.compile(r" [-+*/@%&|^<>=!]+ ")


def _operation(frame: Frame) -> str:
    """In `a @ b.copy()` the product is under way, so its text must not end as a copy's does."""
    outer = call = frame.call or ""
    while (shorter := _BRACKETS.sub("", outer)) != outer:
        outer = shorter
    return f"({call})" if _OPERATOR.search(outer) else call


def _text_of(stack: Stack) -> str:
    lines = (f"{f.file or f.module}:{f.function or ''} {_operation(f)}".rstrip() for f in stack)
    return "\n".join(line[-500:] for line in lines)


def root_causes(finding: Finding, context: IdleContext) -> list[Finding]:
    """The finding with its path, or one for each of its causes."""
    if finding.path or (finding.idle is None and finding.commands is None):
        return [finding]
    return list(_Inquiry(finding, context).findings())


class _Inquiry:
    def __init__(self, finding: Finding, context: IdleContext) -> None:
        self.finding, self.context, self.paths = finding, context, Paths(context.recording)
        if (commands := finding.commands) is not None:
            lost = finding.idle or context.idle.take(np.zeros(0, int))
            schedule = context.account.schedule
            took = np.maximum(schedule.end[commands] - schedule.start[commands], 1)
            profile = profile_of_calls(context.recording, context.commands.row[commands], took)
        else:
            assert finding.idle is not None
            lost, profile = finding.idle, profile_of(context.recording, finding.idle)
            if context.manifest.trace and finding.rule in WAIT_RULES:  # each wait has its stack
                profile = profile_of_calls(context.recording, context.account.waits)
        self.mechanism = Mechanism(context, lost, profile)
        # The stack of a call before host work says nothing of that work.
        self.is_placed = not (profile.is_before and finding.rule in HOST_RULES)
        own = profile.stacks if self.is_placed else {}
        self.waiter: Stack = max(own, key=own.__getitem__) if self._follows_wait(profile) else ()
        stacks = self.mechanism.others.stacks if self.waiter else own
        ranked = sorted(stacks.items(), key=lambda item: -item[1])[:_MAX_STACKS]
        self.stacks: Stacks = dict(ranked) or {(): 1}
        self.texts = {
            stack: (
                _text_of(self.paths.from_users_line(stack) or stack),
                _text_of(self.waiter + stack),
            )
            for stack in self.stacks
        }

    def _follows_wait(self, profile: Profile) -> bool:
        return self.finding.rule in HOST_RULES and bool(
            profile.stacks and self.mechanism.others.stacks
        )

    def findings(self) -> Iterator[Finding]:
        """The host may do several things. What a driver's calls lose is taken as one."""
        parts, is_one = self._claims(), self.finding.rule not in HOST_RULES
        claimed = {stack: share for _, stacks in parts for stack, share in stacks.items()}
        rest = {stack: share for stack, share in self.stacks.items() if stack not in claimed}
        left = 1 - sum(claimed.values())
        is_noise = is_one or left < _NOISE
        for number, (cause, stacks) in enumerate(parts):
            yield self._known(
                cause, stacks, sum(stacks.values()) + left * (is_noise and not number)
            )
        if not parts:
            yield self._placed(self.finding, rest)
        elif rest and not is_noise:
            yield self._placed(self._part(left), rest, is_part=True)

    def _claims(self) -> list[tuple[KnownCause, Stacks]]:
        """The known causes that have enough of the time, largest first."""
        least = _OF_FINDING
        if self.finding.rule in HOST_RULES:
            least = min(
                least, _OF_WINDOW * self.context.window.length / max(self.finding.cost or 0, 1)
            )
        rest, parts = dict(self.stacks), []
        for breadth in BREADTHS:
            causes = [cause for cause in self.candidates if cause.breadth == breadth]
            claims: list[Stacks] = [{} for _ in causes]
            for stack, share in rest.items():
                fits = ((self._position(cause, stack), i) for i, cause in enumerate(causes))
                if best := min((fit for fit in fits if fit[0] is not None), default=None):
                    claims[best[1]][stack] = share
            for cause, stacks in zip(causes, claims, strict=True):
                # Signs describe the time as a whole, and so not a small rest of it.
                if sum(stacks.values()) >= (least if cause.stack or cause.within else 0.5):
                    parts.append((cause, stacks))
                    rest = {stack: share for stack, share in rest.items() if stack not in stacks}
        return sorted(parts, key=lambda part: -sum(part[1].values()))

    @cached_property
    def candidates(self) -> list[KnownCause]:
        """A known cause is of something that a program does again and again."""
        return [cause for cause in known_causes() if self.finding.recurs and self._holds(cause)]

    def _holds(self, cause: KnownCause) -> bool:
        """The conditions that concern no one stack."""
        mechanism, manifest = self.mechanism, self.context.manifest
        if self.finding.rule not in rules_of(cause.classes):
            return False
        has_own_cure = self.finding.rule in HOST_RULES and self.finding.variables  # of page faults
        if has_own_cure and cause.breadth == "general":
            return False
        if not any(self._position(cause, stack) is not None for stack in self.stacks):
            return False
        loaded = manifest.libraries
        values = (process.environment.get(cause.variable, "") for process in manifest.processes)
        return (
            all(getattr(mechanism, sign) for sign in cause.signs)
            and not any(getattr(mechanism, sign) for sign in cause.lacks)
            and (not cause.loaded or any(map(pattern(cause.loaded).search, loaded)))
            and (not cause.variable or any(v.lower() not in ("", "0", "false") for v in values))
            and (
                not cause.seen or any(pattern(cause.seen).search(t) for _, t in self.texts.values())
            )
            and (not cause.cpu or self._cpu_share(cause.cpu) >= 0.4)
            and (not cause.kernels or self._launch_share(cause.kernels) >= 0.05)
            and (not cause.calls or self._call_count(cause.calls) >= max(self.context.steps, 3))
        )

    def _cpu_share(self, text: str) -> float:
        return sum(w for frame, w in self.mechanism.cpu if pattern(text).search(cpu_text(frame)))

    def _launch_share(self, text: str) -> float:
        table = self.context.account.kernel_table
        named = sum(row.launches for row in table if pattern(text).search(row.name[:2000]))
        return named / max(sum(row.launches for row in table), 1)

    def _call_count(self, text: str) -> int:
        calls, functions = self.context.calls, self.context.manifest.functions
        within = slice(*np.searchsorted(calls.start, self.context.window))
        named = [i for i, name in enumerate(functions) if pattern(text).fullmatch(name)]
        starts = calls.start[within][np.isin(calls.function[within], named)]
        return int(np.count_nonzero(self.context.window.holds(starts)))

    def _position(self, cause: KnownCause, stack: Stack) -> int | None:
        """The line of the stack's text at which the cause fits it, or None."""
        inner, whole = self.texts[stack]
        if not pattern(cause.within).search(whole):
            return None
        if cause.unless and pattern(cause.unless).search(whole):
            return None
        if not cause.stack:
            return _MAX_STACKS
        found = pattern(cause.stack).search(inner)
        return inner.count("\n", 0, found.start()) if found else None

    def _part(self, share: float) -> Finding:
        """The rule's evidence on the CPU is of all its time."""
        finding = self.finding
        if share > 0.999:
            return finding
        evidence = "" if finding.rule in HOST_RULES else finding.evidence
        return replace(finding, cost=finding.cost and finding.cost * share, evidence=evidence)

    def _known(self, cause: KnownCause, stacks: Stacks, share: float) -> Finding:
        part, facts = self._part(share), {"child": self.mechanism.child}
        is_placed = cause.stack or cause.within or cause.signs
        says_all = cause.breadth != "general" and part.rule in HOST_RULES and is_placed
        heaviest_stack = max(stacks, key=stacks.__getitem__)
        around = (c for c in self.candidates if c.adds and c is not cause)
        adds = [c.adds for c in around if self._position(c, heaviest_stack) is not None]
        known = replace(
            part,
            cause=cause.name,
            title=cause.title.format(**facts),
            evidence=f"{cause.about.format(**facts)} {'' if says_all else part.evidence}".strip(),
            fix=" ".join([cause.fix.format(**facts), *adds[:1]]),
            variables={} if says_all else part.variables,
            cuts_device_work=cause.cuts_device_work or part.cuts_device_work,
        )
        return self._placed(known, stacks, is_part=True)

    def _placed(self, finding: Finding, stacks: Stacks, is_part: bool = False) -> Finding:
        finding = replace(finding, evidence=(finding.evidence + self.mechanism.remarks).strip())
        if not (own := self.paths.heaviest_branch(stacks)) or own[0].module.startswith("["):
            return finding
        waiter = self.paths.heaviest_branch(self.mechanism.profile.stacks) if self.waiter else []
        own += self._leaf(own, stacks)
        texts = [self.paths.sentence(each) for each in (waiter, own) if each]
        finding.path = waiter + own
        joint = ", held up by another thread at " if self.mechanism.gil else ", waiting for "
        finding.path_text = joint.join(texts)
        starts = [each[0] for each in (waiter, own) if each]
        least, shown = 0.15 * sum(stacks.values()), set(map(describe, finding.path))
        lines = [frame for frame, share in self.paths.lines(stacks)[:3] if share >= least]
        finding.also_at = [frame for frame in lines if describe(frame) not in shown]
        is_sampled = finding.rule in HOST_RULES and self.mechanism.profile.tids
        is_named = self.paths.is_users(own[0]) or self.context.manifest.trace
        if (is_part or is_sampled) and is_named:
            earlier = finding.where if len(stacks) == len(self.stacks) else []
            earlier = [
                each
                for each in earlier
                if not (finding.where_is_before and (each.line or self.context.manifest.trace))
            ]
            loader = finding.where[:1] if finding.rule == "starved-loader" else []
            places = [structs.replace(f, call=None) for f in (*loader, *starts, *lines, *earlier)]
            finding.where = list({describe(frame): frame for frame in places}.values())
            finding.where_is_before = False
        return finding

    def _leaf(self, path: list[Frame], stacks: Stacks) -> list[Frame]:
        """What lies below the stack: a child, a driver's function, or the CPU's hottest one."""
        mechanism, share = self.mechanism, sum(stacks.values())
        if mechanism.child and share >= 0.5:
            return [Frame(mechanism.child)]
        if self.finding.rule not in HOST_RULES:
            name = self._drivers_function()
            is_new = name not in ("", NO_CALL) and all(frame.function != name for frame in path)
            return [Frame(self.context.api.title, name)] if is_new else []
        if path[-1].module != "python" or share < 0.6 or not (mechanism.computes or self.waiter):
            return []
        hottest = (frame for frame, own in mechanism.cpu[:1] if own >= 0.3)
        return [frame for frame in hottest if not is_interpreter(frame) and is_telling(frame)]

    def _drivers_function(self) -> str:
        """The one with the most of the time, or empty if none stands out."""
        calls, lost = self.context.calls, self.mechanism.lost
        if self.finding.commands is not None:
            rows, weights = self.context.commands.row[self.finding.commands], None
        elif self.finding.rule in WAIT_RULES:
            rows, weights = self.context.account.waits, None
        else:
            lost = lost.where((lost.call >= 0) & (lost.start < calls.end_of(lost.call)))
            rows, weights = lost.call, lost.time
        times = np.bincount(calls.function[rows], weights, 1)
        stands_out = times.max() > 0.5 * times.sum()
        return self.context.manifest.functions[times.argmax()] if stands_out else ""
