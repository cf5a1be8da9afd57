"""Launches from every sort of Python frame, in several threads and at exit. The argument is a
library with `start` and `step`. Its last line is the number of launches."""

import asyncio
import atexit
import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor

library = ctypes.CDLL(sys.argv[1])
steps = []


def step():
    steps.append(library.step())


def deep(depth):
    return deep(depth - 1) if depth else step()


def generator():
    yield step()


async def coroutine():
    step()


class Finalized:
    def __del__(self):
        step()


def short_lived(index):
    """Its code is freed at once, and its names are longer than the recorder keeps."""
    name = "é€😀a"[index % 4] * 1500
    exec(compile(f"def {'é' * 700}(): step()\n{'é' * 700}()", name, "exec"), {"step": step})


def every_sort(index):
    deep(100)
    list(generator())
    asyncio.run(coroutine())
    Finalized()
    sorted([0], key=lambda _: step())
    short_lived(index)


@atexit.register
def at_exit():
    step()
    print(len(steps))


library.start()
with ThreadPoolExecutor(4) as pool:
    list(pool.map(every_sort, range(40)))
