"""Oversleeps after each launch. It needs nothing but ctypes, so any Python can run it."""

import time
from ctypes import CDLL, byref, c_char_p, c_size_t, c_uint64, c_void_p

cl = CDLL("libOpenCL.so.1")


def create(name, *arguments):
    function = getattr(cl, f"clCreate{name}")
    function.restype = c_void_p
    return c_void_p(function(*arguments, None))


def run_batch(queue, kernel):
    cl.clEnqueueNDRangeKernel(queue, kernel, 1, None, byref(c_size_t(1024)), None, 0, None, None)
    time.sleep(0.01)
    cl.clFinish(queue)


platform, device = c_void_p(), c_void_p()
cl.clGetPlatformIDs(1, byref(platform), None)
cl.clGetDeviceIDs(platform, c_uint64(4), 1, byref(device), None)
context = create("Context", None, 1, byref(device), None, None)
queue = create("CommandQueue", context, device, c_uint64(0))
kernel = create(
    "Kernel", create("ProgramWithSource", context, 1, byref(c_char_p(b"k")), None), b"k"
)
list(map(lambda _: run_batch(queue, kernel), range(30)))  # noqa: C417 - by way of a C frame
