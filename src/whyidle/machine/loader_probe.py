"""Asks one loader for every device, as a program would. The recorder notes the answers."""

import ctypes
import os
import sys

_ALL_TYPES = ctypes.c_uint64(0xFFFFFFFF)

if __name__ == "__main__":
    for stream in (1, 2):  # drivers print warnings
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    loader = ctypes.CDLL(sys.argv[1])
    platforms, count = (ctypes.c_void_p * 64)(), ctypes.c_uint()
    loader.clGetPlatformIDs(len(platforms), platforms, ctypes.byref(count))
    for platform in platforms[: count.value]:
        loader.clGetDeviceIDs(ctypes.c_void_p(platform), _ALL_TYPES, 0, None, ctypes.byref(count))
