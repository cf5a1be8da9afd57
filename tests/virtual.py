"""Programs on a virtual clock, and the recordings that whyidle would make of them.

    job = Program()
    for _ in range(50):
        job.launch(5 * MS, at=10)
        job.finish(at=11)
        job.sleep(15 * MS, at=12)

Times are whole nanoseconds. `at` is a line of the program, or a stack with the innermost first.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from whyidle.findings.diagnosis import Diagnosis
from whyidle.ledger.analysis import Analysis
from whyidle.recording import manifest as m
from whyidle.recording.checks import checked
from whyidle.recording.counters import Counters
from whyidle.recording.states import State
from whyidle.recording.tables import PAGEABLE, SCHEMAS, Recording

US, MS, SECOND = 10**3, 10**6, 10**9
MIB, GIB = 1 << 20, 1 << 30

CALL = 2 * US  # a call that does not wait
START = 2 * US  # from a command's submission to its start on an idle device
RETURN = 3 * US  # from the end of the work to the return of a wait for it
ROUND_TRIP = RETURN + CALL + START  # what a wait between two launches leaves idle

PID, DEVICE_CLOCK = 7, 10**12
_LONG = 200 * US  # the recorder reads the CPU clock after anything longer
_FUNCTIONS = {  # OpenCL's and CUDA's
    "kernel": ("clEnqueueNDRangeKernel", "cuLaunchKernel"),
    "read": ("clEnqueueReadBuffer", "cuMemcpyDtoH_v2"),
    "write": ("clEnqueueWriteBuffer", "cuMemcpyHtoD_v2"),
    "finish": ("clFinish", "cuStreamSynchronize"),
    "wait": ("clWaitForEvents", "cuEventSynchronize"),
    "allocate": ("clCreateBuffer", "cuMemAlloc_v2"),
    "build": ("clBuildProgram", "cuModuleLoadData"),
}


def device(type="gpu", **facts):
    usual = {"name": f"Test {type}", "driver_version": "1.0", "memory_bytes": GIB}
    return m.Device(type=type, **usual | facts)


def table(name, /, **columns):
    """Columns that are not given are zero."""
    rows = pl.DataFrame(columns)
    absent = {key: pl.lit(0) for key in SCHEMAS[name] if key not in columns}
    return rows.with_columns(**absent).select(SCHEMAS[name].names()).cast(SCHEMAS[name])


def _index(items, item):
    if item not in items:
        items.append(item)
    return items.index(item)


@dataclass(eq=False)
class Event:
    """A command or a user event, and when it truly ran."""

    row: int
    entered: int
    duration: int = 0
    queue: int = -1
    after: tuple = ()
    is_timed: bool = False
    inflation: int = 0
    submitted: int | None = None
    start: int | None = None
    end: int | None = None


class Program:
    """One thread, and an in-order queue on each device. Other `facts` are the manifest's.

    `timed` says of a command's number whether it gets timestamps. The first of each sort does.
    A driver that `holds_work` submits nothing before a flush or a wait. One that `spins` keeps
    the CPU in its waits. Timing a kernel adds `inflation` to it. `counters` are the first
    device's, all through the run.
    """

    def __init__(
        self,
        api="opencl",
        devices=None,
        timed=lambda number: True,
        holds_work=False,
        spins=False,
        inflation=0,
        return_delay=RETURN,
        python=False,
        libraries=(),
        counters=None,
        **facts,
    ):
        self.api, self.timed, self.holds_work, self.spins = api, timed, holds_work, spins
        self.inflation, self.return_delay = inflation, return_delay
        self.python, self.facts, self.counters = python, facts, counters
        devices = devices or [
            device(api=api, calibration=m.Calibration(inflation, inflation, 0, 0))
        ]
        process = m.Process(PID, "job", 0, libraries=list(libraries))
        process.devices = list(range(len(devices)))
        process.drivers = {"libtest.so": 1} if api == "opencl" else {}
        self.manifest = m.Manifest(["./job"], 0, 0, processes=[process], devices=devices)
        self.manifest.threads, self.manifest.frames = [m.Thread(0, PID)], [m.Frame("/opt/job")]
        self.now, self.commands = 0, []
        self._rows = {name: [] for name in ("calls", "queues", "waits", "memory", "cpu_clocks")}
        self._activities, self._cpu, self._last_call_end = [], 0, -SECOND
        self._sorts, self._pending, self._last_on = set(), [], {}
        for index in process.devices:
            self.queue(index)

    # The host

    def compute(self, duration, at=None, function=None, system=False, reads=0):
        """`system` time is the operating system's, as in a read from the file cache."""
        frame = m.Frame("/opt/job", function)
        self._spend(duration, State.RUNNING, at, frame, system=system, reads=reads)

    def block(self, duration, state, at=None, others=0):
        """A wait that only the samplers see. `others` is how many other threads compute."""
        self._spend(duration, state, at, others=others)

    def sleep(self, duration, at=None, others=0, asked=None):
        self.call("sleep", duration, at, State.SLEEP, others, amount=asked or duration)

    def mark(self, name):
        self.manifest.marks.append(m.Mark(self.now, name))

    def ready(self):
        self.manifest.ready_at = self.now

    # Calls that do not involve a queue

    def call(self, kind, duration=CALL, at=None, state=State.RUNNING, others=0, **columns):
        """Any call. Returns its row."""
        function = _FUNCTIONS.get(kind, (kind, kind))[self.api == "cuda"]
        function = _index(self.manifest.functions, columns.pop("function", function))
        row = dict.fromkeys(SCHEMAS["calls"], False) | {"queue": -1, "subject": -1}
        row |= {"start": self.now, "duration": duration, "kind": kind, "function": function}
        self._rows["calls"].append(tuple((row | {"site": self._site(at)} | columns).values()))
        self._read_cpu_clock(since=self._last_call_end)
        self._spend(duration, state, at, others=others)
        self._read_cpu_clock(since=self.now - duration)
        self._last_call_end = self.now
        return len(self._rows["calls"]) - 1

    def build(self, duration, source="source", options="", log="", at=None, **facts):
        """One with a `log` fails."""
        digest = int.from_bytes(source.encode()[-7:])
        build = m.Build(-11 if log else 0, options, digest, log=log, **facts)
        subject = _index(self.manifest.builds, build)
        self.call("build", duration, at, subject=subject, error=build.status)

    def create_kernel(self, duration, name="work", at=None):
        self.call("create-kernel", duration, at, subject=_index(self.manifest.kernels, name))

    def allocate(self, size, duration=CALL, at=None, error=0, **columns):
        self.call("allocate", duration, at, amount=size, error=error, **columns)
        self._rows["memory"] += [] if error else [(self.now, 0, size)]

    def free(self, size, duration=CALL, at=None):
        self.call("free", duration, at)
        self._rows["memory"].append((self.now, 0, -size))

    def user_event(self):
        entered = self.now
        return Event(self.call("user-event"), entered)

    def signal(self, event):
        event.end = self.now
        self._rows["waits"].append((self.call("signal"), event.row))
        self._run_device()

    # Commands. Each returns its Event, and takes `at`, `queue`, and the events to run `after`.

    def queue(self, device=0):
        self._rows["queues"].append((0, device, True, self.api != "opencl", self.api))
        return len(self._rows["queues"]) - 1

    def launch(self, duration, name="work", size=1 << 20, group=64, takes=None, **options):
        """`takes` has further fields of its launch config."""
        kernel = _index(self.manifest.kernels, name)
        config = m.LaunchConfig(kernel, [size], [group] if group else [], 32, 1024, **takes or {})
        subject = _index(self.manifest.configs, config)
        return self._enqueue("kernel", duration, subject=subject, **options)

    def transfer(self, kind, size, duration, blocking=True, pageable=False, **options):
        subject = PAGEABLE if pageable else -1
        return self._enqueue(kind, duration, size, subject, blocking, **options)

    def read(self, size, duration, **options):
        return self.transfer("read", size, duration, **options)

    def write(self, size, duration, **options):
        return self.transfer("write", size, duration, **options)

    # Waits

    def flush(self, queue=0, at=None):
        self._submit(self.now)
        self.call("flush", at=at, **self._on(queue))

    def finish(self, queue=0, at=None):
        last = [self._last_on[queue]] if queue in self._last_on else []
        self._wait("finish", last, at, **self._on(queue))

    def wait(self, *events, at=None, kind="wait"):
        row = self._wait(kind, events, at, device=-1, amount=int(kind == "poll"))
        self._rows["waits"] += [(row, event.row) for event in events]

    def poll(self, event, at=None):
        """Asks for its status until it is done."""
        self.wait(event, at=at, kind="poll")

    # The result

    def recording(self, period=MS):
        """It is sampled once in each `period`."""
        rows = self._rows | {"timings": [self._stamps(c) for c in self.commands if c.is_timed]}
        tables = {name: pl.DataFrame(rows[name], SCHEMAS[name], orient="row") for name in rows}
        for name, value in ({"wall": self.now} | self.facts).items():
            setattr(self.manifest, name, value)
        if self.counters is not None:
            self.manifest.gpus = [m.Gpu(self.manifest.devices[0].name, "0000:01:00.0", "NVML")]
            rows = [(t, 0, *Counters(**self.counters)) for t in range(0, self.now, 20 * MS)]
            tables["gpu_counters"] = pl.DataFrame(rows, SCHEMAS["gpu_counters"], orient="row")
        return Recording(self.manifest, tables | self._samples(period))

    def analysis(self):
        return Analysis(checked(self.recording()))

    def diagnosis(self):
        return Diagnosis(self.analysis())

    # The driver and the device

    def _on(self, queue):
        return {"queue": queue, "device": self._rows["queues"][queue][1]}

    def _enqueue(
        self,
        kind,
        duration,
        amount=0,
        subject=-1,
        blocking=False,
        at=None,
        queue=0,
        after=(),
        lasts=CALL,
    ):
        columns = {"amount": amount, "subject": subject} | self._on(queue)
        sort = kind, amount, subject, columns["device"]
        is_sample = self.timed(len(self.commands))
        is_chosen = not is_sample and sort not in self._sorts
        previous = [self._last_on[queue]] if queue in self._last_on else []
        command = Event(len(self._rows["calls"]), self.now, duration, queue, (*previous, *after))
        command.is_timed = is_sample or is_chosen
        command.inflation = self.inflation * (command.is_timed and kind == "kernel")
        self._sorts.add(sort)
        self._last_on[queue] = command
        self.commands.append(command)
        self._pending.append(command)
        self._rows["waits"] += [(command.row, event.row) for event in after]
        if blocking or not self.holds_work:
            self._submit(self.now + lasts)
        if blocking:
            self._wait(kind, [command], at, chosen=is_chosen, **columns)
        else:
            self.call(kind, lasts, at=at, chosen=is_chosen, **columns)
        return command

    def _submit(self, time):
        for command in self._pending:
            command.submitted = time if command.submitted is None else command.submitted
        self._run_device()

    def _run_device(self):
        for command in self._pending:
            ends = [event.end for event in command.after]
            if command.submitted is not None and None not in ends:
                command.start = max([command.submitted + START, *ends])
                command.end = command.start + command.duration + command.inflation
        self._pending = [command for command in self._pending if command.end is None]

    def _wait(self, kind, events, at, **columns):
        self._submit(self.now)
        done = max((event.end for event in events), default=0)
        duration = done + self.return_delay - self.now if done > self.now else CALL
        state = State.RUNNING if self.spins or kind == "poll" else State.LOCK
        return self.call(kind, duration, at, state, blocking=True, **columns)

    def _stamps(self, c):
        if self.api == "cuda":
            return c.row, 0, 0, c.start, c.end
        return c.row, *(DEVICE_CLOCK + time for time in (c.entered, c.submitted, c.start, c.end))

    # The recorder and the samplers

    def _site(self, at):
        if at is None:
            return -1
        if isinstance(at, int):
            module, file = ("python", "/src/job.py") if self.python else ("/opt/job", "/src/job.c")
            at = [m.Frame(module, "main", file, at)]
        frames = [_index(self.manifest.frames, frame) for frame in at]
        return _index(self.manifest.sites, m.Site(frames))

    def _spend(self, duration, state, at, frame=None, others=0, system=False, reads=0):
        running = duration * (state == State.RUNNING)
        frame = _index(self.manifest.frames, frame) if frame else 0
        used = running + others * duration, running * system, reads
        self.now, self._cpu = self.now + duration, self._cpu + running
        self._activities.append((self.now, state, frame, self._site(at), *used))

    def _read_cpu_clock(self, since):
        if self.now - since > _LONG:
            self._rows["cpu_clocks"].append((self.now, 0, self._cpu))

    def _samples(self, period):
        end, state, frame, site, *used = np.array(self._activities, np.int64).T
        times, edges = np.arange(period // 2, self.now, period), np.append(0, end)
        doing = np.searchsorted(end, times, "right")
        looks = np.append(np.arange(0, self.now, period), self.now)
        cpu, system, read = (np.interp(looks, edges, np.append(0, each.cumsum())) for each in used)

        def sampled(name, wanted, **columns):
            rows = table(name, time=times, tid=np.full(len(times), PID), **columns)
            return {name: rows.filter(pl.Series(wanted))}

        return {
            "usage": table("usage", time=looks, cpu=cpu, system_cpu=system, read_bytes=read),
            **sampled("thread_states", times >= 0, state=state[doing]),
            **sampled("cpu_samples", state[doing] == 0, frame=frame[doing], weight=period),
            **sampled("python_samples", (site[doing] >= 0) & self.python, site=site[doing]),
        }
