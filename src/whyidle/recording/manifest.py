"""Everything in a recording that is not a table. Times are nanoseconds since the run began.

This is part of the saved format: a new field needs a default.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from whyidle.recording.apis import Api
from whyidle.recording.outside import Outside
from whyidle.shells import POSIX, POWERSHELL, Shell

Count = Annotated[int, Meta(ge=0, le=2**62)]
DeviceType = Literal["gpu", "cpu", "other"]


def device_type(opencl_bits: int) -> DeviceType:
    return "gpu" if opencl_bits & 4 else "cpu" if opencl_bits & 2 else "other"


class Calibration(Struct):
    """Event inflation: how much longer a kernel reads when profiled than it really runs."""

    alone_ns: Count
    queued_ns: Count  # when it starts right behind another
    error_ns: Count
    event_cost_ns: Count  # what one profiled event costs the program


class Total(Struct):
    count: Count = 0
    timed: Count = 0
    time: Count = 0
    size: Count = 0  # bytes


class Period(Struct):
    end: Count  # starts at the previous period's end
    ledger: dict[str, Count]


class Folded(Struct):
    """A device's totals for the early part of a long run, whose records were dropped."""

    periods: list[Period] = []
    errors: dict[str, Count] = {}
    kernels: dict[str, Total] = {}
    transfers: dict[str, Total] = {}
    peak_memory: Count = 0


class Device(Struct):
    name: str
    type: DeviceType
    api: str = "opencl"  # the API with most launches
    platform: str = ""
    vendor: str = ""
    driver_version: str = ""
    library: str = ""
    index: Count = 0  # among its platform's devices
    pci: str = ""
    instance: int = 0  # tells apart the MIG instances or the sub-devices of one device
    compute_units: Count = 0
    capability: Count = 0  # NVIDIA's compute capability: 86 for 8.6
    max_group_size: Count = 0
    memory_bytes: Count = 0
    max_allocation_bytes: Count = 0
    shares_host_memory: bool = False
    allocation_limit_was_read: bool = False
    unrecorded_launches: Count = 0  # counted after the recording had to stop
    launches_exact: bool = True
    mainly_draws: bool = False  # which is not recorded
    calibration: Calibration | None = None
    folded: Folded | None = None

    @property
    def key(self) -> str:
        """The device's identity across processes."""
        whole = f"{self.platform}/{self.name}/{self.pci or self.index}"
        return f"{whole}/{self.instance}" if self.instance else whole

    @property
    def unseen_work(self) -> str:
        """Why its idle time cannot be known, as a clause, or empty."""
        return (
            f"the program mainly draws on {self.name}, and only compute is recorded"
            * self.mainly_draws
        )

    @property
    def is_discrete_gpu(self) -> bool:
        return self.type == "gpu" and not self.shares_host_memory

    @property
    def is_d3d12_mapping(self) -> bool:
        return self.platform == "OpenCLOn12"

    @property
    def is_basic_render(self) -> bool:
        """Windows' software rasteriser, which some versions of the mapping call a GPU."""
        return self.is_d3d12_mapping and (self.type == "cpu" or "Basic Render" in self.name)


class Platform(Struct):
    name: str
    version: str
    library: str


class Opening(Struct):
    """A library requested through dlopen."""

    name: str
    caller: str


class Process(Struct):
    """One process image: an exec or a fork starts another."""

    pid: int
    name: str
    start: int
    exe: str = ""
    cwd: str = ""
    environment: dict[str, str] = {}  # only variables that choose drivers and devices
    libraries: list[str] = []
    openings: list[Opening] = []
    link_errors: list[str] = []
    failed_openings: dict[str, str] = {}  # name: the linker's message
    drivers: dict[str, int] = {}  # library: platforms it offered
    platforms: list[Platform] = []
    listed_drivers: list[str] = []  # drivers asked for their devices
    devices: list[Count] = []
    unhooked: list[str] = []
    unrecorded_functions: list[str] = []
    stopped_at: int | None = None
    stop_reason: str = ""
    cuda_started: bool = False  # CUDA's driver called the recorder
    cuda_refusal: str = ""  # why CUDA was not recorded, or not to the end
    keeps_cupti: str = ""  # why CUPTI could not be torn down, after "the program"
    vulkan_started: bool = False  # Vulkan's loader called the recorder
    tid: int | None = None  # of its main thread

    @property
    def main_tid(self) -> int:
        return self.tid or self.pid

    @property
    def cuda_is_unrecorded(self) -> bool:
        """Whether it started CUDA, and some of that went unrecorded."""
        return self.cuda_started and bool(self.cuda_refusal)

    @property
    def stop(self) -> str:
        """Why its recording stopped, as a clause."""
        return f"the recording of {self.name or self.pid} stopped: {self.stop_reason}"

    def openings_by(self, caller: str) -> list[Opening]:
        return [opening for opening in self.openings if opening.caller == caller]


