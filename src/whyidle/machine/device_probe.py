"""Lists the devices of the one driver that the environment allows."""

import sys

import msgspec
import pyopencl as cl

from whyidle.recording.manifest import Device, device_type


def describe(device: cl.Device, index: int, library: str) -> Device:
    return Device(
        name=device.name.strip(),
        type=device_type(device.type),
        platform=device.platform.name,
        vendor=device.vendor,
        driver_version=device.driver_version,
        library=library,
        index=index,
        compute_units=device.max_compute_units,
        max_group_size=device.max_work_group_size,
        memory_bytes=device.global_mem_size,
        max_allocation_bytes=device.max_mem_alloc_size,
        shares_host_memory=bool(device.host_unified_memory),
    )


if __name__ == "__main__":
    try:
        platforms = cl.get_platforms()
    except cl.LogicError:  # the driver offers no platform
        platforms = []
    found = [describe(d, i, sys.argv[1]) for p in platforms for i, d in enumerate(p.get_devices())]
    print(msgspec.json.encode(found).decode())
