"""Joins the spool with what was seen from outside."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from whyidle.capture.blind_spots import find_blind_spots
from whyidle.capture.cpu_sampler import PERIOD, CpuSampler
from whyidle.capture.job import Job
from whyidle.capture.process_tree import ProcessTree
from whyidle.capture.supervisor import Outcome
from whyidle.capture.thread_states import ThreadStates
from whyidle.machine.calibration import calibrate
from whyidle.machine.survey import survey
from whyidle.machine.system import describe_system
from whyidle.machine.telemetry import Telemetry
from whyidle.recording.catalog import Catalog
from whyidle.recording.journal import read_journals
from whyidle.recording.manifest import Frame, Gpu, Manifest, Mark
from whyidle.recording.spool import read_spool
from whyidle.recording.symbols import demangled
from whyidle.recording.tables import SCHEMAS, Kind, Recording
from whyidle.units import MICROSECOND, show_count

# More than any driver was seen to add. Where even this much is negligible, nothing is measured.
_WORST_INFLATION = 10 * MICROSECOND


@dataclass
class Harvest:
    spool: Path
    job: Job
    outcome: Outcome
    states: ThreadStates
    tree: ProcessTree
    cpu: CpuSampler
    telemetry: Telemetry


def assemble(harvest: Harvest, command: list[str], started_at: str, exact: bool) -> Recording:
    outcome = harvest.outcome
    manifest = Manifest(
        command=command,
        wall=outcome.wall,
        exit_code=outcome.exit_code,
        started_at=started_at,
        monotonic_start=outcome.start,
        exact=exact,
        system=describe_system(),
        gpus=[Gpu(gpu.name, gpu.pci, gpu.source) for gpu in harvest.telemetry.gpus],
        marks=[Mark(min(time, outcome.wall), name) for time, name in outcome.marks],
        ready_at=outcome.ready_at,
        load_ended_at=outcome.load_ended_at,
        cpu_sampling_refused=harvest.cpu.refusal,
    )
    catalog = Catalog(manifest)
    tables = read_spool(read_journals(harvest.spool), catalog)
    tables["thread_states"] = _table("thread_states", harvest.states.samples)
    tables["usage"] = _usage(harvest)
    tables["gpu_samples"] = (
        _table("gpu_samples", harvest.telemetry.samples)
        .with_columns(pl.col("time") - outcome.start)
        .filter(pl.col("time") <= outcome.wall)
    )
    tables["cpu_samples"] = _cpu_samples(harvest, catalog)
    manifest.frames = demangled(manifest.frames)
    manifest.peak_host_bytes = max(outcome.peak_resident_bytes, harvest.tree.peak_resident_bytes)

    recording = Recording(manifest, tables)
    calls = recording.calls
    launched_on = calls.device[calls.of_kind(Kind.KERNEL) & calls.succeeded & (calls.device >= 0)]
    for index, launches in enumerate(np.bincount(launched_on)):
        device = manifest.devices[index]
        if device.type != "cpu" and launches * _WORST_INFLATION > 0.005 * manifest.wall:
            device.calibration = calibrate(device)
    used = [manifest.devices[index] for index in np.unique(launched_on)]
    if not any(device.is_discrete_gpu and device.platform != "Clover" for device in used):
        manifest.setup = survey(manifest)
    strangers = harvest.tree.strangers
    manifest.blind_spots = find_blind_spots(manifest, outcome.pid, strangers, len(launched_on) > 0)
    _note_loose_ends(harvest, manifest)
    return recording


def _table(name: str, flat: Sequence[int]) -> pl.DataFrame:
    rows = np.array(flat, np.int64).reshape(-1, len(SCHEMAS[name]))
    return pl.DataFrame(rows, SCHEMAS[name], orient="row")


def _usage(harvest: Harvest) -> pl.DataFrame:
    first, last = [0, 0, 0, 0, 0], [harvest.outcome.wall, harvest.outcome.cpu, 0, 0, 0]
    rows = _table("usage", [*first, *harvest.tree.samples, *last])
    # A process that ends takes its counters along until its parent has reaped it.
    return rows.with_columns(pl.col("cpu", "system_cpu", "read_bytes").cum_max())


def _cpu_samples(harvest: Harvest, catalog: Catalog) -> pl.DataFrame:
    @cache
    def frame_at(path: str, file_offset: int) -> int:
        module = catalog.symbolizer.module(path)
        return catalog.frame(Frame(path, module.function_at(module.offset_of(file_offset))))

    flat: list[int] = []
    for time, tid, path, offset in harvest.cpu.samples(harvest.outcome.pid):
        flat += time - harvest.outcome.start, tid, frame_at(path, offset), PERIOD
    return _table("cpu_samples", flat)


def _note_loose_ends(harvest: Harvest, manifest: Manifest) -> None:
    outcome = harvest.outcome
    if harvest.job.ready and outcome.ready_at is None:
        manifest.notes.append("No line of the output matched --ready, so the whole run is judged.")
    if outcome.load_exit_code:
        manifest.notes.append(f"The --load command failed with exit code {outcome.load_exit_code}.")
    if alive := sum(map(_is_running, {process.pid for process in manifest.processes})):
        count = show_count(alive, "process", "processes")
        manifest.blind_spots.append(f"{count} ran on in the background after the command ended")


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
