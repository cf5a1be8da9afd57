"""Proposes remedies for Python's libraries and for CUDA, from known causes and rules."""

import re
from collections.abc import Iterator

from whyidle.findings.busy_context import BusyContext
from whyidle.findings.finding import Finding
from whyidle.findings.idle_context import IdleContext
from whyidle.findings.kernel_families import Family
from whyidle.fixes import python_remedies as python
from whyidle.fixes.fix import Fix
from whyidle.fixes.remedies import OptimizedBuild, RelaxedMath, ReuseCudaMemory
from whyidle.recording.apis import CUDA, OPENCL

_MAX_WORKERS, _SPARE_CORES = 32, 2
_THREAD_POOL = re.compile(
    r"(?i)[/\\](libi?g?omp|vcomp|(lib)?(scipy_)?(openblas|mkl|blis|torch_cpu))"
)
# Shares of the time. A better layout also speeds up the kernels around a convolution.
_KERNELS_MATTER, _CONVOLUTIONS_MATTER = 0.5, 0.1

_BF16, _TF32 = Fix.of(python.Bf16Autocast()), Fix.of(python.Tf32())
_FUSED = Fix.of(python.FusedOptimizer())
_COMPILED, _GRAPHS = (Fix.of(python.TorchCompile(graphs=each)) for each in (False, True))
_CHANNELS_LAST, _AUTOTUNED = Fix.of(python.ChannelsLast()), Fix.of(python.CudnnBenchmark(on=True))
_PERSISTENT, _PINNED = Fix.of(python.PersistentWorkers()), Fix.of(python.PinnedBatches())
_ONE_THREAD = Fix({"OMP_NUM_THREADS": "1"})

_BY_CAUSE: dict[str, list[Fix]] = {
    "anomaly-detection": [Fix.of(python.NoAnomalyDetection())],
    "attention-fallback": [_TF32, _BF16],  # for the findings that it replaces
    "automatic-gc": [Fix.of(python.GcFreeze())],
    "builtin-on-tensor": [Fix.of(python.TensorSum())],
    "cpu-throttled": [_ONE_THREAD],
    "cudnn-benchmark": [Fix.of(python.CudnnBenchmark(on=False))],
    "cufft-plans": [Fix.of(python.FftPlanCache())],
    "cupy-pool-emptied": [Fix.of(ReuseCudaMemory())],
    "distribution-checks": [Fix.of(python.NoDistributionChecks())],
    "empty-cache": [Fix.of(python.KeepMemoryCache())],
    "fallback-convolution": [_AUTOTUNED, _BF16, _CHANNELS_LAST],
    "gc-collect": [Fix.of(python.GcFreeze())],
    "issuing-overhead": [_FUSED, _GRAPHS],
    "jax-debug-nans": [Fix.of(python.NoJaxNanChecks())],
    "jax-new-function": [Fix.of(python.JaxCompileCache())],
    "jax-new-shapes": [Fix.of(python.JaxCompileCache())],
    "jax-recompiles": [Fix.of(python.JaxCompileCache())],
    "kernel-by-attribute": [Fix.of(python.ReuseKernels())],
    "launch-blocking": [Fix({"CUDA_LAUNCH_BLOCKING": "0"})],
    "loader-at-its-limit": [],
    "loader-handover": [_PINNED],
    "loader-restarts": [_PERSISTENT],
    "loader-rows": [Fix.of(python.BatchIndexing())],
    "no-free-core": [_ONE_THREAD],
    "no-memory-caching": [Fix({"PYTORCH_NO_CUDA_MEMORY_CACHING": "0"})],
    "optimizer-loop": [_FUSED],
    "tensor-from-list": [Fix.of(python.StackArrays())],
    "too-many-threads": [_ONE_THREAD],
    "unfused-optimizer": [_FUSED],
}
# For a finding whose cause is not above.
_BY_RULE: dict[str, list[Fix]] = {
    "layout-changes": [_BF16, _CHANNELS_LAST],
    "no-mixed-precision": [_BF16],
    "tensor-cores-unused": [_TF32, _BF16],
    "unfused-elementwise": [_FUSED, _BF16, _COMPILED],
    "unoptimized-build": [Fix.of(OptimizedBuild())],
}
# For a finding with no known cause, since a known one has a better cure.
_IF_UNEXPLAINED: dict[str, list[Fix]] = {
    "launch-bound": [_FUSED, _GRAPHS],
    "missing-graph": [_FUSED, _GRAPHS],
    "repeated-build": [Fix.of(python.ReuseKernels())],
}


