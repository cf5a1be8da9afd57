"""A job that takes steps on request. Between its turns all its processes are stopped, so that one
arm's tracer cannot slow another arm."""

import contextlib
import functools
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil


class Worker:
    def __init__(self, command: list[str], folder: Path) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self._process = psutil.Popen(command, cwd=folder, bufsize=0, **pipes)
        self._stopped: list[psutil.Process] = []

    def _family(self) -> list[psutil.Process]:
        return [self._process, *self._process.children(recursive=True)]

    def _resume(self) -> None:
        _signal(self._stopped, signal.SIGCONT)

    def ask(self, *counts: int) -> None:
        self._resume()
        self._process.stdin.write(b"".join(b"%d\n" % count for count in counts))
        self._awaited = len(counts)

    def answer(self) -> float:
        """The time of a step in the last of the counts asked for."""
        *_, last = (self._process.stdout.readline() for _ in range(self._awaited))
        if not last:
            self._errors.seek(0)
            raise SystemExit(f"{self._process.args} failed:\n{self._errors.read().decode()}")
        self._stopped = self._stopped or self._family()
        _signal(self._stopped, signal.SIGSTOP)
        return float(last)

    @functools.cached_property
    def _job(self) -> psutil.Process:
        """The last process in the family that reads our pipe, or the program that it runs."""
        pipe = _input_of(self._process)
        *_, job = (each for each in self._family() if _input_of(each) == pipe)
        return next(iter(job.children()), job)

    def pin(self, cores: list[int], tracers_core: int | None = None) -> None:
        """The job's main thread gets all but the last core, and its other threads that one."""
        job = self._job
        places = {thread.id: cores[-1:] for thread in job.threads()} | {job.pid: cores[:-1]}
        if tracers_core is not None and job.pid != self._process.pid:
            places |= {thread.id: [tracers_core] for thread in self._process.threads()}
        for thread, allowed in places.items():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(thread, allowed)

    def resident_bytes(self) -> int:
        return self._job.memory_info().rss

    def finish(self) -> None:
        self._resume()
        self._process.communicate()

    def close(self) -> None:
        if self._process.poll() is None:
            _signal(self._family(), signal.SIGKILL)
            self._process.wait()
        self._errors.close()


def _input_of(process: psutil.Process) -> Path | None:
    with contextlib.suppress(FileNotFoundError):  # a tracer's helper may have closed it
        return Path(f"/proc/{process.pid}/fd/0").readlink()
    return None


def _signal(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
