"""NVIDIA's GPUs, through NVML."""

import ctypes
from collections.abc import Callable
from typing import Any

from whyidle.machine.gauge import UNKNOWN, Gauge, Reading


class NvmlGauge:
    source = "NVML"

    def __init__(self, nvml: Any, index: int) -> None:
        self._nvml = nvml
        self._handle = nvml.nvmlDeviceGetHandleByIndex(index)
        self.name = str(nvml.nvmlDeviceGetName(self._handle))
        pci = nvml.nvmlDeviceGetPciInfo(self._handle)
        self.pci = f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0"

    def read(self) -> Reading:
        nvml = self._nvml
        return Reading(
            self._ask(lambda gpu: nvml.nvmlDeviceGetUtilizationRates(gpu).gpu),
            self._ask(nvml.nvmlDeviceGetPowerUsage),
            self._ask(lambda gpu: nvml.nvmlDeviceGetMemoryInfo(gpu).used),
            self._ask(lambda gpu: len(nvml.nvmlDeviceGetComputeRunningProcesses(gpu))),
        )

    def free_bytes(self) -> int:
        return self._ask(lambda gpu: self._nvml.nvmlDeviceGetMemoryInfo(gpu).free)

    def _ask(self, question: Callable[[Any], int]) -> int:
        try:
            return question(self._handle)
        except self._nvml.NVMLError:
            return UNKNOWN


def nvml_gauges() -> list[Gauge]:
    try:
        ctypes.CDLL("libnvidia-ml.so.1")  # spares other machines the import
    except OSError:
        return []
    import pynvml

    try:
        pynvml.nvmlInit()
        return [NvmlGauge(pynvml, index) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError:
        return []
