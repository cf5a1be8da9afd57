from dataclasses import dataclass, field

from whyidle.recording.manifest import Frame


@dataclass
class Finding:
    title: str
    evidence: str
    fix: str
    cost: float | None = None  # nanoseconds that a cure could give back, at most
    where: list[Frame] = field(default_factory=list)
    command: str = ""  # a line to type, already quoted for a shell
    excerpt: str = ""  # the program's own text, such as a build log
    explains: tuple[str, ...] = ()  # rules that are only its symptoms
    rule: str = ""  # set from the rule's file name
