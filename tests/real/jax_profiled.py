"""Runs a function that XLA makes into a graph, before and after each of two profiles of another.
Prints whether each profile saw a kernel, and then a sum."""

import os
import tempfile
from pathlib import Path

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import jax
from jax import numpy


@jax.jit
def step(x):
    for _ in range(40):
        x = numpy.tanh(x - x.mean(axis=0)).T
    return x


values = numpy.arange(1 << 16, dtype="float32").reshape(256, 256) % 7
for _ in range(2):
    for _ in range(2000):
        step(values).block_until_ready()
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            numpy.sin(values).block_until_ready()
        (saved,) = Path(folder).rglob("*.xplane.pb")
        print(b"Stream #" in saved.read_bytes())
print(f"{abs(step(values)).sum():.0f}")