class Thread(Struct):
    process: Count
    tid: int


class LaunchConfig(Struct, omit_defaults=True):
    """A kernel with its sizes. `local_size` is empty where the driver chose."""

    kernel: Count
    global_size: list[Count] = []
    local_size: list[Count] = []
    preferred_multiple: Count = 0
    largest_group: Count = 0
    # Zero where they are not known.
    registers: Count = 0  # of an item
    private_bytes: Count = 0  # of an item, in memory: CUDA's local memory
    shared_bytes: Count = 0  # of a group: OpenCL's local memory
    unoptimized_by: str = ""  # the build's option

    @property
    def spills(self) -> bool:
        """Less may be just the stack frame of a call."""
        return self.private_bytes >= 128

    def as_given(self, api: Api) -> dict[str, list[int]]:
        """The launch's sizes under the API's names, as the program gave them."""
        pairs = zip(self.global_size, self.local_size, strict=False)
        groups = [total // max(group, 1) for total, group in pairs]
        whole = groups if api.counts_groups else self.global_size
        return dict(zip(api.sizes, (whole, self.local_size), strict=True))


GRAPH_NODE = "(graph node)"  # the function of a command that a graph's replay ran
CUPTI_LEAVES, CUPTI_RETURNS = "(CUPTI leaves)", "(CUPTI returns)"  # calls of the recorder's own


class GraphKernel(Struct):
    """A graph's kernels of one launch config."""

    config: Count
    count: Count
    time: Count  # of them all, in a mean replay


class Graph(Struct):
    """A launch of `config` is one replay of a CUDA graph, and stands for all of `kernels`."""

    config: Count
    busy: Count  # the time in which any of them ran
    kernels: list[GraphKernel]


def optimizer_off_by(options: str) -> str:
    """The one of an OpenCL build's options that turns the optimizer off, or empty."""
    return min({"-cl-opt-disable", "-O0"} & {*options.split()}, default="")


class Build(Struct):
    status: int
    options: str = ""
    content_hash: int = 0
    from_binary: bool = False
    log: str = ""
    device: int = -1
    lacks_cache: bool = False  # where it is for the program to bring one


OPERATOR, RANGE = "operator", "range"  # the modules of a trace's frames that have only a name


class Frame(Struct, frozen=True):
    module: str  # "python" for a Python frame
    function: str | None = None
    file: str | None = None
    line: int | None = None
    offset: int | None = None
    call: str | None = None  # the operation under way on a Python line, with its names only


NO_SCOPE = Frame(OPERATOR, "outside any operator or range")


class Site(Struct):
    """A call stack, innermost first, as indexes into the manifest's frames."""

    frames: list[Count]


class Gpu(Struct):
    """A GPU whose load the system reports."""

    name: str
    pci: str
    source: str


class Mark(Struct):
    time: int
    name: str


class BusGpu(Struct):
    vendor: str
    pci: str
    kernel_driver: str = ""
    # The rest is known only on Windows.
    name: str = ""
    is_integrated: bool | None = None
    memory_bytes: Count = 0  # dedicated
    problem: int = 0  # Device Manager's code


class DeviceNode(Struct):
    path: str
    group: str
    usable: bool


class IcdEntry(Struct):
    source: str  # an .icd file, a variable or a place in the registry
    library: str
    found_at: str = ""
    is_disabled: bool = False
    failure: str = ""  # of a trial, made on Windows if the program did not load it

    @property
    def is_usable(self) -> bool:
        return bool(self.found_at) and not (self.is_disabled or self.failure)


class Loader(Struct):
    path: str
    folder: str  # where it looks for .icd files, given the environment
    reads_filenames: bool  # OCL_ICD_FILENAMES
    takes_library: bool  # as OCL_ICD_VENDORS
    entries: list[IcdEntry] = []


class MissingLibrary(Struct):
    name: str
    wanted_by: str
    found_at: str = ""  # off the search path, or under another name


class CudaDriver(Struct):
    """CUDA's driver, as probed by a fresh process in the program's environment."""

    version: int  # the newest CUDA supported: 12040 for 12.4, or 0 if unknown
    error: int = 0  # cuInit's
    is_hidden: bool = False  # it starts once CUDA_VISIBLE_DEVICES is unset
    devices: list[str] = []

    @property
    def major(self) -> int:
        return self.version // 1000

    @property
    def release(self) -> str:
        return f"{self.major}.{self.version % 1000 // 10}"


class VulkanLoader(Struct):
    """What Vulkan's loader offers a fresh process in the program's environment."""

    error: int = 0  # vkCreateInstance's
    devices: list[Device] = []
    complaints: list[str] = []  # the loader's own, of drivers that it could not use
    hidden_by: list[str] = []  # variables without which it offers more


class Setup(Struct):
    """The machine as the program saw it. Taken only if no discrete GPU ran a kernel."""

    process: int = -1  # the one that came nearest to a GPU
    gpus: list[BusGpu] = []
    nodes: list[DeviceNode] = []
    in_container: bool = False
    in_wsl: bool = False
    lacks_loader: bool = False  # Windows has no OpenCL.dll of its own
    loaders: list[Loader] = []
    system_entries: list[IcdEntry] = []
    vendor_libraries: dict[str, str] = {}  # path: vendor
    missing: list[MissingLibrary] = []
    unasked: list[Device] = []  # devices of drivers loaded but never queried
    cuda: CudaDriver | None = None  # if the program loaded some of CUDA, and there is a driver
    vulkan: VulkanLoader | None = None  # if the program loaded it


NO_CALL = "(no call in the trace)"  # the function of a command that has none


class Trace(Struct):
    """Of a recording that was made from another profiler's file."""

    tool: str
    has_calls: bool = True  # or else only the device's side
    own_cost: Count = 0  # the time that the profiler marks as its own work
    steps: list[Count] = []  # when each of the program's own steps began, and the last one ended
    advice: str = ""  # how to make a trace that shows more, as a clause


class Manifest(Struct):
    command: list[str]
    wall: Count
    exit_code: int | None
    format: int = 1
    started_at: str = ""
    monotonic_start: int = 0
    exact: bool = False
    system: dict[str, str] = {}
    peak_host_bytes: Count = 0
    blind_spots: list[str] = []  # why some GPU work may have gone unseen
    notes: list[str] = []
    functions: list[str] = []
    processes: list[Process] = []
    threads: list[Thread] = []
    devices: list[Device] = []
    kernels: list[str] = []
    configs: list[LaunchConfig] = field(default_factory=list, name="shapes")
    graphs: list[Graph] = []
    builds: list[Build] = []
    frames: list[Frame] = []
    sites: list[Site] = []
    package_folders: list[str] = []  # that Python's packages were installed into, beside the usual
    wait_targets: list[str] = []
    gpus: list[Gpu] = []
    marks: list[Mark] = []
    regions: list[str] = []
    ready_at: int | None = None
    load_ended_at: int | None = None
    setup: Setup | None = None
    outside: Outside | None = None
    cpu_sampling_refused: str = ""
    cpu_clock_step: Count = 0  # of threads' CPU clocks, where they move only at the system's tick
    folded_until: Count = 0
    recovered: bool = False  # whyidle did not see the program end
    was_woken: bool = False  # it is a part of a dormant run
    rank: Count | None = None  # under mpirun or srun
    ranks: Count | None = None
    trace: Trace | None = None

    @property
    def libraries(self) -> list[str]:
        """The paths of those that any process loaded."""
        return [path for process in self.processes for path in process.libraries]

    @property
    def is_windows(self) -> bool:
        """Of the system that it was recorded on."""
        return self.system.get("os") == "Windows"

    @property
    def shell(self) -> Shell:
        """The shell in which to run the program again."""
        return POWERSHELL if self.is_windows else POSIX

    @property
    def is_server(self) -> bool:
        """Whether it ran with --ready, --load or --duration, so may wait for requests."""
        return self.ready_at is not None or (self.exit_code is None and not self.trace)