def for_finding(finding: Finding, context: IdleContext) -> list[Fix]:
    fixes = [fix for each in finding.symptoms for fix in _for_symptom(each)]
    if finding.cause in _BY_CAUSE:
        fixes = _BY_CAUSE[finding.cause] + fixes
    else:
        fixes += _BY_RULE.get(finding.rule, [])
        fixes += [] if finding.cause else _IF_UNEXPLAINED.get(finding.rule, [])
        fixes += _loader_fixes(context) if _is_in_loader(finding) else []
        fixes += _allocators(context) if finding.rule == "buffer-churn" else []
        is_from_loader = finding.rule == "pageable-copy" and _has_run(
            context, "/data/dataloader.py", "__next__"
        )
        fixes += [_PINNED] * is_from_loader
    return [fix for fix in fixes if _fits(fix, context)]


def _for_symptom(symptom: Finding) -> list[Fix]:
    return [fix for fix in _BY_CAUSE.get(symptom.cause or "", []) if not fix.needs_tolerance]


def for_busy_device(context: BusyContext) -> list[Fix]:
    """What may speed up the kernels, where those take most of the time."""
    if context.share_of(context.kernels(bool)) < _KERNELS_MATTER:
        return []
    fixes = [Fix.of(RelaxedMath())]
    if context.share_of(context.of_family(Family.CONVOLUTIONS)) >= _CONVOLUTIONS_MATTER:
        fixes += _CHANNELS_LAST, _AUTOTUNED
    return [fix for fix in fixes if _fits(fix, context)]


def _is_in_loader(finding: Finding) -> bool:
    files = (frame.file or "" for frame in finding.path)
    return finding.rule == "starved-loader" or any("/utils/data/" in file for file in files)


def _has_run(context: IdleContext, file: str, function: str) -> bool:
    frames = context.manifest.frames
    return any(each.function == function and (each.file or "").endswith(file) for each in frames)


def _loader_fixes(context: IdleContext) -> Iterator[Fix]:
    if _has_run(context, "/utils/data/dataset.py", "<genexpr>"):  # as TensorDataset does
        yield Fix.of(python.BatchIndexing())
    count = min(max(context.machine_cores - _SPARE_CORES, 2), _MAX_WORKERS)
    yield Fix.of(python.LoaderWorkers(count)) + _PERSISTENT + _PINNED


def _allocators(context: IdleContext) -> Iterator[Fix]:
    if _has_loaded(context, "libtorch_cuda"):
        yield Fix({"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"})
    elif _has_loaded(context, "jaxlib"):
        yield Fix({"XLA_PYTHON_CLIENT_ALLOCATOR": "default"})
    elif context.api is CUDA:
        yield Fix.of(ReuseCudaMemory())


def _has_loaded(context: IdleContext, library: str) -> bool:
    return any(library in path for path in context.manifest.libraries)


def _fits(fix: Fix, context: IdleContext) -> bool:
    if fix is _ONE_THREAD:  # without a pool of its own, other programs took the cores
        return any(map(_THREAD_POOL.search, context.manifest.libraries))
    libraries = (each.library for each in fix.remedies if isinstance(each, python.PythonRemedy))
    has_api = context.api is OPENCL or not fix.needs_opencl
    return has_api and all(_has_loaded(context, name) for name in libraries if name)
