from typing import NamedTuple, Protocol

UNKNOWN = -1


class Reading(NamedTuple):
    load_percent: int
    milliwatts: int
    used_bytes: int
    processes: int  # on the GPU, the traced ones included


class Gauge(Protocol):
    """One GPU's own account of itself."""

    name: str
    pci: str
    source: str

    def read(self) -> Reading: ...

    def free_bytes(self) -> int: ...
