"""Runs a kernel for each connection on a loopback port. The argument is a nap in seconds."""

import socket
import sys
import time
from pathlib import Path

import numpy as np
import pyopencl as cl

context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)
kernel = cl.Kernel(cl.Program(context, "kernel").build(), "answer")
kernel.set_arg(0, np.uint64(10_000_000).tobytes())
with socket.create_server(("127.0.0.1", 0)) as server:
    Path("port").write_text(str(server.getsockname()[1]))
    time.sleep(0.3)
    print("listening", flush=True)
    while True:
        with server.accept()[0] as connection:
            cl.enqueue_nd_range_kernel(queue, kernel, (1 << 16,), None)
            time.sleep(float(sys.argv[1]))
            queue.finish()
            connection.sendall(b"done")
