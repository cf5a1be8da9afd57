from dataclasses import dataclass, field

from whyidle.arrays.basics import Ints
from whyidle.ledger.segments import Segments
from whyidle.recording.manifest import Frame

UNKNOWN_FIX = "Not known."


@dataclass(eq=False)
class Finding:
    title: str
    evidence: str
    fix: str
    cost: float | None = None  # the most nanoseconds that a fix could save
    where: list[Frame] = field(default_factory=list)
    command: str = ""  # a line to type, already quoted for a shell
    variables: dict[str, str] = field(default_factory=dict)  # a switch that `tune` can try
    excerpt: str = ""  # the program's own text, such as a build log
    explains: tuple[str, ...] = ()  # rules that are only its symptoms
    replaces: tuple[str, ...] = ()  # rules whose advice is wrong if this is most of their cost
    where_is_before: bool = False  # the place is the last call before the lost time
    idle: Segments | None = None  # the idle time that it blames
    commands: Ints | None = None  # or the launches or transfers, as indexes into the schedule
    likely_saving: float = 0  # of a cure inside kernels. It is rough, and only ranks findings
    rule: str = ""  # set from the rule's file name
    cause: str | None = None  # the name of a known cause
    path: list[Frame] = field(default_factory=list)  # from the user's line to the mechanism
    path_text: str = ""
    also_at: list[Frame] = field(default_factory=list)  # other lines of the user's
    symptoms: list["Finding"] = field(default_factory=list)  # merged into it
    recurs: bool = False  # it is paid in the steps, and not once
    per_step: float | None = None  # its cost in a step of the loop
    every: int = 1  # it is paid once in about so many steps
    speedup: float | None = None  # of the loop, with none of the time that it loses
    joint_speedup: float | None = None  # the same, with its rule's other findings cured too
    cuts_device_work: bool = False  # so its cure may gain more than that

    @property
    def weight(self) -> float:
        return self.cost or self.likely_saving
