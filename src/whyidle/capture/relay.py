"""Reads a program's output line by line, and passes it on unchanged."""

import contextlib
import os
import re
import select
import termios
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

_LONGEST_LINE = 1 << 16
_MOST_KEPT = 64 << 20
_DRAIN_SECONDS = 1.0

# Gets the stream's number, the line, and whether the line is whole.
LineHandler = Callable[[int, str, bool], None]


@dataclass
class _Stream:
    number: int
    write_end: int
    partial: bytes = b""


class Relay(threading.Thread):
    """With `keep`, the output is stored in `kept` instead of being passed on."""

    def __init__(self, on_line: LineHandler, keep: bool = False) -> None:
        super().__init__(daemon=True)
        self.kept = {1: bytearray(), 2: bytearray()}
        self._on_line, self._keep = on_line, keep
        self._streams: dict[int, _Stream] = {}
        self._drain_until: float | None = None
        for number in (1, 2):
            read_end, write_end = _terminal(number) if not keep and os.isatty(number) else os.pipe()
            self._streams[read_end] = _Stream(number, write_end)

    def redirections(self) -> list[tuple[int, ...]]:
        return [(os.POSIX_SPAWN_DUP2, s.write_end, s.number) for s in self._streams.values()]

    def begin(self) -> None:
        for stream in self._streams.values():
            os.close(stream.write_end)
        self.start()

    def finish(self) -> None:
        """A child that lives on may keep the streams open, so their end is not awaited."""
        self._drain_until = time.monotonic() + _DRAIN_SECONDS
        self.join()

    def run(self) -> None:
        while self._streams:
            until = self._drain_until
            ready = select.select(list(self._streams), [], [], 0 if until else 0.05)[0]
            for descriptor in ready:
                self._pass_on(descriptor)
            if until and (not ready or time.monotonic() > until):
                break
        for descriptor in list(self._streams):
            self._close(descriptor)

    def _pass_on(self, descriptor: int) -> None:
        stream = self._streams[descriptor]
        try:
            data = os.read(descriptor, 1 << 20)
            *lines, rest = re.split(rb"\r\n|[\r\n]", stream.partial + data)
            stream.partial = rest[-_LONGEST_LINE:]
            for line in lines:
                self._on_line(stream.number, line.decode(errors="replace"), True)
            self._on_line(stream.number, stream.partial.decode(errors="replace"), False)
            if self._keep:
                self.kept[stream.number] += data
                del self.kept[stream.number][:-_MOST_KEPT]
            else:
                _write_all(stream.number, data)
        except OSError:  # the terminal has ended, or our reader has, which the program must learn
            data = b""
        if not data:
            self._close(descriptor)

    def _close(self, descriptor: int) -> None:
        stream = self._streams.pop(descriptor)
        if stream.partial:
            self._on_line(stream.number, stream.partial.decode(errors="replace"), True)
        os.close(descriptor)


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        select.select([], [descriptor], [])
        with contextlib.suppress(BlockingIOError):
            data = data[os.write(descriptor, data) :]


def _terminal(like: int) -> tuple[int, int]:
    ours, programs = os.openpty()
    modes = termios.tcgetattr(programs)
    modes[1] &= ~termios.OPOST  # the real terminal translates line ends
    termios.tcsetattr(programs, termios.TCSANOW, modes)
    termios.tcsetwinsize(programs, termios.tcgetwinsize(like))
    return ours, programs
