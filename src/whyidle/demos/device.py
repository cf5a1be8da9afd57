import os
import sys

import pyopencl as cl


def best_device() -> cl.Device:
    """The one that PYOPENCL_CTX names, or a discrete GPU, any GPU, or a CPU, in that order."""
    try:
        if "PYOPENCL_CTX" in os.environ:
            return cl.choose_devices(interactive=False)[0]
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except (cl.Error, RuntimeError) as error:
        sys.exit(f"No OpenCL device ({error}). Without a GPU: sudo apt-get install pocl-opencl-icd")
    if not devices:
        sys.exit("No OpenCL device. Without a GPU: sudo apt-get install pocl-opencl-icd")
    return min(devices, key=lambda d: (not d.type & cl.device_type.GPU, d.host_unified_memory))
