"""What the system shows of a finding's lost time, whatever the program's libraries."""

import re
from collections import Counter
from functools import cached_property
from itertools import compress
from pathlib import PurePosixPath

import numpy as np
import polars as pl

from whyidle.arrays.basics import Ints, Mask, is_among
from whyidle.arrays.intervals import union
from whyidle.findings.cpu_profile import host_samples, is_interpreter
from whyidle.findings.idle_context import IdleContext
from whyidle.findings.paths import Paths, heaviest
from whyidle.findings.profile import Profile, Stack, profile_of_calls, profile_of_others
from whyidle.ledger.causes import Cause
from whyidle.ledger.segments import Segments
from whyidle.recording.library_names import linux_name
from whyidle.recording.manifest import Frame
from whyidle.recording.states import GIL, State
from whyidle.recording.tables import Kind
from whyidle.units import MICROSECOND, MILLISECOND, show_count, show_share

_BRIEF_GAP = 500 * MICROSECOND
_TARGET_PERIOD = 10 * MILLISECOND
_SLICE = 100 * MILLISECOND
_MIN_CPU_SAMPLES = 8
# The workers of OpenMP and BLAS spin while they have nothing to do.
_SPINNING = re.compile(r"libi?g?omp[^:]*:|.*:blas_thread_server")
_NUMERIC = re.compile(
    r"/(numpy|scipy|sklearn|skimage|cv2|PIL|shapely|faiss|torchvision|torchaudio)(\.libs)?/"
    r"|/lib(scipy_)?(openblas|mkl|blas|lapack|fftw|torch_cpu|opencv|i?g?omp|m\.so)[^/]*$"
)
_ARITHMETIC = re.compile(r"^libm\.so|:_*(qsort|bsearch|d?rand|mem(cpy|move|set))|:std::")
_OWN_SOCKETS = re.compile(r"/multiprocessing/|/concurrent/futures/|/dataloader\.py")
_SHELL = re.compile(r"sh$|(?i:/(cmd|conhost|powershell|pwsh)\.exe)$")
_THIN = re.compile(r"/numpy/|/torch/(_tensor|functional)\.py|/(random|heapq|bisect)\.py")


def _is_thin(frame: Frame) -> bool:
    return bool(_THIN.search(frame.file or ""))


def cpu_text(frame: Frame) -> str:
    return f"{PurePosixPath(linux_name(frame.module)).name}:{frame.function or ''}"


def _in_libc(frame: Frame) -> bool:
    return "/libc.so" in linux_name(frame.module)


def _starts_child(frame: Frame) -> bool:
    is_libc = _in_libc(frame) and frame.function in ("system", "do_system", "pclose")
    return is_libc or frame.call == "os.system()" or (frame.file or "").endswith("/subprocess.py")


