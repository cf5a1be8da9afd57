"""A program that whyidle started, with its descriptors and signals as whyidle got them."""

import contextlib
import os
import resource
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

assert sys.platform == "linux"

# ruff: noqa: E402 - mypy must meet the assertion first
from whyidle.capture.ending import Ending, shell_exit_code
from whyidle.capture.executables import other_way_to_run
from whyidle.capture.linux.relay import Relay
from whyidle.capture.linux.signals import Signals
from whyidle.capture.relay import Lines
from whyidle.units import SECOND

_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class Child:
    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        signals: Signals,
        lines: Lines | None = None,
        input_path: str | None = None,
        all_to_stderr: bool = False,
    ) -> None:
        self._signals, self._relay = signals, Relay(lines) if lines else None
        actions: list[tuple[Any, ...]] = []
        if self._relay:
            actions += self._relay.redirections()
        elif all_to_stderr:
            actions.append((os.POSIX_SPAWN_DUP2, 2, 1))
        if input_path:
            actions.append((os.POSIX_SPAWN_OPEN, 0, input_path, os.O_RDONLY, 0))
        self.pid = self._spawn(command, environment, actions)
        if self._relay:
            self._relay.begin()

    def _spawn(
        self, command: Sequence[str], environment: Mapping[str, str], actions: list[tuple[Any, ...]]
    ) -> int:
        try:
            return os.posix_spawnp(
                command[0],
                list(command),
                environment,
                file_actions=actions,
                setsigmask=self._signals.program_mask,
                setsigdef=_IGNORED_BY_PYTHON,
            )
        except (OSError, ValueError) as error:
            return self._spawn(other_way_to_run(command, error), environment, actions)

    def ending(self) -> Ending | None:
        """Not to be asked again once it has answered."""
        pid, status, usage = os.wait4(self.pid, os.WNOHANG)
        if not pid:
            return None
        # A child's peak starts from its parent's.
        is_own_peak = usage.ru_maxrss > _our_peak_kilobytes()
        return Ending(
            time.monotonic_ns(),
            shell_exit_code(os.waitstatus_to_exitcode(status)),
            round((usage.ru_utime + usage.ru_stime) * SECOND),
            usage.ru_maxrss * 1024 * is_own_peak,
        )

    def pass_on(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            in_our_group = os.getpgid(self.pid) == os.getpgrp()
            if not (self._signals.group_also_got(number) and in_our_group):
                os.kill(self.pid, number)

    def finish_output(self) -> None:
        if self._relay:
            self._relay.finish()


def _our_peak_kilobytes() -> int:
    """`getrusage` is the last resort: it also counts the peak of whatever started us."""
    try:
        return int(Path("/proc/self/status").read_bytes().split(b"\nVmHWM:")[1].split()[0])
    except (OSError, IndexError):
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def become(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    for number in _IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except (OSError, ValueError) as error:
        become(other_way_to_run(command, error), environment)
