"""Known causes, as data: `libraries/` has a file for each library. docs/causes.md lists them."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import Any, Literal

import msgspec
from msgspec import Struct

HOST_RULES = ("host-bound", "host-sleep", "io-bound", "lock-wait", "starved-loader")
LAUNCH_RULES = ("launch-bound", "missing-graph")
WAIT_RULES = ("small-readback", "sync-every-step")
TRANSFER_RULES = ("pageable-copy", "transfer-bound")
SETUP_RULES = ("buffer-churn", "kernel-churn", "repeated-build", "repeated-setup")
_CLASSES = {
    "host": HOST_RULES,
    "launch": LAUNCH_RULES,
    "wait": WAIT_RULES,
    "transfer": TRANSFER_RULES,
    "setup": SETUP_RULES,
    "kernel": ("slow-kernel", "growing-work"),
}
BREADTHS = ("call", "framework", "general")
_Class = Literal["host", "launch", "wait", "transfer", "setup", "kernel"]


class KnownCause(Struct, kw_only=True, forbid_unknown_fields=True):
    title: str  # this and the next two may use {child}
    about: str
    fix: str
    source: str  # a public page that bears it out
    name: str = ""
    library: str = ""

    # All of these conditions must hold. A pattern is a regular expression. For a stack it sees
    # one line for each frame, outermost first: FILE:FUNCTION CALL, or MODULE:FUNCTION.
    classes: tuple[_Class, ...] = ("host",)  # of the rules whose findings it can explain
    stack: str = ""  # from the user's innermost frame on
    within: str = ""  # the whole stack
    unless: str = ""  # that the whole stack must not match
    seen: str = ""  # that some stack of the same time must match
    cpu: str = ""  # two fifths of the CPU's samples, as MODULE:FUNCTION
    kernels: str = ""  # the names of a twentieth of the launches
    calls: str = ""  # a driver's function that is called in every step
    loaded: str = ""  # a library's path
    variable: str = ""  # one that is set, and not to 0 or false
    signs: tuple[str, ...] = ()  # of a Mechanism
    lacks: tuple[str, ...] = ()

    # Of the class "kernel", whose only other conditions are `kernels`, and `unless` for kernels.
    beside: str = ""  # the names of other kernels that must take some time too
    saves: float = 0.5  # the share of its kernels' time that the fix typically saves
    replaces: tuple[str, ...] = ()  # rules whose advice may not work until it is cured

    # A stack goes to the narrowest cause that it fits, and then to the outermost.
    breadth: Literal["call", "framework", "general"] = "call"
    absorbs: tuple[_Class, ...] = ()  # whose findings are then its symptoms
    symptom_of: tuple[_Class, ...] = ()  # whose finding, if there is one, says it better
    adds: str = ""  # a sentence for the fix of a narrower cause that lies within it
    cuts_device_work: bool = False  # so the cure may gain more than the idle time

    @property
    def is_of_scheduler(self) -> bool:
        return bool({"no_core", "throttled"} & {*self.signs})

    @property
    def manual(self) -> str:
        text = f"{self.title}.\n\n{self.about}\n\nFix: {self.fix}\n\nSource: {self.source}"
        return text.format(child="another program")


def rules_of(classes: tuple[_Class, ...]) -> tuple[str, ...]:
    return tuple(rule for name in classes for rule in _CLASSES[name])


class _Library(Struct, forbid_unknown_fields=True):
    title: str
    rank: int = 0  # the switches of a lower one are tried first
    causes: dict[str, KnownCause] = {}
    switches: list[dict[str, Any]] = []


@cache
def libraries() -> list[_Library]:
    files = sorted(resources.files("whyidle.findings").joinpath("libraries").iterdir(), key=str)
    found = (msgspec.convert(tomllib.loads(file.read_text("utf-8")), _Library) for file in files)
    return sorted(found, key=lambda library: library.rank)


@cache
def known_causes() -> list[KnownCause]:
    return [
        msgspec.structs.replace(cause, name=name, library=library.title)
        for library in libraries()
        for name, cause in library.causes.items()
    ]


def known_cause(name: str) -> KnownCause:
    return next(cause for cause in known_causes() if cause.name == name)


@cache
def pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.MULTILINE)


def cause_variables() -> Iterator[str]:
    return (cause.variable for cause in known_causes() if cause.variable)