class Mechanism:
    """A known cause may ask for any property by name, as a sign."""

    def __init__(self, context: IdleContext, lost: Segments, profile: Profile) -> None:
        self.context, self.lost, self.profile = context, lost, profile
        self._recording, self._manifest = context.recording, context.manifest
        self._spans, self._paths = union(lost.start, lost.end), Paths(context.recording)

    def _share(self, wanted: Mask) -> float:
        return self.lost.where(wanted).total / max(self.lost.total, 1)

    def _waiting(self, *states: State) -> float:
        lost = self.lost
        return self._share(is_among(lost.cause, Cause.HOST_WAIT) & is_among(lost.state, *states))

    # What the thread did

    @property
    def computes(self) -> bool:
        return self._share(is_among(self.lost.cause, Cause.HOST_COMPUTE)) >= 0.6

    @property
    def waits(self) -> bool:
        return self._waiting(*State) >= 0.5

    @property
    def waits_for_file(self) -> bool:
        return self._waiting(State.FILE) >= 0.5

    @property
    def waits_for_network(self) -> bool:
        """Python's processes talk through sockets too, and old recordings take a wait for a
        child's pipes for one."""
        stacks = self.profile.stacks.items()
        within = sum(
            w for stack, w in stacks if any(_OWN_SOCKETS.search(f.file or "") for f in stack)
        )
        return self._waiting(State.NETWORK) >= 0.5 and within < 0.5 and not self.child

    @cached_property
    def _targets(self) -> Counter[str]:
        times, targets = (self._recording.column("wait_targets", n) for n in ("time", "target"))
        wanted = self._spans.holds(times)
        if self.profile.tids:
            wanted &= np.isin(self._recording.column("wait_targets", "tid"), self.profile.tids)
        return Counter(self._manifest.wait_targets[each] for each in targets[wanted].tolist())

    @property
    def gil(self) -> bool:
        period = max(_TARGET_PERIOD, self.context.window.end / 2000)
        return (
            self._waiting(State.LOCK) >= 0.4
            and self._targets[GIL] * period >= 0.2 * self.lost.total
        )

    @property
    def file(self) -> str:
        return next((name for name, _ in self._targets.most_common() if name[:1] == "/"), "")

    @property
    def peer(self) -> str:
        """Few sockets are looked up, so the run's one peer is taken if none was just then."""
        known = [name for name in self._manifest.wait_targets if name[:1] != "/" and name != GIL]
        seen = (name for name, _ in self._targets.most_common() if name in known)
        return next(seen, known[0] if len(known) == 1 else "")

    @cached_property
    def _started(self) -> list[str]:
        """The programs of the processes that began in the lost time, if its main gaps have any. A
        fork has its parent's."""
        processes, gaps = self._manifest.processes, self.context.account.gaps.spans
        starts = np.array([process.start for process in processes])
        began = self._spans.holds(starts)
        holders = np.searchsorted(gaps.start, starts[began], "right") - 1
        if self._share(np.isin(self.lost.gap, holders)) < 0.4:
            return []
        return list({p.pid: p.exe for p in compress(processes, began)}.values())

    @property
    def forks(self) -> bool:
        return len(self._started) >= 3

    @cached_property
    def child(self) -> str:
        """Another program that is started again and again, and waited for."""
        callers = {self._manifest.processes[t.process].exe for t in self._manifest.threads[:1]}
        others = Counter(exe for exe in self._started if exe not in callers)
        tools = [exe for exe, count in others.most_common() if count >= 3]
        tools.sort(key=lambda exe: bool(_SHELL.search(exe)))
        stacks = self.profile.stacks.items()
        starting = sum(w for stack, w in stacks if any(map(_starts_child, stack)))
        if tools and (self.waits or starting >= 0.5):
            return PurePosixPath(tools[0]).name
        return "another program" * (starting >= 0.5)

    @cached_property
    def others(self) -> Profile:
        """The Python threads and processes that this one waited for."""
        if not self.profile.tids or not (self.gil or self.waits) or self.child:
            return Profile({}, [])
        outside = self._waiting(State.FILE, State.SLEEP) >= 0.5 or self.waits_for_network
        if outside and not self.gil:
            return Profile({}, [])
        return profile_of_others(self._recording, self.lost, self.profile.tids)

    @property
    def has_others(self) -> bool:
        return bool(self.others.stacks)

    # The scheduler

    def _rise(self, counter: str) -> float:
        """Of the busiest thread's counter over the lost time, as a share of that."""
        table, most = self._recording.tables["scheduling"], 0.0
        for (tid,), own in table.group_by("tid"):
            if tid in self.profile.tids or not self.profile.tids:
                start, end = (np.interp(edge, own["time"], own[counter]) for edge in self._spans)
                most = max(most, float((end - start).sum()))
        return most / max(int((self._spans.end - self._spans.start).sum()), 1)

    @cached_property
    def run_delay(self) -> float:
        """Not on a CPU device, whose own threads take the cores."""
        return 0 if self.context.device.type == "cpu" else min(self._rise("run_delay"), 1)

    @property
    def no_core(self) -> bool:
        return self.run_delay >= 0.5

    @property
    def throttled(self) -> bool:
        return self.run_delay >= 0.3 and self._rise("throttled") >= self.run_delay / 4

    @cached_property
    def cores(self) -> float:
        return float(self.context.used_during("cpu", self.lost).sum()) / max(self.lost.total, 1)

    @property
    def spare_cores(self) -> bool:
        return self.cores < 0.6 * self.context.machine_cores and not self.fills_cores

    @property
    def fills_cores(self) -> bool:
        """Or the quota of its cgroup."""
        return self.cores >= 0.6 * self.context.machine_cores > 0 or self._rise("throttled") > 0.1

    @property
    def oversubscribed(self) -> bool:
        """Whether far more threads ran than there are cores, within a tenth of a second."""
        samples = host_samples(self._recording, self._spans)
        slices = samples.group_by(pl.col("time") // _SLICE).agg(pl.col("tid").n_unique())
        threads = np.quantile(slices["tid"], 0.5) if len(slices) else 0
        return self.fills_cores and bool(threads > 2 * self.context.machine_cores + 1)

    # What the CPU ran

    @cached_property
    def cpu(self) -> list[tuple[Frame, float]]:
        """The functions of the thread itself, or of others while it waited, with their shares."""
        samples = host_samples(self._recording, self._spans)
        if is_own := bool(self.profile.tids) and self.computes:
            own = samples.filter(samples["tid"].is_in(self.profile.tids))
            samples = own if len(own) >= _MIN_CPU_SAMPLES else samples
        if len(samples) < _MIN_CPU_SAMPLES:
            return []
        by_frame = np.bincount(samples["frame"], samples["weight"])
        found = [(self._manifest.frames[i], by_frame[i]) for i in np.flatnonzero(by_frame).tolist()]
        found = [(f, w) for f, w in found if is_own or not _SPINNING.match(cpu_text(f))]
        total = sum(weight for _, weight in found)
        return heaviest((frame, float(weight / total)) for frame, weight in found)

    @property
    def own_python(self) -> bool:
        """Whether the interpreter runs the user's own lines and small array operations, and no one
        long call."""
        if not self.profile.tids or not (self.computes or self.others.stacks):
            return False
        stacks = self.others.stacks or self.profile.stacks
        inner = ((self._paths.from_users_line(stack), w) for stack, w in stacks.items())
        own = [
            (stack[0].call or "", w)
            for stack, w in inner
            if stack and stack[0].module == "python" and all(map(_is_thin, stack[1:]))
        ]
        calls = [w for _, w in heaviest((call, w) for call, w in own if call.endswith("()"))]
        interpreted = (
            sum(w for f, w in self.cpu if is_interpreter(f)) if self.cpu else 1 - sum(calls)
        )
        return sum(w for _, w in own) >= 0.5 and interpreted >= 0.3 and max(calls, default=0) <= 0.8

    @property
    def own_native(self) -> bool:
        """Whether a compiled program runs its own functions, or the arithmetic that they call."""
        is_users = self._paths.is_users
        in_own_code = sum(w for f, w in self.cpu if is_users(f) and not is_interpreter(f))
        stacks = self.profile.stacks if self.profile.tids else {}
        native = (
            (self._paths.from_users_line(s), w)
            for s, w in stacks.items()
            if s[0].module != "python"
        )
        sampled = sum(
            w
            for s, w in native
            if s and (len(s) == 1 or any(_ARITHMETIC.search(cpu_text(f)) for f in s))
        )
        return self.computes and max(in_own_code, sampled) >= 0.5

    @property
    def numeric(self) -> bool:
        """Whether it computes on arrays, at some length."""
        in_libraries = sum(w for f, w in self.cpu if _NUMERIC.search(linux_name(f.module)))
        return self.computes and not self.brief_gaps and (in_libraries >= 0.5 or self.own_native)

    # The commands around it

    def _beside(self, commands: Ints, kinds: tuple[Kind, ...], least: int) -> bool:
        account = self.context.account
        moved = sum(row.size for row in account.transfer_table if row.kind in kinds)
        is_kind = is_among(self.context.commands.kind[commands], *kinds) & (commands >= 0)
        return self._share(is_kind[self.lost.gap]) >= 0.5 and moved >= least * self.lost.main_gaps()

    def _order_against(self, commands: Ints) -> tuple[Stack, int] | None:
        """The stack of the commands beside the gaps, and whether the host's work comes earlier in
        the source (-1), later (1) or on the same line. None if the stacks do not say."""
        gaps = np.unique(self.lost.gap)
        rows = self.context.commands.row[commands[gaps][commands[gaps] >= 0]]
        weights = np.bincount(self.lost.gap, self.lost.time)[gaps][commands[gaps] >= 0]
        theirs = profile_of_calls(self._recording, rows, weights).stacks
        if not theirs or not self.profile.tids:
            return None
        call, work = (
            tuple(filter(self._paths.is_users, max(stacks, key=stacks.__getitem__)))
            for stacks in (theirs, self.profile.stacks)
        )
        for one, other in zip(work, call, strict=False):
            if (one.file, one.function) != (other.file, other.function):
                break
            if one.line != other.line:
                return call, int(np.sign((one.line or 0) - (other.line or 0)))
        return call, 0

    @cached_property
    def after_read(self) -> bool:
        """Whether it follows a read of some size, in time and in the source."""
        before = self.context.account.gaps.before
        if not self._beside(before, (Kind.READ, Kind.MAP), 2048):
            return False
        return (self._order_against(before) or ((), 0))[1] >= 0

    @cached_property
    def before_write(self) -> bool:
        after = self.context.account.gaps.after
        if not self._beside(after, (Kind.WRITE, Kind.UNMAP), 1024):
            return False
        return (self._order_against(after) or ((), 0))[1] <= 0

    @property
    def call_reads(self) -> bool:
        """Whether the time is in the very call of the user's that reads from the device."""
        before = self.context.account.gaps.before
        if not self.computes or not self._beside(before, (Kind.READ, Kind.MAP), 2048):
            return False
        call = (self._order_against(before) or ((), 0))[0]
        lines = ((self._paths.from_users_line(s)[:1], w) for s, w in self.profile.stacks.items())
        is_known = call and (call[-1].call or "").endswith("()")
        return bool(is_known) and sum(w for line, w in lines if line == call[-1:]) >= 0.5

    @property
    def stages_uploads(self) -> bool:
        """Whether the time is about what copying the uploaded bytes takes, and goes to libc."""
        in_libc = sum(w for frame, w in self.cpu if _in_libc(frame))
        least = self.lost.total // max(self.lost.main_gaps(), 1)  # a byte for each nanosecond
        after = self.context.account.gaps.after
        return in_libc >= 0.5 and self._beside(after, (Kind.WRITE,), least)

    def _in_gaps_under(self, length: int) -> bool:
        gaps = self.context.account.gaps.spans
        return self._share((gaps.end - gaps.start)[self.lost.gap] < length) >= 0.6

    @property
    def brief_gaps(self) -> bool:
        return self._in_gaps_under(_BRIEF_GAP)

    @property
    def between_launches(self) -> bool:
        """Waits for a library's own threads, such as autograd's, count too."""
        return (
            self.brief_gaps
            and self._waiting(State.SLEEP, State.FILE, State.NETWORK, State.PIPE) < 0.3
        )

    @property
    def many_launches(self) -> bool:
        return self.context.account.kept_launch_count >= 100 * self.context.steps > 0

    @property
    def issues_one_by_one(self) -> bool:
        """Whether the time lies between many launches of each step, and in no long pause."""
        launches = self.context.account.kept_launch_count
        return launches >= 20 * self.context.steps > 0 and self._in_gaps_under(10 * _BRIEF_GAP)

    @property
    def small_reads(self) -> bool:
        account = self.context.account
        return (
            2 * int(self.context.is_small_read(account.transfers).sum()) >= len(account.waits) / 2
        )

    @property
    def few_kernels(self) -> bool:
        counts = sorted(row.launches for row in self.context.account.kernel_table)
        return sum(counts[-4:]) >= 0.9 * sum(counts)

    @property
    def many_waits(self) -> bool:
        return len(self.context.account.waits) >= 10 * self.context.steps > 0

    @cached_property
    def _new_sizes(self) -> int:
        """How many sizes of launches, or of uploads, first appear in the second half."""
        calls, context = self.context.calls, self.context
        sizes = calls.subject[context.rows(Kind.KERNEL)], calls.amount[context.rows(Kind.WRITE)]
        news = (np.unique(each, return_index=True)[1] > len(each) / 2 for each in sizes)
        return max(int(each.sum()) for each in news)

    @property
    def sizes_vary(self) -> bool:
        return self.context.steps > 0 and self._new_sizes >= max(self.context.steps / 10, 2)

    @property
    def sizes_stay(self) -> bool:
        return self.context.steps > 0 and not self._new_sizes

    # In words

    @property
    def remarks(self) -> str:
        """Sentences, each with a leading space."""
        found = []
        if self.waits_for_file and self.file:
            found.append(f"It waited for the file {self.file}.")
        if self.waits_for_network and self.peer:
            found.append(f"It waited for an answer from {self.peer}.")
        if self.others.stacks and self.cores >= 0.5:
            found.append(
                f"Meanwhile the program used {self.cores:.1f} of "
                f"{show_count(self.context.machine_cores, 'core')}."
            )
        if self.run_delay >= 0.3:
            found.append(
                f"For {show_share(self.run_delay)} of it the thread had no core to run on."
            )
        return "".join(f" {each}" for each in found)
